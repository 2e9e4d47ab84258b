-- Shows that a worker lives, renews its leases, and takes back those of workers that do not.
-- Request: worker, presence (JSON text), lease_ms, held (call key -> attempt id).
-- Returns the workers that it found to be gone.

local RECLAIMED_AT_ONCE = 2000

local workers = key('workers')
redis.call('HSET', workers, request.worker, request.presence)
redis.call('ZADD', key('worker-leases'), now + request.lease_ms, request.worker)
local gone = redis.call('ZRANGE', key('worker-leases'), '-inf', now, 'BYSCORE')
for _, dead in ipairs(gone) do
  redis.call('HDEL', workers, dead)
  redis.call('ZREM', key('worker-leases'), dead)
end

local held_keys = {}
for call_key in pairs(request.held) do held_keys[#held_keys + 1] = call_key end
fetch(HOLDERS, held_keys)
for call_key, attempt_id in pairs(request.held) do
  local attempt = holder(call_key)
  if attempt and attempt.id == attempt_id then set_score(LEASES, call_key, now + request.lease_ms) end
end
flush(LEASES)

-- After a gap in all heartbeats (Redis was down, or the machine slept), an expired lease does not
-- mean that its worker died. Workers get one lease's length to renew before any lease is taken
-- back.
local clock = load('clock', 'leases')
if math.abs(now - (clock.beat_at or now)) > request.lease_ms / 2 then
  clock.reclaim_at = now + request.lease_ms
end
clock.beat_at = now

-- Writes off a call whose worker is silent, and queues its job again. `lost` keeps what was booked,
-- so that settle.lua can put it right if the worker was only frozen.
local function reclaim(call_key)
  local attempt = holder(call_key)
  if not attempt then return redis.call('ZREM', LEASES, call_key) end
  -- The call is known to have run until its lease was last renewed. The wait since then must not
  -- count, or every call that is lost in a crash would look like a long one.
  local renewed_at = redis.call('ZSCORE', LEASES, call_key) - request.lease_ms
  release(call_key, attempt)
  local lane = lanes[attempt.lane]
  if not is_whole(lane) then return end
  local cost = cost_after(lane, attempt, renewed_at - attempt.sent_at)
  book_unconfirmed(lane, cost, 1)
  redis.call('HSET', key('lost', lane.run), attempt.id, cost, attempt.id .. ':reserved', worst_cost(attempt))
  requeue(lane, call_key, attempt)
  retire_if_empty(lane)
end

if now >= (clock.reclaim_at or 0) then
  for _, call_key in ipairs(redis.call('ZRANGE', LEASES, '-inf', now, 'BYSCORE', 'LIMIT', 0, RECLAIMED_AT_ONCE)) do
    reclaim(call_key)
  end
end
save()
return gone
