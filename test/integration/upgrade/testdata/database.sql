-- Made by freeze_test.go. It stands for users' databases: do not edit it.


SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA dedupe;

CREATE SCHEMA idempotency;

CREATE SCHEMA outbox;

CREATE FUNCTION dedupe.claim(group_name text, event_id text, topic text DEFAULT ''::text, sent_at timestamp with time zone DEFAULT NULL::timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'dedupe', 'pg_temp'
    AS $$
declare
    claimant int := group_id(group_name);
begin
    if coalesce(event_id, '') = '' then
        raise 'the event id is empty' using errcode = 'invalid_parameter_value', hint = 'It is in the record''s header "id".';
    end if;
    insert into claims (group_id, id) values (claimant, claim_id(event_id, coalesce(topic, ''))) on conflict do nothing;
    if not found then
        return false;
    end if;
    if sent_at <= (select pruned_up_to from groups where id = claimant) then
        raise 'event % is as old as claims that were pruned, so it cannot be told from a duplicate', event_id
            using errcode = 'DD002', hint = 'If it never took effect, claim it without sent_at.';
    end if;
    -- The caller commits its Kafka offset next, so this commit must survive a crash.
    if current_setting('synchronous_commit') = 'off' then
        perform set_config('synchronous_commit', 'on', true);
    end if;
    return true;
end $$;

CREATE FUNCTION dedupe.claim(group_name text, event_id uuid) RETURNS boolean
    LANGUAGE sql
    RETURN dedupe.claim(group_name, (event_id)::text);

CREATE FUNCTION dedupe.claim_id(event_id text, topic text DEFAULT ''::text) RETURNS uuid
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN CASE WHEN ((length(event_id) = 36) AND (translate(event_id, '123456789abcdefABCDEF'::text, '000000000000000000000'::text) = '00000000-0000-0000-0000-000000000000'::text)) THEN (event_id)::uuid ELSE (encode(substr(sha256(convert_to(((topic || ' '::text) || event_id), 'UTF8'::name)), 1, 16), 'hex'::text))::uuid END;

CREATE FUNCTION dedupe.fence(position_ids integer[], owners uuid[], consumer_id uuid, serials bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'dedupe', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    perform pg_advisory_xact_lock_shared(1684366704, id) from unnest(position_ids) id;
    if (select count(*) from unnest(position_ids, owners) mine (id, owner) join positions using (id, owner))
        < cardinality(position_ids) then
        raise 'a partition was taken over or moved by seek, or the database went back in time' using errcode = 'DD001';
    end if;
    if (select count(*) from lanes where consumer = consumer_id and serials[lane] between 1 and serial)
        < cardinality(array_remove(serials, 0)) then
        raise 'the database has lost commits: it was restored, or failed over to a standby that lagged' using errcode = 'DD001';
    end if;
    if current_setting('synchronous_commit') = 'off' then
        perform set_config('synchronous_commit', 'on', true);
    end if;
end $$;

CREATE FUNCTION dedupe.group_id(group_name text) RETURNS integer
    LANGUAGE plpgsql
    SET search_path TO 'dedupe', 'pg_temp'
    AS $$
declare
    found_id int;
begin
    if coalesce(group_name, '') = '' then
        raise 'the consumer group is empty' using errcode = 'invalid_parameter_value';
    end if;
    select id into found_id from groups where name = group_name;
    if not found then
        insert into groups (name) values (group_name) on conflict do nothing;
        select id into strict found_id from groups where name = group_name;
    end if;
    return found_id;
end $$;

CREATE FUNCTION dedupe.seek(group_name text, topic_name text, partition_number integer, to_offset bigint) RETURNS void
    LANGUAGE sql
    SET search_path TO 'dedupe', 'pg_temp'
    AS $$
    insert into positions (group_id, topic, partition, next_offset, first_offset)
    values (group_id(group_name), topic_name, partition_number, to_offset, to_offset)
    on conflict (group_id, topic, partition) do update
    set next_offset = to_offset, first_offset = to_offset, leader_epoch = -1, topic_id = null, reached_at = null,
        moved_at = now(), owner = null, problem = null
$$;

CREATE FUNCTION outbox.admit_event() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'outbox', 'pg_temp'
    AS $$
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
        new.aggregate_type, new.aggregate_id, new.event_type, new.traceparent, new.metadata, new.payload), 'UTF8'));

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

