-- Learns a pool's rate from refusals alone. Rates are calls a second.
--
-- The rate climbs steeply until the first refusal. From then on, the calls accepted between
-- refusals over the time passed is the true rate, whatever kind of limiter the provider has. The
-- pool keeps to that `level`, and when no refusal has come for `patience_s` it climbs again, so a
-- limit that rises is found. The constants were fitted to the races of tests/bench/limiters.py.

local FIRST_RATE, LEAST_RATE, MOST_RATE = 14, 0.05, 1e6
local RAMP_STEP, OVERSHOOT = 1.9, 2.1 -- The ramp passes a limit of one second's depth by about that.
local DISORDER_S = 0.063 -- Refusals come back out of order, which blurs this much of the count.
local FIRST_REST_MS, LONGEST_REST_MS = 450, 5000
local PATIENCE_S, PATIENCE_CALLS = 4.2, 64 -- The longer of them. Each climb costs a refusal.
local LONG_SHUT_MS, LONGEST_WINDOW_MS = 1500, 62000

local function start_ramp(limit, rate)
  limit.rate, limit.level, limit.refused_at, limit.window_s = rate, nil, nil, nil
  limit.accepted = limit.sent - limit.refused
end

local function quicken(limit, weight)
  local rate = limit.rate + RAMP_STEP -- For each call, so it grows sevenfold a second.
  if limit.level then
    limit.calm_s = limit.calm_s + weight / limit.rate
    local overdue = limit.calm_s / limit.patience_s
    local creep, climb = 0.032 * overdue, 0.042 * overdue ^ 7.5
    rate = min(limit.rate + 7 * RAMP_STEP, limit.level * (1 + creep + climb))
  end
  limit.rate = min(MOST_RATE, rate)
end

-- A refusal does not say whether the limit is on requests or on tokens. If it is the large calls
-- that are refused, each counts by its size. Calls far smaller than any before may have far more room.
local function weigh(limit, size)
  if limit.level and size < (limit.least_size or 0) / 3 then
    start_ramp(limit, max(limit.rate, FIRST_RATE))
    limit.size, limit.large_refused = size, nil
  end
  limit.size = limit.size + (size - limit.size) * (limit.least_size and max(0.01, 1 / (limit.sent + 1)) or 1)
  limit.least_size = min(limit.least_size or size, size)
  if limit.large_refused <= 0.25 then return 1 end
  return min(size / limit.size, 60 * (limit.rate or FIRST_RATE)) -- No call takes over a minute's worth.
end

-- Some providers refuse a share of calls at any rate. Slowing down for those would never end, so
-- when one series of refusals follows another, although less got through, that share is forgiven.
local function notices_noise(limit, lesson)
  local series, anew = limit.refusals, { count = 0, at = lesson.at, accepted = limit.accepted }
  if not series or lesson.gap >= 77 then
    limit.refusals = anew
    return false
  end
  series.count = series.count + 1
  if series.count < 5 then return false end
  local accepted = max(0, limit.accepted - series.accepted)
  local share, per_ms = series.count / (series.count + accepted), accepted / (lesson.at - series.at)
  limit.refusals = anew
  if share < 0.035 or share > 0.4 then return false end
  anew.best_per_ms = max(series.best_per_ms or 0, per_ms)
  if per_ms >= 0.94 * (series.best_per_ms or 0) then return false end
  limit.noise, limit.forgiven = 2 * share, 10
  start_ramp(limit, limit.rate)
  return true
end

-- A lesson is a refusal: {at, gap (calls accepted since the last), after_s, shut (next to none were)}.
-- These three each set `level` from a lesson, and return how long to rest. This is for the first
-- refusal of a ramp or since the pool was idle. Its guess counts as a second or two's measure.
local function guess(limit, lesson)
  limit.level = limit.level or max(LEAST_RATE, limit.rate / (limit.at_ceiling and 1 or OVERSHOOT))
  limit.measured, limit.refusals = limit.level, nil
  limit.measured_s = min(3, max(0.3, lesson.gap / limit.level))
  limit.trusted_s = limit.measured_s
  return limit.at_ceiling and 1000 / limit.level or FIRST_REST_MS
