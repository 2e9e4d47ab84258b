-- One step of a scan over the values of a kind, which reads only what tells their sizes.
-- Request: kind, cursor, head_bytes. Returns {cursor, hashes, first bytes, stored lengths}.

local prefix, hashes, heads, lengths = key(request.kind, ''), {}, {}, {}
local cursor, names = unpack(redis.call('SCAN', request.cursor, 'MATCH', prefix .. '*', 'COUNT', 1000))
for index, name in ipairs(names) do
  hashes[index] = name:sub(#prefix + 1)
  heads[index], lengths[index] = redis.call('GETRANGE', name, 0, request.head_bytes - 1), redis.call('STRLEN', name)
end
return { cursor, hashes, heads, lengths }
