-- Chooses the values for one file, and changes none of them.
-- Request: mover (a process id) and perhaps last (take entries up to this id, due or not); or
-- release_only (return the newest id).
-- Returns {sweeps, first id, last id, their size, their names}, or nothing.

local DUE_BYTES, DUE_MS, FILE_BYTES, FILE_NAMES_BYTES = 4 * 2 ^ 20, 15000, 12 * 2 ^ 20, 160000
local TURN_MS, STARTING_MS = 5000, 5000

local function release_finished_runs(stored_by)
  local holding = redis.call('ZRANGE', key('holding'), '-inf', stored_by, 'BYSCORE')
  if #holding == 0 then return end
  local busy = {}
  for _, id in ipairs(redis.call('SMEMBERS', ACTIVE_LANES)) do busy[id:match('^(.*):')] = true end
  for _, run in ipairs(holding) do
    if not busy[run] then list_held(run) end
  end
end

local function is_due()
  local oldest = redis.call('XRANGE', UNMOVED, '-', '+', 'COUNT', 1)[1]
  return oldest and (
    tonumber(redis.call('HGET', MOVES, 'waiting_bytes') or 0) >= DUE_BYTES
    or time[1] * 1000 - oldest[1]:match('^%d+') >= DUE_MS
    -- Between two calls of a relay no lane has jobs, and each reply would get a file of its own.
    or redis.call('EXISTS', ACTIVE_LANES, key('relaying')) == 0
  )
end

if request.release_only then
  release_finished_runs('+inf')
  local newest = redis.call('XREVRANGE', UNMOVED, '+', '-', 'COUNT', 1)[1]
  return newest and newest[1]
end
if not request.last then
  release_finished_runs(now - STARTING_MS)
  -- The `mover` lock only avoids duplicate work. move_end.lua is safe if two processes take the
  -- same values.
  if not is_due() or redis.call('EXISTS', key('mover')) == 1 then return end
end

local names, size, names_bytes, first, last = {}, 0, 0, nil, nil
while size < FILE_BYTES and names_bytes < FILE_NAMES_BYTES do
  local entry = redis.call('XRANGE', UNMOVED, last and '(' .. last or '-', request.last or '+', 'COUNT', 1)[1]
  if not entry then break end
  first, last = first or entry[1], entry[1]
  names[#names + 1] = entry[2][2]
  size, names_bytes = size + entry[2][1], names_bytes + #entry[2][2]
end
if not first then return end
redis.call('SET', key('mover'), request.mover, 'PX', TURN_MS)
return { tonumber(redis.call('HGET', MOVES, 'sweeps') or 0), first, last, size, table.concat(names, ' ') }
