create table if not exists accounts (
    id      text primary key,
    balance bigint not null check (balance >= 0)
);
insert into accounts values ('ada', 0), ('bo', 0) on conflict do nothing;

-- Deliberately without a unique key: an event that was applied twice would show here.
create table if not exists statement_lines (
    line       bigint generated always as identity,
    account_id text not null,
    cents      bigint not null,
    balance    bigint not null
);
