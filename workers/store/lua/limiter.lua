-- The rate limiter that all workers share. admit.lua calls `limit_wait` and `take_permit`, and
-- settle.lua calls `learn`. A call must pass one gate for its pool, and perhaps one for its
-- provider. A gate holds the limits that the user set (a `StatedLimit`) and, as `limit`, the state
-- that limit.lua declares. Calls are spaced evenly, since providers often enforce a minute's limit
-- second by second, unless their headers show room to spare.

-- A worker that asks late may send the calls that it missed in the last SLACK_MS. With room to
-- spare it may go back ROOM_MS, and also sends the calls of the next ROOM_MS together.
local SLACK_MS, ROOM_MS = 50, 200
local GATHER_MS = 20 -- The shortest wait, so that a fast pool starts several calls in one round trip.
local POLL_MS, MINUTE_MS = 50, 60000
local UNTOLD_MS = 600000 -- A token limit that no header has stated for this long is forgotten.
-- The share of a known limit that is used. It is below 1 because network delays bunch calls up.
local MARGIN, ROOMY_MARGIN = 0.99, 0.999
local UNHURRIED_MS, IDLE_POOL_MS, FORGOTTEN_MS = 1000, 30000, 86400000
-- Providers round Retry-After up to a whole second. Closing the pool for that long would waste most
-- of a one-second window, so a wait this short delays only the job that was refused.
local ROUNDED_WAIT_MS, LONGEST_WAIT_MS = 1000, 600000

local function smaller(a, b)
  return a and b and min(a, b) or a or b
end

local function exceeds(tpm, pool, counts, cap, input)
  return tpm and tokens_counted(pool, counts, cap, input, 0) > tpm
end

-- Whether this call needs more tokens than a whole minute's limit, and so can never be served. A
-- limit from headers may be out of date, so it counts only after the provider has refused such a
-- call.
local function is_oversized(lane, gate, terms, job)
  local proven_tpm = lane.refused_over_tpm == gate.limit.told_tpm and lane.refused_over_tpm or nil
  local cap = output_cap(terms, job)
  return exceeds(smaller(gate.tpm, proven_tpm), terms.gates[1].limit, terms.counts, cap, job.input_tokens)
end

local function is_roomy(limit)
  return (limit.roomy_at or math.huge) <= now
end

-- When the next call would start, if calls were spaced evenly.
local function due_at(limit)
  return max(limit.next_request_at, limit.next_token_at, limit.next_output_at)
end

-- The earliest time for a call in a pool with room to spare. Such calls start at ticks that all
-- lanes and workers share, so that one round trip to Redis serves many. A lane's last calls use up
-- most of the room, which would otherwise go to waste.
local function early_start_at(limit, lane, tokens)
  local SHARE_OF_ROOM, EARLY_WAKE_MS = 0.8, 20
  local call_ms = MINUTE_MS * max(limit.rpm and 1 / limit.rpm or 0, limit.tpm and tokens / limit.tpm or 0)
  if call_ms > ROOM_MS then return due_at(limit) end -- So large a call may need all of the room.
  local calls_left = lane.readings - lane.answered - (lane.failed or 0) - lane.in_flight
  if lane.readings > 0 and calls_left * call_ms <= limit.room_ms then
    return due_at(limit) - SHARE_OF_ROOM * limit.room_ms
  end
  local tick_at = math.floor(due_at(limit) / ROOM_MS) * ROOM_MS
  return tick_at <= now + EARLY_WAKE_MS and now or tick_at
end

-- Returns how long a job must wait at this gate, and why; or nothing.
local function limit_wait(gate, terms, lane, job)
  local limit = gate.limit
  if limit.closed_until > now then return limit.closed_until - now, 'retry_after' end
  if limit.in_flight + 1 > slots(gate, terms) then
    -- A worker asks again when one of its own calls ends. Only other lanes' calls need watching.
    return limit.in_flight > lane.in_flight and POLL_MS or MINUTE_MS, 'slots'
  end
  -- A limit from headers may have risen, and only a call can tell, so it delays one by a minute at
  -- most.
  if not gate.tpm then limit.next_token_at = min(limit.next_token_at, now + MINUTE_MS) end
  local start_at = due_at(limit)
  if start_at <= now then return end
  local reason = start_at > limit.next_request_at and 'tokens' or 'requests'
  if is_roomy(limit) and not (gate.rpm or gate.tpm) then
    start_at = early_start_at(limit, lane, expected_tokens(limit, terms, job))
  end
  if start_at > now then return max(start_at - now, GATHER_MS), reason end
