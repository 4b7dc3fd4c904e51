-- Lets one INSERT serve both kinds of table, so a writer need not be told which one it has. The planner inlines it.
create function {{.Schema}}.payload_from_bytes(payload bytea) returns {{.PayloadType}} language sql stable
return {{if eq .PayloadType "jsonb"}}convert_from(payload, 'UTF8')::jsonb{{else}}payload{{end}};

-- Lets a handler that runs again skip an event that it has already emitted, with no right to read the table.
-- A writer learns nothing from it that a refused INSERT would not tell. ON CONFLICT would also hide a clash of seq.
create function {{.Schema}}.event_exists(event_id uuid) returns boolean
language plpgsql stable security definer
-- A plan made while the table was small must not go on scanning it.
set enable_seqscan = off set search_path = pg_catalog, {{.Schema}}, pg_temp as $$
begin
    return exists (select from events where id = event_id);
end
$$;

grant execute on function {{.Schema}}.payload_from_bytes(bytea), {{.Schema}}.event_exists(uuid) to public;
