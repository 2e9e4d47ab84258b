-- Tells a worker how many of a lane's jobs are ready, and makes it the owner of any batch whose
-- owner has died.
-- Request: lane, worker. Returns an `Outlook`, as MessagePack.

local function lives(worker)
  return (tonumber(redis.call('ZSCORE', key('worker-leases'), worker)) or 0) > now
end

local lane, own, all = lanes[request.lane], {}, 0
for _, batch in ipairs(lane_batches(lane)) do
  -- A worker that is alive again may still be sending this batch, so it stays the owner.
  local owner = batch.state == 'sent' and lives(batch.sender) and batch.sender or batch.owner
  if not lives(owner) then owner = request.worker end
  if owner ~= batch.owner then
    batch.owner = owner
    redis.call('HSET', key('batches', lane.id), batch.id, cmsgpack.pack(batch))
  end
  if owner == request.worker then own[#own + 1] = batch end
  all = all + 1
end

local cancelled = lane.run and ledgers[lane.run].cancelled
local may_send = not (cancelled or lane.pause or lane.unbatched)
return cmsgpack.pack({
  now_ms = now, own = own, all = all, cancelled = cancelled,
  ready = may_send and redis.call('ZCOUNT', QUEUE[lane.id], '-inf', now) or 0,
})
