-- Adds waited calls to a run: queues those that are missing, and records those that were cached.
-- Request: run, caller, batch (a number that rises), heard (the last notice that the caller has
-- read), calls (each an `Asked`). Then names and values in turn: tasks, images and items to store,
-- and under the name `entry` what to append to the run's items. Harmless when done twice.

local RECEIPT_KEPT_S = 86400

local run, receipt = request.run, key('receipt', request.caller)
if (tonumber(redis.call('GET', receipt)) or 0) >= request.batch or not ledgers[run].models then return end
redis.call('SET', receipt, request.batch, 'EX', RECEIPT_KEPT_S)

for at = 2, #ARGV, 2 do
  if ARGV[at]:match('^entry') then
    redis.call('RPUSH', key('items', run), ARGV[at + 1])
  else
    keep(ARGV[at], ARGV[at + 1])
  end
end
list_noted()

local fed = {}
for _, call in ipairs(request.calls) do
  local lane = lanes[call.lane]
  if call.record then
    add(lane, 'readings', 1)
    write_record(run, call.reading, call.record)
  end
  if call.job then
    set(JOBS[run], call.reading, call.job)
    fed[lane.id] = fed[lane.id] or lane.active -- `queue` announces a lane that had no jobs.
    queue(lane, call.reading, call.reading)
  else
    add(lane, 'saved', call.saved or 0)
  end
end
save()

redis.call('INCR', key('cache-uses')) -- This keeps a running prune from deleting what they use.
redis.call('XTRIM', key('settled', request.caller), 'MINID', request.heard)
for lane_id in pairs(fed) do announce(lane_id) end
