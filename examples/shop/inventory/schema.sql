create table if not exists stock (
    sku       text primary key,
    received  integer not null,
    available integer not null check (available >= 0)
);

-- Deliberately without a unique key: an event that was applied twice would show here.
create table if not exists decisions (
    order_id uuid not null,
    reserved boolean not null
);

insert into stock values ('A-1', 500, 500), ('B-2', 200, 200), ('C-3', 20, 20) on conflict do nothing;