end

-- `measured` is a mean over `measured_s`. Less of its past is kept when refusals come close
-- together, or when the rate had climbed far: either may mean that the limit has moved.
local function measure(limit, lesson)
  local past_s = limit.measured_s
  if not lesson.shut then
    local came_soon = lesson.gap <= 0.7 * PATIENCE_CALLS
    past_s = min(limit.trusted_s, max(PATIENCE_S, limit.patience_s)) * (came_soon and 0.5 or 1)
  end
  local measured = (limit.measured * past_s + lesson.gap) / (past_s + lesson.after_s)
  limit.measured, limit.measured_s = measured, past_s + lesson.after_s
  limit.trusted_s = lesson.shut and limit.trusted_s + lesson.after_s
    or limit.measured_s * min(1, limit.level / limit.rate) ^ 0.65
  -- A little over it keeps the limit full, but a slow pool has too few calls to spare for that.
  local aim = max(0.964 * measured, 1.02 * measured - 0.3)
  -- Time under the limit lowers the measure, so a long calm earns some hope.
  local hope = 0.33 * max(0, limit.rate - measured) * min(1, limit.calm_s / limit.patience_s)
  limit.level = max(LEAST_RATE, min(limit.rate, aim + hope))
  return 360 / limit.level + 660 * (1 - limit.level / limit.rate)
end

-- Nothing is being accepted: a window is used up, or the provider is away. A long closure counts
-- against the rate only if it comes again. Otherwise the pool has a second's patience once it opens.
local function wait_out(limit, lesson)
  local shut_ms = lesson.at - limit.open_at
  local rest_ms = min(LONGEST_REST_MS, max(0.85 * shut_ms, 390 / limit.level))
  if shut_ms > LONG_SHUT_MS then
    limit.long_shut_at = lesson.at
    if not limit.shuts_often or shut_ms > LONGEST_WINDOW_MS then return rest_ms, 1 end
  end
  measure(limit, lesson)
  limit.window_s = max(limit.window_s, shut_ms / 1000 - 2 / limit.level)
  return rest_ms
end

local function note_opening(limit, lesson, size)
  limit.open_at, limit.shuts_often = lesson.at, lesson.at - limit.long_shut_at < 4 * LONGEST_WINDOW_MS
  limit.window_s, limit.noise = 0.9 * limit.window_s, limit.noise and 0.95 * limit.noise
  limit.large_refused = average(limit.large_refused, min(1, size / limit.size - 1))
end

-- Returns how long to rest, in milliseconds.
local function slow_down(limit, attempt)
  add(limit, 'refused', attempt.weight or 1)
  if limit.forgiven >= 1 then
    limit.forgiven, limit.noise = limit.forgiven - 1, limit.noise * 0.997
    return 0
  end
  -- A call that left before the last lesson has nothing to add to it.
  if attempt.sent_at <= limit.learned_at then return 0 end
  local accepted, size, since = attempt.sent - limit.refused, max(1, attempt.input), limit.refused_at
  local lesson = { at = attempt.sent_at, gap = max(0, accepted - limit.accepted) }
  limit.rate, limit.learned_at = limit.rate or FIRST_RATE, now
  limit.refused_at, limit.accepted = lesson.at, accepted
  if limit.level and limit.size > 2 * limit.size_measured then -- The rate was for far smaller calls.
    start_ramp(limit, FIRST_RATE)
    limit.size, limit.least_size, limit.large_refused = size, size, nil
    return FIRST_REST_MS
  end
  limit.size_measured = limit.size

  lesson.after_s, lesson.shut = since and (lesson.at - since) / 1000, since and lesson.gap <= limit.rate * DISORDER_S
  if not lesson.shut then note_opening(limit, lesson, size) end
  if since and not lesson.shut and notices_noise(limit, lesson) then return 0 end
  local set_level = not since and guess or lesson.shut and wait_out or measure
  local rest_ms, patience_s = set_level(limit, lesson)
  limit.rate, limit.calm_s = limit.level, 0
  limit.patience_s = patience_s or max(PATIENCE_S, PATIENCE_CALLS / limit.level, 2.5 * limit.window_s)
  return rest_ms
end
