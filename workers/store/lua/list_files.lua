-- Returns the size of all the replies' files, and each one's name and size, as at one moment.

return { tonumber(redis.call('HGET', MOVES, 'file_bytes') or 0), redis.call('HGETALL', key('files')) }
