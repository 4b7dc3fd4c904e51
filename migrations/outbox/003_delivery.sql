-- How far the polling relay has got, and which instance may go on from there.
-- Progress is a set of seqs and holds no transaction id, so it survives a dump and restore.
create table {{.Schema}}.relay (
    published int8multirange not null default '{}',
    -- False until a relay has started on this table: up to then no row can have been delivered.
    started   boolean not null default false,
    -- Rises whenever the right to publish changes hands, so that a former leader can record nothing.
    term      bigint not null default 0,
    leader    text,
    seen_at   timestamptz,
    -- Why the last attempt failed; NULL once one has succeeded.
    failure   text
);
create unique index relay_has_one_row on {{.Schema}}.relay ((true));
alter table {{.Schema}}.relay replica identity full;
insert into {{.Schema}}.relay default values;

-- The audit's checkpoint. The first three columns are written together, and hold only together.
create table {{.Schema}}.audit (
    -- Rows that were read back from Kafka, and seqs that no row will ever have.
    verified int8multirange not null default '{}',
    -- Rows that the relay has passed. One that is due and not verified is missing.
    due      int8multirange not null default '{}',
    -- How far each partition has been read.
    topics   jsonb not null default '{}',
    report   jsonb
);
create unique index audit_has_one_row on {{.Schema}}.audit ((true));
alter table {{.Schema}}.audit replica identity full;
insert into {{.Schema}}.audit default values;

-- TRUNCATE can restart the sequence, and new rows would then pass for delivered.
create function {{.Schema}}.forget_delivery() returns trigger
language plpgsql security definer set search_path = pg_catalog, {{.Schema}}, pg_temp as $$
begin
    update relay set published = '{}', term = term + 1, leader = null;
    update audit set verified = '{}', due = '{}', report = null;
    return null;
end
$$;
revoke all on function {{.Schema}}.forget_delivery() from public;

create trigger forget_delivery after truncate on {{.Schema}}.events
for each statement execute function {{.Schema}}.forget_delivery();
