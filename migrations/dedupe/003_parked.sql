-- Parked records: those that a group has moved past without applying them. Their ids are not claimed, and a copy of one
-- that arrives from Kafka is a duplicate.
--
--   dead       It failed. Later events with its hold_key are held.
--   held       It waits for the earlier rows with its hold_key.
--   replay     It was dead, and is to run again.
--   discarded  It will not run, and holds nothing. The row is pruned as a claim is.
--
-- The partition's owner looks twice a second for held and replay rows with no dead row before them. It runs them in
-- seq order, and deletes each in the transaction that applies it, or makes it dead. So an operator only changes states:
--
--   replay:   set state = 'replay'                           where state = 'dead'
--   discard:  set state = 'discarded', discarded_at = now()  where state <> 'discarded'
--
-- Both are safe to repeat and to do in parts. The consumer locks the rows that it runs, and waits for no lock for long.

create table {{.Schema}}.parked (
    seq            bigint generated always as identity primary key,
    group_id       int not null,
    claim_id       uuid not null, -- for a record with no id, a hash of its place in Kafka
    state          text not null check (state in ('dead', 'held', 'replay', 'discarded')),
    -- A hash of the topic, the aggregate type and the aggregate id. NULL holds nothing: the record has no key, or the
    -- consumer lets later events pass.
    hold_key       uuid,
    parked_at      timestamptz not null default now(),
    discarded_at   timestamptz check (state <> 'discarded' or discarded_at is not null),

    -- The event, as far as it could be read; '' where it could not.
    event_id       text not null,
    event_type     text not null,
    aggregate_type text not null,
    aggregate_id   bytea not null,

    -- The last failure; NULL for a record that was only ever held.
    reason         text check (reason in (
                       'failed',      -- the handler's error, panic or timeout, on every attempt
                       'permanent',   -- the handler said that no retry would help
                       'undecodable', -- no id, or a record or payload that cannot be read
                       'no_handler',  -- replayed by the first owner that handles or ignores the type
                       'too_old',     -- unclaimed, but as old as pruned claims; a replay applies it
                       'crashed'      -- the process died each time that it ran
                   )),
    error          text,
    stack          text, -- of a panic
    attempts       int not null default 0,
    failed_at      timestamptz,
    unpublished    boolean not null default false, -- the last failure is not yet in the dead-letter topic

    -- The record, whole.
    topic          text not null,
    partition      int not null,
    "offset"       bigint not null,
    sent_at        timestamptz not null,
    key            bytea,
    value          bytea,
    header_keys    bytea[] not null,
    header_values  bytea[] not null,

    unique (claim_id, group_id)
);

create index parked_holding on {{.Schema}}.parked (hold_key, group_id, seq) where state <> 'discarded';
create index parked_dead on {{.Schema}}.parked (hold_key, group_id, seq) where state = 'dead';
create index parked_waiting on {{.Schema}}.parked (group_id, seq) where state in ('held', 'replay');
create index parked_unpublished on {{.Schema}}.parked (group_id, seq) where unpublished;
create index parked_by_state on {{.Schema}}.parked (group_id, state, seq);
