-- Deletes replies or blobs, unless someone may have come to rely on one since `uses` was read.
-- Request: kind, names, uses. Returns 1 if it did.

if (tonumber(redis.call('GET', key('cache-uses'))) or 0) ~= request.uses then return 0 end
for _, name in ipairs(request.names) do redis.call('UNLINK', key(request.kind, name)) end
return 1
