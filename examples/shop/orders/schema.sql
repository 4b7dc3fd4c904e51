create table if not exists orders (
    id         uuid primary key default gen_random_uuid(),
    sku        text not null,
    quantity   integer not null check (quantity > 0),
    status     text not null default 'PENDING' check (status in ('PENDING', 'CONFIRMED', 'REJECTED')),
    created_at timestamptz not null default now()
);

-- Deliberately without a unique key: an event that was applied twice would show here.
create table if not exists status_changes (
    order_id   uuid not null references orders,
    status     text not null,
    changed_at timestamptz not null default clock_timestamp()
);
