-- One row for each finished request. A request in flight has none: it holds an advisory lock, which a crash releases.
create table {{.Schema}}.keys (
    -- SHA-256 of the key, a zero byte and the scope. A scope may be a credential, so it is not kept in clear.
    id          bytea primary key,
    expires_at  timestamptz not null,
    status      smallint not null,
    -- SHA-256 of the request's method, target and body or form.
    fingerprint bytea not null,
    -- Names and values in turn. A NULL value stands for a header that the handler removed.
    headers     bytea[] not null,
    body        bytea not null
);

create index keys_by_expiry on {{.Schema}}.keys (expires_at);

-- A publication FOR ALL TABLES, Debezium's default, forbids updates to a table that has no replica identity.
alter table {{.Schema}}.idempotency_version replica identity full;
