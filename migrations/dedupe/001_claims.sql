-- Claims: which events have taken effect, for each consumer group. A claim commits with the event's effects.

create table {{.Schema}}.groups (
    id            int generated always as identity primary key,
    name          text not null unique,
    -- How long claims are kept, as outbox-ctl apply recorded it. A consumer may ask for longer, never for shorter.
    retention     interval,
    -- The time of the newest claim that was pruned. An unclaimed event no newer than this may be a duplicate.
    pruned_up_to  timestamptz,
    -- Pruning sweeps the claims table page by page: the next page of a sweep under way, and when the last one ended.
    sweep_page    bigint,
    swept_at      timestamptz
);

-- One index and no foreign key: this table takes a row for every event.
create table {{.Schema}}.claims (
    claimed_at timestamptz not null default now(),
    id         uuid not null, -- claim_id(the event's id, its topic)
    group_id   int not null,
    primary key (group_id, id)
);

-- group_id returns the group's number, and registers a new group.
create function {{.Schema}}.group_id(group_name text) returns int
language plpgsql set search_path = {{.Schema}}, pg_temp as $$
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

-- claim_id returns the key under which an event is claimed. A UUID stands for itself. Any other id, such as a serial
-- number, is unique only within its topic, and is hashed with it.
create function {{.Schema}}.claim_id(event_id text, topic text default '') returns uuid
language sql stable strict parallel safe
return case
    when length(event_id) = 36 and translate(event_id, '123456789abcdefABCDEF', '000000000000000000000') = '00000000-0000-0000-0000-000000000000'
    then event_id::uuid
    else encode(substr(sha256(convert_to(topic || ' ' || event_id, 'UTF8')), 1, 16), 'hex')::uuid
end;

-- claim is for consumers with a loop of their own, in any language. Call it first in the transaction that applies the
-- event: true means apply it, false means that it is a duplicate. It waits for a transaction that is claiming the same id.
-- Give the topic if ids are not UUIDs and the group reads several topics. Give sent_at, the record's timestamp, to have
-- an event refused that is too old to be told from a duplicate.
create function {{.Schema}}.claim(group_name text, event_id text, topic text default '', sent_at timestamptz default null)
returns boolean
language plpgsql set search_path = {{.Schema}}, pg_temp as $$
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

create function {{.Schema}}.claim(group_name text, event_id uuid) returns boolean
language sql
return {{.Schema}}.claim(group_name, event_id::text);

-- A publication FOR ALL TABLES, Debezium's default, forbids updates to a table that has no replica identity.
alter table {{.Schema}}.dedupe_version replica identity full;