CREATE FUNCTION outbox.event_exists(event_id uuid) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET enable_seqscan TO 'off'
    SET search_path TO 'pg_catalog', 'outbox', 'pg_temp'
    AS $$
begin
    return exists (select from events where id = event_id);
end
$$;

CREATE FUNCTION outbox.forget_delivery() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'outbox', 'pg_temp'
    AS $$
begin
    update relay set published = '{}', term = term + 1, leader = null;
    update audit set verified = '{}', due = '{}', report = null;
    return null;
end
$$;

CREATE FUNCTION outbox.payload_from_bytes(payload bytea) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN (convert_from(payload, 'UTF8'::name))::jsonb;

CREATE FUNCTION outbox.refuse_update() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    raise feature_not_supported using
        message = 'outbox: events cannot be updated, since Kafka would never see the change: insert a new event instead';
end
$$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE dedupe.claims (
    claimed_at timestamp with time zone DEFAULT now() NOT NULL,
    id uuid NOT NULL,
    group_id integer NOT NULL
);

CREATE TABLE dedupe.dedupe_version (
    version integer NOT NULL
);

ALTER TABLE ONLY dedupe.dedupe_version REPLICA IDENTITY FULL;

CREATE TABLE dedupe.groups (
    id integer NOT NULL,
    name text NOT NULL,
    retention interval,
    pruned_up_to timestamp with time zone,
    sweep_page bigint,
    swept_at timestamp with time zone
);

ALTER TABLE dedupe.groups ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME dedupe.groups_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE dedupe.lanes (
    consumer uuid NOT NULL,
    lane integer NOT NULL,
    group_id integer NOT NULL,
    serial bigint DEFAULT 0 NOT NULL,
    used_at timestamp with time zone DEFAULT now() NOT NULL,
    running uuid[]
)
WITH (fillfactor='20');

CREATE TABLE dedupe.parked (
    seq bigint NOT NULL,
    group_id integer NOT NULL,
    claim_id uuid NOT NULL,
    state text NOT NULL,
    hold_key uuid,
    parked_at timestamp with time zone DEFAULT now() NOT NULL,
    discarded_at timestamp with time zone,
    event_id text NOT NULL,
    event_type text NOT NULL,
    aggregate_type text NOT NULL,
    aggregate_id bytea NOT NULL,
    reason text,
    error text,
    stack text,
    attempts integer DEFAULT 0 NOT NULL,
    failed_at timestamp with time zone,
    unpublished boolean DEFAULT false NOT NULL,
    topic text NOT NULL,
    partition integer NOT NULL,
    "offset" bigint NOT NULL,
    sent_at timestamp with time zone NOT NULL,
    key bytea,
    value bytea,
    header_keys bytea[] NOT NULL,
    header_values bytea[] NOT NULL,
    CONSTRAINT parked_check CHECK (((state <> 'discarded'::text) OR (discarded_at IS NOT NULL))),
    CONSTRAINT parked_reason_check CHECK ((reason = ANY (ARRAY['failed'::text, 'permanent'::text, 'undecodable'::text, 'no_handler'::text, 'too_old'::text, 'crashed'::text]))),
    CONSTRAINT parked_state_check CHECK ((state = ANY (ARRAY['dead'::text, 'held'::text, 'replay'::text, 'discarded'::text])))
);

