-- Hands a worker the jobs that may start now.
-- Request: attempt_prefix, lease_ms, room (jobs in all), lanes (each lane's `Terms`).
-- Returns {tickets, holds}, with {wait_ms, reason} for each lane.

local TURN_MS, DEFER_MS = 10, 250
-- No lane waits longer than this, since other workers and commands may change what holds it back.
-- It ends at a tick, so that all waiting lanes are asked in one round trip.
local IDLE_MS = 2 * ROOM_MS - now % ROOM_MS
local holds = {}
-- The lane whose turn it is keeps starting calls until it must wait. With one call a turn, lanes
-- that share a pool could start only one call for each round trip to Redis.
local has_turn

-- Returns how long the lane must wait and why, or nothing. The lane keeps its place in line at the
-- gate that stops it and at those before it. Otherwise it could lose its turn at an earlier gate
-- each time that it waited at a later one.
local function first_wait(lane, terms, job, ledger, cost, margin)
  local wait_ms, reason = budget_wait(ledger, lane, terms, cost, margin)
  local reached = 0
  for index, gate in ipairs(terms.gates) do
    if wait_ms then break end
    wait_ms, reason = limit_wait(gate, terms, lane, job)
    if not wait_ms and has_turn ~= lane and place_in_line(gate.limit, lane) > 1 then
      wait_ms, reason = TURN_MS, 'turn'
    end
    if wait_ms then reached = index end
  end
  for index, gate in ipairs(terms.gates) do
    if index <= reached then join_line(gate.limit, lane) else leave_line(gate.limit, lane) end
  end
  return wait_ms, reason
end

local function start_call(lane, terms, job, text, cost, margin, was_cut)
  local pool = terms.gates[1].limit
  local attempt = {
    id = request.attempt_prefix .. as_text[#tickets], reserved = cost + margin, margin = margin > 0 and margin or nil,
    probe = lane.probes and true, scopes = {},
    tokens = expected_tokens(pool, terms, job), output = pool.output_tokens or 0,
    input = job.input_tokens, cap = output_cap(terms, job), counts = terms.counts, was_cut = was_cut,
  }
  for index, gate in ipairs(terms.gates) do
    take_permit(gate, attempt)
    attempt.scopes[index] = gate.scope
  end
  begin(attempt, lane, job, text)
  if pool.streams then table.insert(tickets[#tickets], 1) end
  set_score(LEASES, job.key, now + request.lease_ms)
  lane.pool, has_turn = attempt.scopes[1], lane
  note_start(lane, terms)
end

-- Deals with one job, or returns why the lane must wait.
local function admit_job(lane, terms, reading)
  local job, text = read_job(lane.run, reading)
  if not job then return IDLE_MS, 'unreadable' end
  local ledger = ledgers[lane.run]
  if not needs_a_call(lane, terms, job, text, DEFER_MS) then return end

  local was_cut = cut_before_ms(lane, job.key) and true
  if was_cut then
    local allowed = cut_retries_allowed(lane.cuts)
    if allowed <= 0 and job.caller then -- Its caller must not see a fault, so the run stops.
      pause(lane, 'cut', lane.cuts.message)
      return IDLE_MS, 'paused'
    end
    if allowed <= 0 then return hand_over(lane, job, text, 'always_cut') end
    if (lane.cut_retries or 0) >= allowed then return queue(lane, reading, now + DEFER_MS) end
  end

  local cost, margin = worst_case(lane, terms, job)
  if never_fits(ledger, cost) then
    pause_for_budget(lane, cost)
    return IDLE_MS, 'paused'
  end
  for _, gate in ipairs(terms.gates) do
    if is_oversized(lane, gate, terms, job) then
      return hand_over(lane, job, text, 'oversized')
    elseif daily_quota_spent(gate, terms) then
      pause(lane, 'daily_quota', 'the limit of ' .. gate.rpd .. ' calls a day (rpd) is reached', gate.limit.day_ends_at)
      return IDLE_MS, 'paused'
    end
  end
  local wait_ms, reason = health_wait(lane)
  if not wait_ms then wait_ms, reason = first_wait(lane, terms, job, ledger, cost, margin) end
  if wait_ms then return wait_ms, reason end
  if margin > 0 and not has_room_for_margin(ledger, cost, margin) then margin = 0 end
  start_call(lane, terms, job, text, cost, margin, was_cut)
end

-- A lane that had to wait last time will probably wait again, so only two of its jobs are read at
-- first.
local function admit_jobs(lane, terms, room)
  local page = lane.hold == 'worker' and room or 2
  while room > 0 do
    local readings = ready_readings(lane, min(page, room))
    if not readings[1] then
      local ready_at = redis.call('ZRANGE', QUEUE[lane.id], 0, 0, 'WITHSCORES')[2]
      return ready_at and ready_at - now or IDLE_MS, ready_at and 'backoff' or 'idle'
    end
    for _, reading in ipairs(readings) do
      local wait_ms, reason = admit_job(lane, terms, reading)
      if wait_ms then return wait_ms, reason end
    end
    room, page = room - #readings, 3 * page
  end
  return 0, 'worker'
end

local function admit_lane(lane, terms, room)
  if lane.pause and (lane.pause.until_ms or math.huge) <= now then end_pause(lane) end
  if not lane.active then
    unlist(lane.id) -- This also clears a lane whose own record Redis has lost.
    return IDLE_MS, 'idle'
  end
  if not is_whole(lane) then return IDLE_MS, 'unreadable' end
  if lane.pause or ledgers[lane.run].cancelled then return IDLE_MS, 'paused' end
  if terms.batched and not lane.unbatched then return IDLE_MS, lane.batch_hold or 'batch' end
  for _, gate in ipairs(terms.gates) do gate.limit = limits[gate.scope] end
  return admit_jobs(lane, terms, room)
end

for index, terms in ipairs(request.lanes) do
  local lane = lanes[terms.lane]
  local share = math.ceil((request.room - #tickets) / (#request.lanes - index + 1))
  local wait_ms, reason = admit_lane(lane, terms, share)
  if lane.run and reason ~= 'turn' then lane.hold = reason end
  holds[index] = { math.ceil(min(wait_ms, IDLE_MS)), reason }
end
save()
return { tickets, holds }
