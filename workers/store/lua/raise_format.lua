-- Raises the store's format to request.format, and never lowers it.

if (tonumber(redis.call('GET', key('format'))) or 0) < request.format then
  redis.call('SET', key('format'), request.format)
end