ALTER TABLE dedupe.parked ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME dedupe.parked_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE dedupe.positions (
    id integer NOT NULL,
    group_id integer NOT NULL,
    topic text NOT NULL,
    partition integer NOT NULL,
    next_offset bigint NOT NULL,
    leader_epoch integer DEFAULT '-1'::integer NOT NULL,
    first_offset bigint NOT NULL,
    topic_id uuid,
    reached_at timestamp with time zone,
    moved_at timestamp with time zone DEFAULT now() NOT NULL,
    owner uuid,
    seen_at timestamp with time zone,
    problem text,
    CONSTRAINT positions_next_offset_check CHECK ((next_offset >= 0))
);

ALTER TABLE dedupe.positions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME dedupe.positions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE idempotency.idempotency_version (
    version integer NOT NULL
);

ALTER TABLE ONLY idempotency.idempotency_version REPLICA IDENTITY FULL;

CREATE TABLE idempotency.keys (
    id bytea NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    status smallint NOT NULL,
    fingerprint bytea NOT NULL,
    headers bytea[] NOT NULL,
    body bytea NOT NULL
);

CREATE TABLE outbox.audit (
    verified int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    due int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    topics jsonb DEFAULT '{}'::jsonb NOT NULL,
    report jsonb
);

ALTER TABLE ONLY outbox.audit REPLICA IDENTITY FULL;

CREATE TABLE outbox.events (
    id uuid NOT NULL,
    seq bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    occurred_at timestamp with time zone DEFAULT now() NOT NULL,
    version integer DEFAULT 1 NOT NULL,
    topic text NOT NULL,
    aggregate_type text NOT NULL,
    aggregate_id text NOT NULL,
    event_type text NOT NULL,
    payload jsonb NOT NULL,
    traceparent text,
    metadata jsonb,
    occurred_text text NOT NULL
);

CREATE SEQUENCE outbox.events_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE outbox.events_seq OWNED BY outbox.events.seq;

CREATE TABLE outbox.outbox_version (
    version integer NOT NULL
);

ALTER TABLE ONLY outbox.outbox_version REPLICA IDENTITY FULL;

CREATE TABLE outbox.pipeline (
    name text NOT NULL,
    relay text NOT NULL,
    max_event_bytes integer DEFAULT 1000000 NOT NULL,
    CONSTRAINT pipeline_relay_check CHECK ((relay = ANY (ARRAY['debezium'::text, 'polling'::text, 'none'::text])))
);

ALTER TABLE ONLY outbox.pipeline REPLICA IDENTITY FULL;

CREATE TABLE outbox.relay (
    published int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    started boolean DEFAULT false NOT NULL,
    term bigint DEFAULT 0 NOT NULL,
    leader text,
    seen_at timestamp with time zone,
    failure text
);

ALTER TABLE ONLY outbox.relay REPLICA IDENTITY FULL;

CREATE TABLE outbox.routes (
    aggregate_type text NOT NULL,
    topic text NOT NULL,
    max_event_bytes integer NOT NULL,
    topic_made boolean DEFAULT false NOT NULL,
    CONSTRAINT routes_max_event_bytes_check CHECK ((max_event_bytes > 0)),
    CONSTRAINT routes_topic_check CHECK ((topic ~ '^[A-Za-z0-9._-]{1,249}$'::text))
);

CREATE TABLE public.effects (
    n integer NOT NULL,
    step text NOT NULL
);

ALTER TABLE public.effects ALTER COLUMN n ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.effects_n_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

INSERT INTO dedupe.claims (claimed_at, id, group_id) VALUES ('2027-01-02 10:09:21.908482+00', '01a2d5e0-127a-7e22-a4d8-22a2de2656ac', 1);
INSERT INTO dedupe.claims (claimed_at, id, group_id) VALUES ('2027-01-02 10:09:21.913898+00', '01a2d5e0-1280-73d0-9452-f66a39c1ffae', 1);

INSERT INTO dedupe.dedupe_version (version) VALUES (3);

INSERT INTO dedupe.groups (id, name, retention, pruned_up_to, sweep_page, swept_at) OVERRIDING SYSTEM VALUE VALUES (1, 'inventory', '876000:00:00', NULL, NULL, NULL);

