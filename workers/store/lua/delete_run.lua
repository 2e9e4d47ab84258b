-- Deletes a run, unless it has work to do. Request: run, lanes, unreadable (its jobs can never be
-- done, so they do not keep it). Returns 1 if it is gone.

for _, user in ipairs(redis.call('ZRANGE', key('cache-users'), now, '+inf', 'BYSCORE')) do
  if user:match('^(.*):') == request.run then return 0 end
end
if (ledgers[request.run].open_until or 0) > now then return 0 end
local can_collect_batches = redis.call('EXISTS', key('run', request.run)) == 1
for _, id in ipairs(request.lanes) do
  if can_collect_batches and redis.call('EXISTS', key('batches', id)) == 1 then return 0 end
  if lanes[id].active and not request.unreadable then return 0 end
end

-- Release its calls in flight, or they would block other runs and be billed to a new run of this
-- name.
if request.unreadable then
  for _, call_key in ipairs(redis.call('HKEYS', HOLDERS)) do
    local attempt = holder(call_key)
    if attempt.lane:match('^(.*):') == request.run then release(call_key, attempt) end
  end
  save()
end

for _, id in ipairs(request.lanes) do
  for _, batch in ipairs(lane_batches({ id = id })) do redis.call('UNLINK', entries_of(batch)) end
  redis.call('UNLINK', key('lane', id), key('queue', id), key('cuts', id), key('batches', id))
  unlist(id)
end
for _, kind in ipairs({ 'run', 'ledger', 'items', 'readings', 'grades', 'jobs', 'attempts', 'lost', 'failures' }) do
  redis.call('UNLINK', key(kind, request.run))
end
list_held(request.run) -- Its prompts and images may be shared with other runs, so they still move to files.
redis.call('ZREM', key('runs'), request.run)
return 1
