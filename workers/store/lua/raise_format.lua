-- Raises the store's format, and records its place if it has none. It never undoes either.
-- Request: format; url, folder and is_default, if this process offers a place.

local is_older = (tonumber(redis.call('GET', key('format'))) or 0) < request.format
local gains_place = request.url and redis.call('HEXISTS', MOVES, 'url') == 0

if is_older then redis.call('SET', key('format'), request.format) end
if gains_place then
  redis.call('HSET', MOVES, 'url', request.url, 'folder', request.folder, 'is_default', request.is_default)
  redis.call('HINCRBY', MOVES, 'sweeps', 1) -- It stops a move that would only compress.
end
if (is_older or gains_place) and redis.call('EXISTS', key('runs')) == 1 then
  redis.call('HSET', MOVES, 'unlisted', request.folder or 'format')
  if is_older then redis.call('ZUNIONSTORE', key('backlog'), 1, key('runs')) end
end