INSERT INTO dedupe.parked (seq, group_id, claim_id, state, hold_key, parked_at, discarded_at, event_id, event_type, aggregate_type, aggregate_id, reason, error, stack, attempts, failed_at, unpublished, topic, partition, "offset", sent_at, key, value, header_keys, header_values) OVERRIDING SYSTEM VALUE VALUES (2, 1, '01a2d5e0-1280-7c6a-9fea-1e198fed0267', 'held', 'daaf5368-07a9-a3de-a967-f90dacc7d4f2', '2027-01-02 10:09:21.916166+00', NULL, '01a2d5e0-1280-7c6a-9fea-1e198fed0267', 'Stepped', 'order', '\x62', NULL, NULL, NULL, 0, NULL, false, 'order-events', 0, 4, '2027-01-02 10:09:21.578+00', '\x62', '\x7b2253746570223a20226232227d', '{"\\x6964","\\x6576656e745f74797065","\\x6167677265676174655f74797065","\\x76657273696f6e","\\x6f636375727265645f6174","\\x7472616365706172656e74","\\x6d65746164617461"}', '{"\\x30316132643565302d313238302d376336612d396665612d316531393866656430323637","\\x53746570706564","\\x6f72646572","\\x31","\\x323032372d30312d30325431303a30393a32312e3533363637395a",NULL,NULL}');
INSERT INTO dedupe.parked (seq, group_id, claim_id, state, hold_key, parked_at, discarded_at, event_id, event_type, aggregate_type, aggregate_id, reason, error, stack, attempts, failed_at, unpublished, topic, partition, "offset", sent_at, key, value, header_keys, header_values) OVERRIDING SYSTEM VALUE VALUES (1, 1, '01a2d5e0-127e-7e9c-bd12-ac5fae0fe830', 'dead', 'daaf5368-07a9-a3de-a967-f90dacc7d4f2', '2027-01-02 10:09:21.916166+00', NULL, '01a2d5e0-127e-7e9c-bd12-ac5fae0fe830', 'Stepped', 'order', '\x62', 'permanent', 'out of stock', NULL, 1, '2027-01-02 10:09:21.92054+00', false, 'order-events', 0, 1, '2027-01-02 10:09:21.578+00', '\x62', '\x7b2253746570223a20226231227d', '{"\\x6964","\\x6576656e745f74797065","\\x6167677265676174655f74797065","\\x76657273696f6e","\\x6f636375727265645f6174","\\x7472616365706172656e74","\\x6d65746164617461"}', '{"\\x30316132643565302d313237652d376539632d626431322d616335666165306665383330","\\x53746570706564","\\x6f72646572","\\x31","\\x323032372d30312d30325431303a30393a32312e3533343735335a",NULL,NULL}');
INSERT INTO dedupe.parked (seq, group_id, claim_id, state, hold_key, parked_at, discarded_at, event_id, event_type, aggregate_type, aggregate_id, reason, error, stack, attempts, failed_at, unpublished, topic, partition, "offset", sent_at, key, value, header_keys, header_values) OVERRIDING SYSTEM VALUE VALUES (3, 1, '01a2d5e0-127f-78cd-9cf0-0c5112c63756', 'discarded', '29f7db53-ce5d-90ad-aa1f-c1c618555cb4', '2027-01-02 10:09:21.920431+00', '2027-01-02 10:09:22.128988+00', '01a2d5e0-127f-78cd-9cf0-0c5112c63756', 'Stepped', 'order', '\x63', 'permanent', 'out of stock', NULL, 1, '2027-01-02 10:09:21.921568+00', false, 'order-events', 0, 2, '2027-01-02 10:09:21.578+00', '\x63', '\x7b2253746570223a20226331227d', '{"\\x6964","\\x6576656e745f74797065","\\x6167677265676174655f74797065","\\x76657273696f6e","\\x6f636375727265645f6174","\\x7472616365706172656e74","\\x6d65746164617461"}', '{"\\x30316132643565302d313237662d373863642d396366302d306335313132633633373536","\\x53746570706564","\\x6f72646572","\\x31","\\x323032372d30312d30325431303a30393a32312e3533353436395a",NULL,NULL}');

