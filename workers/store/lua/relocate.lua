-- Records another place, unless a file has come that was not seen there. Request: url, files.

local seen = {}
for _, file in ipairs(request.files) do seen[file] = true end
for _, file in ipairs(redis.call('HKEYS', key('files'))) do
  if not seen[file] then return 0 end
end
redis.call('HSET', MOVES, 'url', request.url, 'is_default', 0)
redis.call('HINCRBY', MOVES, 'sweeps', 1) -- It stops a move to the old place.
return 1
