-- Deletes a run, unless it has work to do. Request: run, lanes, unreadable (its jobs can never be
-- done, so they do not keep it). Returns 1 if it is gone.

for _, user in ipairs(redis.call('ZRANGE', key('cache-users'), now, '+inf', 'BYSCORE')) do
  if user:match('^(.*):') == request.run then return 0 end
end
for _, id in ipairs(request.lanes) do
  if redis.call('EXISTS', key('batches', id)) == 1 then return 0 end
  if load('lane', id).active and not request.unreadable then return 0 end
end

for _, id in ipairs(request.lanes) do
  redis.call('UNLINK', key('lane', id), key('queue', id), key('cuts', id))
  unlist(id)
end
for _, kind in ipairs({ 'run', 'ledger', 'items', 'readings', 'grades', 'jobs', 'attempts', 'lost', 'failures' }) do
  redis.call('UNLINK', key(kind, request.run))
end
list_held(request.run) -- Another run may share them.
redis.call('ZREM', key('runs'), request.run)
return 1