INSERT INTO dedupe.positions (id, group_id, topic, partition, next_offset, leader_epoch, first_offset, topic_id, reached_at, moved_at, owner, seen_at, problem) OVERRIDING SYSTEM VALUE VALUES (1, 1, 'order-events', 0, 5, 0, 0, NULL, '2027-01-02 10:09:21.808916+00', '2027-01-02 10:09:22.039549+00', NULL, '2027-01-02 10:09:22.168765+00', NULL);

INSERT INTO idempotency.idempotency_version (version) VALUES (1);

INSERT INTO idempotency.keys (id, expires_at, status, fingerprint, headers, body) VALUES ('\x7ab103be36f1a58a19e67ad6bf41d108bead023b99eb4b1f494eaaff6c2a17f0', '2126-12-09 10:09:21.534383+00', 201, '\x3aae40422864842646ca166567b69eca059b50e5a52fc7025bfd98ecf0230075', '{"\\x4c6f636174696f6e","\\x2f6f72646572732f6131"}', '\x746f6f6b206131');
INSERT INTO idempotency.keys (id, expires_at, status, fingerprint, headers, body) VALUES ('\xa4ede96caa61edb96f2689e4164700274af65080c0af726df8af9102712b2d18', '2126-12-09 10:09:21.535304+00', 201, '\xebcdd379949ffad7a2d18691cffde870f2a46c536071152726aa884cfaf01a51', '{"\\x4c6f636174696f6e","\\x2f6f72646572732f6231"}', '\x746f6f6b206231');
INSERT INTO idempotency.keys (id, expires_at, status, fingerprint, headers, body) VALUES ('\x5e714c0aab87f98af284ea7f72f29e85be788ce8e23b76c1253ed6f3a038270a', '2126-12-09 10:09:21.535877+00', 201, '\x159eacd19c90ac615b2752424b2b27369443db54e4f56e832717599dfe3f9b3a', '{"\\x4c6f636174696f6e","\\x2f6f72646572732f6331"}', '\x746f6f6b206331');
INSERT INTO idempotency.keys (id, expires_at, status, fingerprint, headers, body) VALUES ('\x591c925e221a2799c73286de0fe75187a77ed6a8083f1b1c6115546453c9ea1f', '2126-12-09 10:09:21.536504+00', 201, '\x86eca3a5dd8d5edc49ddd7ef9af9f3b72d2cf854ae40fdb78fceaed7dd1e4d31', '{"\\x4c6f636174696f6e","\\x2f6f72646572732f6132"}', '\x746f6f6b206132');
INSERT INTO idempotency.keys (id, expires_at, status, fingerprint, headers, body) VALUES ('\xe242f866c5c21989ed1e3b94bc99a2639571225c3aaf284361d12d60c4651368', '2126-12-09 10:09:21.537137+00', 201, '\x62cbd76a9ca8de7ebce5675365e2f4f7e7391ab93b3383f712bea1d9bd1a0343', '{"\\x4c6f636174696f6e","\\x2f6f72646572732f6232"}', '\x746f6f6b206232');
INSERT INTO idempotency.keys (id, expires_at, status, fingerprint, headers, body) VALUES ('\x54ec0e73697628367936854d68d81aee20d3856beea6592c25f6c80716f989b3', '2126-12-09 10:09:22.192392+00', 201, '\x17fe585eb3de1b8cb738f8f7ac9a4f1512f46bd21e95dd6051cf3fe33114da46', '{"\\x4c6f636174696f6e","\\x2f6f72646572732f6133"}', '\x746f6f6b206133');

INSERT INTO outbox.audit (verified, due, topics, report) VALUES ('{[-9223372036854775808,6)}', '{[-9223372036854775808,6)}', '{"order-events": {"id": "uIbMeKfUQ/GvMClWA7gTXg==", "retention": 3153600000000000000, "partitions": {"0": {"next": 5, "epoch": 0, "witness": {"at": "2027-01-02T10:09:21.578Z", "offset": 0}}}}}', '{"read": 5, "expired": {"count": 0, "past_retention": 0}, "missing": {"count": 0, "past_retention": 0}, "pending": {"count": 0, "past_retention": 0}, "checked_at": "2027-01-02T10:09:22.146405Z"}');

