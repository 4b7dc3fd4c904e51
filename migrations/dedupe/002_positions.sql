-- Positions: where each group is in each partition, and who may move it.
--
-- This database, not Kafka, says where a consumer resumes, so a restore takes the position back with the effects. The
-- offsets in Kafka follow it, for the tools that watch lag.

create table {{.Schema}}.positions (
    id           int generated always as identity unique,
    group_id     int not null references {{.Schema}}.groups,
    topic        text not null,
    partition    int not null,
    -- Every record below this offset is applied, ignored or parked. Some above it may be too.
    next_offset  bigint not null check (next_offset >= 0),
    leader_epoch int not null default -1, -- of the record before next_offset; shows a truncated log
    first_offset bigint not null,         -- where the group began, or was last sent by seek
    topic_id     uuid,                    -- shows a re-created topic; NULL accepts whichever exists
    -- The group has dealt with what was sent to the partition before this time. Claims age by it, not by the clock.
    reached_at   timestamptz,
    moved_at     timestamptz not null default now(), -- when next_offset last changed
    -- Drawn anew each time that a consumer takes the partition, and cleared when it lets go.
    owner        uuid,
    seen_at      timestamptz, -- the owner writes at least every 10 seconds
    problem      text,        -- why the owner has stopped or paused, and the way out; never a handler's error text
    primary key (group_id, topic, partition)
);

-- A row for each lane of each running consumer. Every transaction of the lane writes it.
create table {{.Schema}}.lanes (
    consumer uuid not null,
    lane     int not null,
    group_id int not null,
    serial   bigint not null default 0, -- of the lane's last committed transaction
    used_at  timestamptz not null default now(),
    -- For some minutes after a crash, the claim ids that the lane is about to handle. An event that keeps killing its
    -- process is found in the rows that each of its victims left behind.
    running  uuid[],
    primary key (consumer, lane)
) with (fillfactor = 20);

-- fence begins every transaction of a consumer. It raises DD001 unless the consumer still owns the partitions, and every
-- commit that its lanes were told of (serials, by lane from 1) is in this database: after a restore or a failover some
-- are not. The shared locks last to the end of the transaction, and whoever takes a partition over waits for them.
create function {{.Schema}}.fence(position_ids int[], owners uuid[], consumer_id uuid, serials bigint[]) returns void
language plpgsql set search_path = {{.Schema}}, pg_temp set plan_cache_mode = force_generic_plan as $$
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

-- seek moves a group, running or not: its owner is fenced out, and resumes from the new offset within seconds. That also
-- accepts a gap or a re-created topic. Events that the group has claimed stay duplicates.
create function {{.Schema}}.seek(group_name text, topic_name text, partition_number int, to_offset bigint) returns void
language sql set search_path = {{.Schema}}, pg_temp as $$
    insert into positions (group_id, topic, partition, next_offset, first_offset)
    values (group_id(group_name), topic_name, partition_number, to_offset, to_offset)
    on conflict (group_id, topic, partition) do update
    set next_offset = to_offset, first_offset = to_offset, leader_epoch = -1, topic_id = null, reached_at = null,
        moved_at = now(), owner = null, problem = null
$$;
