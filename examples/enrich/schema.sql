create table if not exists customers (
    id     text primary key,
    region text not null
);
insert into customers values ('ada', 'north'), ('bo', 'south') on conflict do nothing;

-- Deliberately without a unique key: an event that was applied twice would show here.
create table if not exists report (
    line     bigint generated always as identity,
    event_id uuid not null,
    region   text not null,
    cents    bigint not null
);