INSERT INTO outbox.events (id, seq, created_at, occurred_at, version, topic, aggregate_type, aggregate_id, event_type, payload, traceparent, metadata, occurred_text) VALUES ('01a2d5e0-127a-7e22-a4d8-22a2de2656ac', 1, '2027-01-02 10:09:21.533615+00', '2027-01-02 10:09:21.530381+00', 1, 'order-events', 'order', 'a', 'Stepped', '{"Step": "a1"}', NULL, NULL, '2027-01-02T10:09:21.530381Z');
INSERT INTO outbox.events (id, seq, created_at, occurred_at, version, topic, aggregate_type, aggregate_id, event_type, payload, traceparent, metadata, occurred_text) VALUES ('01a2d5e0-127e-7e9c-bd12-ac5fae0fe830', 2, '2027-01-02 10:09:21.535153+00', '2027-01-02 10:09:21.534753+00', 1, 'order-events', 'order', 'b', 'Stepped', '{"Step": "b1"}', NULL, NULL, '2027-01-02T10:09:21.534753Z');
INSERT INTO outbox.events (id, seq, created_at, occurred_at, version, topic, aggregate_type, aggregate_id, event_type, payload, traceparent, metadata, occurred_text) VALUES ('01a2d5e0-127f-78cd-9cf0-0c5112c63756', 3, '2027-01-02 10:09:21.535768+00', '2027-01-02 10:09:21.535469+00', 1, 'order-events', 'order', 'c', 'Stepped', '{"Step": "c1"}', NULL, NULL, '2027-01-02T10:09:21.535469Z');
INSERT INTO outbox.events (id, seq, created_at, occurred_at, version, topic, aggregate_type, aggregate_id, event_type, payload, traceparent, metadata, occurred_text) VALUES ('01a2d5e0-1280-73d0-9452-f66a39c1ffae', 4, '2027-01-02 10:09:21.53637+00', '2027-01-02 10:09:21.536074+00', 1, 'order-events', 'order', 'a', 'Stepped', '{"Step": "a2"}', NULL, NULL, '2027-01-02T10:09:21.536074Z');
INSERT INTO outbox.events (id, seq, created_at, occurred_at, version, topic, aggregate_type, aggregate_id, event_type, payload, traceparent, metadata, occurred_text) VALUES ('01a2d5e0-1280-7c6a-9fea-1e198fed0267', 5, '2027-01-02 10:09:21.537014+00', '2027-01-02 10:09:21.536679+00', 1, 'order-events', 'order', 'b', 'Stepped', '{"Step": "b2"}', NULL, NULL, '2027-01-02T10:09:21.536679Z');
INSERT INTO outbox.events (id, seq, created_at, occurred_at, version, topic, aggregate_type, aggregate_id, event_type, payload, traceparent, metadata, occurred_text) VALUES ('01a2d5e0-150e-7614-b73b-2a2a23ed271b', 6, '2027-01-02 10:09:22.191822+00', '2027-01-02 10:09:22.190024+00', 1, 'order-events', 'order', 'a', 'Stepped', '{"Step": "a3"}', NULL, NULL, '2027-01-02T10:09:22.190024Z');

INSERT INTO outbox.outbox_version (version) VALUES (3);

INSERT INTO outbox.pipeline (name, relay, max_event_bytes) VALUES ('orders', 'polling', 1000000);

INSERT INTO outbox.relay (published, started, term, leader, seen_at, failure) VALUES ('{[-9223372036854775808,6)}', true, 2, NULL, '2027-01-02 10:09:22.068092+00', NULL);

INSERT INTO outbox.routes (aggregate_type, topic, max_event_bytes, topic_made) VALUES ('outbox.ping', 'outbox.ping.orders', 1000000, true);
INSERT INTO outbox.routes (aggregate_type, topic, max_event_bytes, topic_made) VALUES ('order', 'order-events', 1000000, true);

