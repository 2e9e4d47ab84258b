-- Hands a worker the jobs that may start now.
-- Request: attempt_prefix, lease_ms, room (jobs in all), lanes (each lane's `Terms`).
-- Returns {tickets, holds}: {lane, verdict, job, attempt id, attempt number} for each job, and
-- {wait_ms, reason} for each lane.

local IDLE_MS, TURN_MS, DEFER_MS = 250, 10, 250
local tickets, holds = {}, {}

-- Returns the wait at the first gate that is shut, and keeps the lane in that gate's line only.
local function first_wait(lane, terms, ledger, cost)
  local wait_ms, reason
  local function pass(document, gate_wait_ms, gate_reason)
    if wait_ms then return leave_line(document, lane) end
    if gate_wait_ms then
      wait_ms, reason = gate_wait_ms, gate_reason
    elseif place_in_line(document, lane) > 1 then
      wait_ms, reason = TURN_MS, 'turn'
    else
      return leave_line(document, lane)
    end
    join_line(document, lane)
  end
  if cost > 0 then pass(ledger, budget_wait(ledger, lane, cost)) end
  for _, gate in ipairs(terms.gates) do pass(gate.limit, limit_wait(gate, terms)) end
  return wait_ms, reason
end

-- For a job that needs no call. It stays in the queue, out of reach for one lease's length.
local function hand_over(lane, job, text, verdict, attempts)
  queue(lane, job.reading, now + request.lease_ms)
  if verdict == 'cached' then redis.call('INCR', key('cache-uses')) end -- It stops a prune's sweep.
  tickets[#tickets + 1] = { lane.id, verdict, text, '', attempts }
end

local function start_call(lane, terms, job, text, cost, was_cut)
  local pool = terms.gates[1].limit
  local attempt = {
    id = request.attempt_prefix .. #tickets, lane = lane.id, reading = job.reading,
    number = redis.call('HINCRBY', key('attempts', lane.run), job.reading, 1),
    reserved = cost, sent_at = now, probe = lane.probes and true, scopes = {},
    tokens = expected_tokens(pool, terms, job), output = pool.output_tokens or 0,
    input = job.input_tokens, cap = terms.cap_tokens, counts = terms.counts, was_cut = was_cut,
  }
  for index, gate in ipairs(terms.gates) do
    take_permit(gate, attempt)
    attempt.scopes[index] = gate.scope
  end
  redis.call('ZREM', key('queue', lane.id), job.reading)
  lease(job.key, attempt, request.lease_ms)
  lane.pool = attempt.scopes[1]
  note_start(lane, terms)
  tickets[#tickets + 1] = { lane.id, 'call', text, attempt.id, attempt.number }
end

-- Deals with one job, or returns why the lane must wait.
local function admit_job(lane, terms, reading)
  local job, text = read_job(lane.run, reading)
  if not job then return IDLE_MS, 'unreadable' end
  local ledger = load('ledger', lane.run)
  local attempts = tonumber(redis.call('HGET', key('attempts', lane.run), reading)) or 0
  if redis.call('EXISTS', key('reply', job.key)) == 1 then
    return hand_over(lane, job, text, 'cached', attempts)
  elseif redis.call('HEXISTS', HOLDERS, job.key) == 1 then
    wait_for_holder(lane, reading, holder(job.key), DEFER_MS)
    return
  elseif attempts >= terms.max_attempts then
    return hand_over(lane, job, text, 'exhausted', attempts)
  end

  local was_cut = cut_before_ms(lane, job.key) and true
  if was_cut then
    local allowed = cut_retries_allowed(lane.cuts)
    if allowed <= 0 then return hand_over(lane, job, text, 'always_cut', attempts) end
    if (lane.cut_retries or 0) >= allowed then return queue(lane, reading, now + DEFER_MS) end
  end

  local cost = worst_case(lane, terms, job)
  if never_fits(ledger, cost) then
    pause_for_budget(lane, cost)
    return IDLE_MS, 'paused'
  end
  for _, gate in ipairs(terms.gates) do
    if is_oversized(lane, gate, terms, job) then
      return hand_over(lane, job, text, 'oversized', attempts)
    elseif daily_quota_spent(gate, terms) then
      pause(lane, 'daily_quota', 'the limit of ' .. gate.rpd .. ' calls a day (rpd) is reached', gate.limit.day_ends_at)
      return IDLE_MS, 'paused'
    end
  end
  local wait_ms, reason = health_wait(lane)
  if not wait_ms then wait_ms, reason = first_wait(lane, terms, ledger, cost) end
  if wait_ms then return wait_ms, reason end
  start_call(lane, terms, job, text, cost, was_cut)
end

local function admit_lane(lane, terms, room)
  if lane.pause and (lane.pause.until_ms or math.huge) <= now then
    end_pause(lane)
  end
  if not lane.active then
    unlist(lane.id) -- Redis may have lost the lane itself.
    return IDLE_MS, 'idle'
  end
  if not is_whole(lane) then return IDLE_MS, 'unreadable' end
  if lane.pause or load('ledger', lane.run).cancelled then return IDLE_MS, 'paused' end
  if terms.batched and not lane.unbatched then return IDLE_MS, lane.batch_hold or 'batch' end
  for _, gate in ipairs(terms.gates) do gate.limit = load('limit', gate.scope) end
  for _ = 1, room do
    local head = redis.call('ZRANGE', key('queue', lane.id), 0, 0, 'WITHSCORES')
    if not head[1] then return IDLE_MS, 'idle' end
    if tonumber(head[2]) > now then return head[2] - now, 'backoff' end
    local wait_ms, reason = admit_job(lane, terms, head[1])
    if wait_ms then return wait_ms, reason end
  end
  return 0, 'worker'
end

for index, terms in ipairs(request.lanes) do
  local lane = load('lane', terms.lane)
  local share = math.ceil((request.room - #tickets) / (#request.lanes - index + 1))
  local wait_ms, reason = admit_lane(lane, terms, share)
  if lane.run and reason ~= 'turn' then lane.hold = reason end
  holds[index] = { math.ceil(math.min(wait_ms, IDLE_MS)), reason }
end
save()
return { tickets, holds }