end

local function daily_quota_spent(gate, terms)
  local limit = gate.limit
  if not gate.rpd then return false end
  if limit.day_ends_at <= now then limit.day_ends_at, limit.today = terms.day_ends_at, 0 end
  return limit.today >= gate.rpd
end

-- Returns the share of a known limit to use, and by how much a late worker may catch up.
local function leeway(limit)
  if is_roomy(limit) then return ROOMY_MARGIN, ROOM_MS end
  return MARGIN, SLACK_MS
end

local function spend(limit, clock, amount, per_minute)
  if not per_minute then return end
  local _, slack_ms = leeway(limit)
  limit[clock] = max(limit[clock], now - slack_ms) + amount * MINUTE_MS / per_minute
end

local function forget_after_idling(limit, idle_ms)
  if idle_ms > UNHURRIED_MS then limit.refused_at = nil end -- Idle time would be measured as a lower limit.
  if idle_ms < IDLE_POOL_MS or limit.in_flight > 0 then return end
  forget_latency(limit)
  limit.noise, limit.forgiven, limit.roomy_at = nil, nil, nil
  if not limit.level then limit.rate = nil end -- With no refusal so far, the rate was only a guess.
  if idle_ms > FORGOTTEN_MS then limit.told_rpm, limit.told_tpm, limit.told_otpm = nil, nil, nil end
end

-- Returns the rate, and how many calls this one counts as.
local function pace_requests(gate, attempt, margin)
  local limit = gate.limit
  local known_rpm = smaller(gate.rpm, limit.told_rpm)
  local ceiling = known_rpm and known_rpm * margin / 60
  if not gate.learns then return ceiling, 1 end
  local late_ms = now - max(limit.next_request_at, limit.closed_until)
  forget_after_idling(limit, late_ms)
  if known_rpm ~= limit.known_rpm then
    limit.known_rpm = known_rpm
    start_ramp(limit, ceiling or limit.rate)
  end
  if gate.eager and not ceiling and limit.refused == 0 then return nil, 1 end
  local weight = weigh(limit, max(1, attempt.input))
  if ceiling or limit.tpm then weight = 1 end
  local rate = smaller(limit.rate or ceiling or FIRST_RATE, ceiling)
  limit.rate, limit.at_ceiling = rate, rate == ceiling or limit.next_token_at > limit.next_request_at or nil
  -- The rate rises only while calls are waiting for it. At a known limit it also rises, in order to
  -- follow that limit when `margin` grows.
  if rate == ceiling or (late_ms < SLACK_MS and not limit.at_ceiling) then quicken(limit, weight) end
  if limit.noise then limit.forgiven = min(10, limit.forgiven + limit.noise) end
  return rate, weight
end

local function take_permit(gate, attempt)
  -- Headers say nothing of spare room under a limit that the user set.
  if gate.rpm or gate.tpm then gate.limit.roomy_at = nil end
  local limit, margin = gate.limit, leeway(gate.limit)
  if is_roomy(limit) then attempt.early_ms = max(0, due_at(limit) - now) end
  local rate, weight = pace_requests(gate, attempt, margin)
  local tpm = smaller(gate.tpm, limit.told_tpm)
  limit.sent = limit.sent + weight
  if gate.rpd then add(limit, 'today', 1) end
  limit.rpm, limit.tpm = rate and rate * 60, tpm
  spend(limit, 'next_request_at', weight, limit.rpm)
  if exceeds(limit.told_tpm, limit, attempt.counts, attempt.cap, attempt.input) then attempt.tokens = 0 end
  spend(limit, 'next_token_at', attempt.tokens, tpm and tpm * margin)
  spend(limit, 'next_output_at', attempt.output, limit.told_otpm and limit.told_otpm * margin)
  if not gate.learns then return end
  attempt.sent, attempt.tokens_paced, attempt.weight = limit.sent, tpm and true, weight ~= 1 and weight or nil
end

