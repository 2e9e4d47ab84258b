-- Reads how a run stands, in one round trip. Request: run, lanes, relayed, parts (fields of
-- `run:RUN`).
-- Returns what `read_run_state` in state.py unpacks. If Redis has lost part of the run, which would
-- make its counts wrong or leave it waiting for ever, it returns only that part's name.

local run, packed_lanes, lengths, packed_limits = request.run, {}, {}, {}
local queued, in_flight, recorded = 0, 0, 0

for index, id in ipairs(request.lanes) do
  local lane = lanes[id]
  if not is_whole(lane) then return 'ledger' end
  if lane.active and redis.call('SISMEMBER', ACTIVE_LANES, id) == 0 then return 'queue' end
  packed_lanes[index], lengths[index] = as_stored[key('lane', id)], redis.call('ZCARD', QUEUE[id])
  packed_limits[index] = lane.pool and redis.call('GET', key('limit', lane.pool)) or false
  queued = queued + lengths[index]
  in_flight = in_flight + lane.in_flight
  recorded = recorded + lane.answered + (lane.failed or 0)
end

if not ledgers[run].models then return 'ledger' end
-- The run may have gained lanes since the caller read it, and then has more jobs than these lanes.
local has_grown = (tonumber(redis.call('HGET', key('run', run), 'lanes')) or 0) > #request.lanes
local jobs = redis.call('HLEN', JOBS[run])
if jobs < queued or (jobs > queued + in_flight and not has_grown) then return 'queue' end
if in_flight > 0 and redis.call('EXISTS', HOLDERS) == 0 then return 'calls in flight' end
if redis.call('HLEN', READINGS[run]) < recorded then return 'readings' end
local may_be_empty = request.relayed and recorded == 0
if redis.call('EXISTS', key('run', run), key('items', run)) < (may_be_empty and 1 or 2) then return 'items' end

local function values(hash, fields)
  fetch(hash, fields)
  local found = {}
  for index, field in ipairs(fields) do found[index] = get(hash, field) end
  return found
end

return {
  now, as_stored[key('ledger', run)], packed_lanes, lengths, packed_limits,
  -- Only leased calls are read, since `holders` may also hold very many batched ones.
  values(HOLDERS, in_flight > 0 and redis.call('ZRANGE', LEASES, 0, -1) or {}),
  values(key('workers'), redis.call('ZRANGE', key('worker-leases'), now, '+inf', 'BYSCORE')),
  values(key('run', run), request.parts),
  has_grown,
}
