-- The pipeline that owns this schema, and the one relay that may publish from it.
create table {{.Schema}}.pipeline (
    name            text not null,
    -- 'none' means that nobody may publish, and that rows may be in no slot's reach.
    relay           text not null check (relay in ('debezium', 'polling', 'none')),
    -- The highest limit that a route has ever had. Producers and topics are sized by it, so that a lower limit
    -- strands no row that is already in the table or the WAL.
    max_event_bytes integer not null default 1000000
);
create unique index pipeline_has_one_row on {{.Schema}}.pipeline ((true));

create table {{.Schema}}.routes (
    aggregate_type  text primary key,
    topic           text not null check (topic ~ '^[A-Za-z0-9._-]{1,249}$'),
    max_event_bytes integer not null check (max_event_bytes > 0),
    -- Set once apply has seen the topic. If it is missing after that, it was deleted, and its events with it.
    topic_made      boolean not null default false
);

-- The trigger below does the work of CHECK constraints, which PostgreSQL would parse again for every statement.
create table {{.Schema}}.events (
    id             uuid primary key,
    seq            bigint not null unique,
    created_at     timestamptz not null,
    occurred_at    timestamptz not null default now(),
    version        integer not null default 1,
    topic          text not null,
    aggregate_type text not null,
    aggregate_id   text not null,
    event_type     text not null,
    payload        {{.PayloadType}} not null,
    traceparent    text,
    metadata       jsonb,
    -- occurred_at as its header has it. Parsing a timestamptz would take a sixth of Debezium's one reading thread.
    occurred_text  text not null
);

-- A cache would let one session's later row take a lower seq than another session's earlier row.
create sequence {{.Schema}}.events_seq cache 1 owned by {{.Schema}}.events.seq;

-- Refuses every row that a relay could not deliver, and fills in the columns that writers leave out.
-- It runs as its owner so that a writer needs nothing but INSERT on events.
create function {{.Schema}}.admit_event() returns trigger
language plpgsql security definer set search_path = pg_catalog, {{.Schema}}, pg_temp as $$
declare
    max_bytes   integer;
    event_bytes bigint;
begin
    select r.topic, r.max_event_bytes into new.topic, max_bytes from routes r where r.aggregate_type = new.aggregate_type;
    if not found then
        raise check_violation using column = 'aggregate_type', message = format(
            'outbox: aggregate type %L has no route: add it under routes in outbox.yaml and run outbox-ctl apply',
            left(new.aggregate_type, 200));
    end if;

    -- The constant is the id (36 bytes) and occurred_at (27) as they stand in headers.
    event_bytes := 63 + length(coalesce(new.version, 1)::text) + octet_length(convert_to(concat(
        new.aggregate_type, new.aggregate_id, new.event_type, new.traceparent, new.metadata
        {{- if eq .PayloadType "jsonb"}}, new.payload), 'UTF8'));{{else}}), 'UTF8')) + octet_length(new.payload);{{end}}

    -- One test on the usual path; the cause is only looked for once a row has failed it.
    if (new.aggregate_id <> '' and new.event_type <> '' and new.payload is not null and event_bytes <= max_bytes
        and new.occurred_at between '0001-01-01 00:00:00+00' and '9999-12-31 23:59:59.999999+00'
        and (new.metadata is null or jsonb_typeof(new.metadata) = 'object') and new.version is not null) is not true
    then
        raise check_violation using message = 'outbox: ' || case
            when coalesce(new.aggregate_id, '') = '' then
                'aggregate_id is empty: give the id of the thing that changed, since its events are ordered by it'
            when coalesce(new.event_type, '') = '' then
                'event_type is empty: name the event, since consumers choose their handler by it'
            when new.payload is null then
                'payload is NULL, which Kafka would take for a deletion: give an empty payload instead'
            when new.version is null then
                'version is NULL: give a number, or leave the column out to get 1'
            when event_bytes > max_bytes then format(
                'the event is %s bytes with its key and headers, and the limit is %s: send a reference to the data, '
                'or raise max_event_size in outbox.yaml and run outbox-ctl apply', event_bytes, max_bytes)
            when jsonb_typeof(new.metadata) <> 'object' then format(
                'metadata is a JSON %s: give an object, or NULL', jsonb_typeof(new.metadata))
            else format(
                'occurred_at is %L, which RFC 3339 cannot hold: give a time in the years 1 to 9999, '
                'or leave the column out to get now()', new.occurred_at)
        end;
    end if;

    new.occurred_text := to_char(new.occurred_at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');
    new.created_at := clock_timestamp();
    if new.id is null then
        -- A version 7 UUID: the time in milliseconds, the version digit, then the tail of a random UUID.
        new.id := lpad(to_hex((date_part('epoch', new.created_at) * 1000)::bigint), 12, '0')
            || '7' || substr(gen_random_uuid()::text, 16);
    end if;

    -- Drawn here, under the INSERT's lock on the table. Readers rely on that: once the holders of that lock have
    -- ended, no row can appear in a gap that was seen before.
    new.seq := nextval('events_seq');
    return new;
end
$$;
revoke all on function {{.Schema}}.admit_event() from public;

create trigger admit_event before insert on {{.Schema}}.events
for each row execute function {{.Schema}}.admit_event();

create function {{.Schema}}.refuse_update() returns trigger language plpgsql as $$
begin
    raise feature_not_supported using
        message = 'outbox: events cannot be updated, since Kafka would never see the change: insert a new event instead';
end
$$;

create trigger refuse_update before update on {{.Schema}}.events
for each row execute function {{.Schema}}.refuse_update();

-- A publication FOR ALL TABLES, Debezium's default, forbids updates to a table that has no replica identity.
alter table {{.Schema}}.outbox_version replica identity full;
alter table {{.Schema}}.pipeline replica identity full;
