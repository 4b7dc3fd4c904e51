create table if not exists charges (
    id       uuid primary key default gen_random_uuid(),
    merchant text not null,
    cents    bigint not null check (cents > 0)
);

-- Deliberately without a unique key: an event that was applied twice would show here.
create table if not exists ledger (
    charge_id uuid not null,
    merchant  text not null,
    cents     bigint not null
);

-- The provider's own records. It knows a repeat only by its idempotency key.
create table if not exists provider_payouts (
    idempotency_key text primary key,
    charge_id       uuid not null,
    cents           bigint not null
);