-- Decides from the `remaining` headers whether the pool may send less evenly. That is safe under a
-- token bucket, which stays nearly full. A fixed window runs low before it resets, perhaps only
-- once a minute, so one low reading rules it out for two minutes.
local function note_room(limit, attempt, gauges)
  local room_ms = 1000 -- Headers may show a whole minute's room, although the limit is enforced by the second.
  for _, gauge in pairs(gauges) do
    room_ms = min(room_ms, (gauge.remaining or 0) * MINUTE_MS / gauge.limit + (attempt.early_ms or 0))
  end
  limit.room_ms = room_ms
  limit.roomy_at = room_ms < 2 * ROOM_MS and now + 2 * MINUTE_MS or limit.roomy_at or now + 1500
end

-- When headers first state a limit, the calls that were already sent are counted against it.
local function charge_first_calls(limit, attempt, clock, each, gauge)
  if not gauge then return end
  local used_ms = (limit.in_flight + 1) * each * MINUTE_MS / (MARGIN * gauge.limit)
  limit[clock] = max(limit[clock], attempt.sent_at + min(used_ms, 1000))
end

local function learn_from_gauges(limit, attempt, gauges)
  local told = {
    told_rpm = gauges.requests,
    told_tpm = gauges.input_tokens or gauges.tokens,
    told_otpm = gauges.output_tokens,
  }
  if not limit.told_rpm then charge_first_calls(limit, attempt, 'next_request_at', 1, told.told_rpm) end
  if not limit.told_tpm then charge_first_calls(limit, attempt, 'next_token_at', attempt.tokens, told.told_tpm) end
  if told.told_tpm then
    if told.told_tpm.limit > (limit.told_tpm or math.huge) and limit.tpm == limit.told_tpm then
      limit.tpm, limit.next_token_at = nil, nil -- The limit has risen, so the wait under the old one is dropped.
    end
    limit.tpm_told_at = now
  end
  for name, gauge in pairs(told) do
    -- Setting `learned_at` ignores the refusals of calls that were sent before this limit was
    -- known.
    if limit[name] ~= gauge.limit then limit[name], limit.learned_at = gauge.limit, now end
  end
end

-- Corrects the token limits by the difference between a call's estimated and actual tokens.
local function correct_tokens(pool, attempt, result)
  local output = result.output_tokens or 0
  local tokens = tokens_counted(pool, attempt.counts, attempt.cap, result.input_tokens, output)
  for _, scope in ipairs(attempt.scopes) do
    local limit = limits[scope]
    spend(limit, 'next_token_at', tokens - attempt.tokens, limit.tpm)
  end
  spend(pool, 'next_output_at', output - attempt.output, pool.told_otpm)
end

local function learn_from_refusal(pool, attempt, retry_after_ms)
  -- Calls that were sent with no pacing tell nothing about the limit, so their refusals are
  -- ignored.
  if not pool.rate then pool.learned_at = now end
  pool.roomy_at = pool.roomy_at and now + 2 * MINUTE_MS
  local rest_ms = slow_down(pool, attempt)
  if rest_ms > 0 then pool.next_request_at = max(pool.next_request_at, now + rest_ms) end
  -- A very long wait pauses the lane instead, which `resume` can lift.
  if (retry_after_ms or 0) > ROUNDED_WAIT_MS and retry_after_ms <= LONGEST_WAIT_MS then
    pool.closed_until = max(pool.closed_until, now + retry_after_ms)
  end
end

local function learn(attempt, result)
  local pool = limits[attempt.scopes[1]]
  if result.gauges then
    learn_from_gauges(pool, attempt, result.gauges)
    note_room(pool, attempt, result.gauges)
  end
  if result.streams_next then pool.streams = true end
  learn_what_counts(pool, attempt, result)
  if result.kind == 'reply' and now - pool.tpm_told_at > UNTOLD_MS then pool.told_tpm = nil end
  local refused = result.kind == 'rate_limited' or result.cause == 'too_long'
  if refused and exceeds(pool.told_tpm, pool, attempt.counts, attempt.cap, attempt.input) then
    lanes[attempt.lane].refused_over_tpm = pool.told_tpm
  end
  if result.kind == 'rate_limited' then learn_from_refusal(pool, attempt, result.retry_after_ms) end
  if result.kind == 'reply' then learn_from_reply(pool, result.latency_ms) end
  if result.input_tokens then correct_tokens(pool, attempt, result) end
end
