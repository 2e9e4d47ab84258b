-- Adds waited calls to a run: queues those that are missing, and records those that were cached.
-- Request: run, caller, batch (a number that rises), heard (the last notice that the caller has
-- read), calls (each an `Asked`). Then names and values in turn: tasks, images and items to store,
-- and under the name `entry` what to append to the run's items. Harmless when done twice.

local RECEIPT_KEPT_S = 86400

local run = request.run
if not ledgers[run].models or is_repeated(request.caller, RECEIPT_KEPT_S) then return end

for at = 2, #ARGV, 2 do
  if ARGV[at]:match('^entry') then
    redis.call('RPUSH', key('items', run), ARGV[at + 1])
  else
    keep(ARGV[at], ARGV[at + 1])
  end
end
list_noted()

local to_announce = {}
for _, call in ipairs(request.calls) do
  local lane = lanes[call.lane]
  if call.record then
    add(lane, 'readings', 1)
    write_record(run, call.reading, call.record)
  end
  if call.job then
    set(JOBS[run], call.reading, call.job)
    to_announce[lane.id] = lane.active -- `queue` itself announces a lane that had no jobs.
    queue(lane, call.reading, call.reading)
  else
    add(lane, 'saved', call.saved or 0)
  end
end
save()

redis.call('INCR', key('cache-uses')) -- This keeps a running prune from deleting what they use.
redis.call('XTRIM', key('settled', request.caller), 'MINID', request.heard)
for lane_id in pairs(to_announce) do announce(lane_id) end