INSERT INTO public.effects (n, step) OVERRIDING SYSTEM VALUE VALUES (1, 'a1');
INSERT INTO public.effects (n, step) OVERRIDING SYSTEM VALUE VALUES (2, 'a2');

SELECT pg_catalog.setval('dedupe.groups_id_seq', 1, true);

SELECT pg_catalog.setval('dedupe.parked_seq_seq', 3, true);

SELECT pg_catalog.setval('dedupe.positions_id_seq', 1, true);

SELECT pg_catalog.setval('outbox.events_seq', 6, true);

SELECT pg_catalog.setval('public.effects_n_seq', 2, true);

ALTER TABLE ONLY dedupe.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (group_id, id);

ALTER TABLE ONLY dedupe.groups
    ADD CONSTRAINT groups_name_key UNIQUE (name);

ALTER TABLE ONLY dedupe.groups
    ADD CONSTRAINT groups_pkey PRIMARY KEY (id);

ALTER TABLE ONLY dedupe.lanes
    ADD CONSTRAINT lanes_pkey PRIMARY KEY (consumer, lane);

ALTER TABLE ONLY dedupe.parked
    ADD CONSTRAINT parked_claim_id_group_id_key UNIQUE (claim_id, group_id);

ALTER TABLE ONLY dedupe.parked
    ADD CONSTRAINT parked_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY dedupe.positions
    ADD CONSTRAINT positions_id_key UNIQUE (id);

ALTER TABLE ONLY dedupe.positions
    ADD CONSTRAINT positions_pkey PRIMARY KEY (group_id, topic, partition);

ALTER TABLE ONLY idempotency.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (id);

ALTER TABLE ONLY outbox.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);

ALTER TABLE ONLY outbox.events
    ADD CONSTRAINT events_seq_key UNIQUE (seq);

ALTER TABLE ONLY outbox.routes
    ADD CONSTRAINT routes_pkey PRIMARY KEY (aggregate_type);

CREATE INDEX parked_by_state ON dedupe.parked USING btree (group_id, state, seq);

CREATE INDEX parked_dead ON dedupe.parked USING btree (hold_key, group_id, seq) WHERE (state = 'dead'::text);

CREATE INDEX parked_holding ON dedupe.parked USING btree (hold_key, group_id, seq) WHERE (state <> 'discarded'::text);

CREATE INDEX parked_unpublished ON dedupe.parked USING btree (group_id, seq) WHERE unpublished;

CREATE INDEX parked_waiting ON dedupe.parked USING btree (group_id, seq) WHERE (state = ANY (ARRAY['held'::text, 'replay'::text]));

CREATE INDEX keys_by_expiry ON idempotency.keys USING btree (expires_at);

CREATE UNIQUE INDEX audit_has_one_row ON outbox.audit USING btree ((true));

CREATE UNIQUE INDEX pipeline_has_one_row ON outbox.pipeline USING btree ((true));

CREATE UNIQUE INDEX relay_has_one_row ON outbox.relay USING btree ((true));

CREATE TRIGGER admit_event BEFORE INSERT ON outbox.events FOR EACH ROW EXECUTE FUNCTION outbox.admit_event();

CREATE TRIGGER forget_delivery AFTER TRUNCATE ON outbox.events FOR EACH STATEMENT EXECUTE FUNCTION outbox.forget_delivery();

CREATE TRIGGER refuse_update BEFORE UPDATE ON outbox.events FOR EACH ROW EXECUTE FUNCTION outbox.refuse_update();

ALTER TABLE ONLY dedupe.positions
    ADD CONSTRAINT positions_group_id_fkey FOREIGN KEY (group_id) REFERENCES dedupe.groups(id);

REVOKE ALL ON FUNCTION outbox.admit_event() FROM PUBLIC;

REVOKE ALL ON FUNCTION outbox.forget_delivery() FROM PUBLIC;

