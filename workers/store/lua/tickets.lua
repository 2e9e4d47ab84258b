-- Shared by admit.lua and batch_gather.lua. A ticket hands a job to a worker, and is {lane,
-- verdict, job, attempt id, attempt number}. The verdict is 'call', or says why no call is needed.

local AWAITED, LONGEST_DEFERRAL_MS = key('awaited'), 60000
local tickets = {}

-- Returns the first of a lane's jobs that are ready, and fetches their data in bulk.
local function ready_readings(lane, most)
  flush(QUEUE[lane.id])
  local readings = redis.call('ZRANGE', QUEUE[lane.id], '-inf', as_text[now], 'BYSCORE', 'LIMIT', '0', as_text[most])
  fetch(JOBS[lane.run], readings)
  fetch(ATTEMPTS[lane.run], readings)
  local call_keys = {}
  for _, reading in ipairs(readings) do
    local job = read_job(lane.run, reading)
    call_keys[#call_keys + 1] = job and job.key
  end
  fetch(HOLDERS, call_keys)
  return readings
end

-- Delays a job whose call another job is already making. If that call is in another run's batch,
-- that run may have no worker left. So `awaited` tells this lane's workers to collect that batch.
local function wait_for_holder(lane, reading, attempt, wait_ms)
  if attempt.batched then
    wait_ms = max(wait_ms, min(LONGEST_DEFERRAL_MS, math.floor((now - attempt.sent_at) / 10)))
  end
  if attempt.batched and attempt.lane ~= lane.id then
    lane.awaits_batch_until = now + 2 * wait_ms
    redis.call('ZREMRANGEBYSCORE', AWAITED, '-inf', now)
    redis.call('ZADD', AWAITED, now + 2 * LONGEST_DEFERRAL_MS, lane.id .. ' ' .. attempt.lane)
    redis.call('PEXPIRE', AWAITED, 2 * LONGEST_DEFERRAL_MS)
  end
  queue(lane, reading, now + wait_ms)
end

local function attempts_made(lane, job)
  return tonumber(get(ATTEMPTS[lane.run], job.reading)) or 0
end

-- Hands a worker a job that needs no call. The job stays queued, delayed by one lease's length, so
-- that it comes back if the worker dies.
local function hand_over(lane, job, text, verdict)
  queue(lane, job.reading, now + request.lease_ms)
  tickets[#tickets + 1] = { lane.id, verdict, text, '', attempts_made(lane, job) }
end

-- Returns true if the job needs a call. Otherwise it is cached, already in flight or out of
-- attempts, and is handed over or delayed here.
local function needs_a_call(lane, terms, job, text, defer_ms)
  local held = holder(job.key)
  if redis.call('EXISTS', key('reply', job.key)) == 1 then
    redis.call('INCR', key('cache-uses')) -- This keeps a running prune from deleting the reply.
    return hand_over(lane, job, text, 'cached')
  end
  if held then return wait_for_holder(lane, job.reading, held, defer_ms) end
  return job.caller or attempts_made(lane, job) < terms.max_attempts or hand_over(lane, job, text, 'exhausted')
end

-- Starts an attempt, which holds the call's cache key, slots and reserved money until `release`.
local function begin(attempt, lane, job, text)
  attempt.lane, attempt.reading, attempt.sent_at = lane.id, job.reading, now
  attempt.second_ask, attempt.waited = job.cap and true, job.caller and true
  attempt.number = attempts_made(lane, job) + 1
  set(ATTEMPTS[lane.run], job.reading, as_text[attempt.number])
  set_score(QUEUE[lane.id], job.reading, false)
  set(HOLDERS, job.key, cmsgpack.pack(attempt))
  hold(attempt, 1)
  tickets[#tickets + 1] = { lane.id, 'call', text, attempt.id, attempt.number }
end
