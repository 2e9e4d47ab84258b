-- Learns a pool's request rate from refusals alone. Rates are calls a second.
--
-- The rate triples every 0.4 s until the first refusal. From then on, the calls accepted between
-- two refusals over the time passed is the true rate, whatever kind of limiter the provider has.
-- Between refusals the rate creeps up by `doubt`, which shrinks with each measurement and grows
-- with a long calm, so a limit that rises is found. The constants were fitted to `make bench`.

local FIRST_RATE, RAMP, LEAST_RATE, MOST_RATE = 5, 3, 0.05, 1e6
local OVERSHOOT = 4.6 -- By about this much the ramp has passed a limit of one second's depth.
-- Past this rate the ramp is gentler, since many calls leave while a refusal is on its way.
local HIGH_RATE, HIGH_RAMP, HIGH_OVERSHOOT = 150, 1, 2.8
local MARK_KEPT_MS, CALM_S, CALM_CALLS = 20000, 70, 30
local FIRST_REST_MS, LONGEST_REST_MS = 400, 4000
local DISORDER_S = 0.05 -- Refusals come back out of order, which blurs this much of the count.

local function quicken(limit)
  local step = limit.rate < HIGH_RATE and RAMP or HIGH_RAMP
  if limit.doubt then
    add(limit, 'calm_s', 1 / limit.rate)
    step = min(RAMP, limit.doubt + (limit.calm_s / CALM_S) ^ 2)
  end
  limit.rate = min(MOST_RATE, limit.rate + step)
end

-- Some providers refuse a share of calls at any rate. Slowing down for those would never end, so
-- when refusals keep coming although the rate was lowered, that share is forgiven.
local function notices_noise(limit, gap)
  if gap >= 80 or not limit.series then limit.series = { refusals = -1, accepted = limit.accepted } end
  local series = limit.series
  series.refusals = series.refusals + 1
  if series.refusals < 7 then return false end
  local share = series.refusals / (series.refusals + limit.accepted - series.accepted)
  local noisy = share < 0.4 and share > (series.refusals < 14 and 0.1 or 0.035)
  if noisy or series.refusals >= 14 then limit.series = nil end
  if noisy then limit.noise, limit.forgiven, limit.doubt, limit.mark = 2 * share, 10, nil, nil end
  return noisy
end

local function end_ramp(limit)
  local rate, high = limit.rate, max(0, limit.rate - HIGH_RATE)
  if not limit.at_ceiling then
    limit.rate = max((rate - high) / OVERSHOOT + high / HIGH_OVERSHOOT, min(rate, FIRST_RATE) / 2)
  end
  limit.doubt = 0.16 * min(1, rate / 100)
end

-- After a long run of accepted calls, the next guess is a hopeful one.
local function measure(limit, refusal, gap)
  local rate, span_ms = limit.rate, max(1, refusal.at - limit.mark.at)
  local measured = (refusal.accepted - limit.mark.accepted) * 1000 / span_ms
  measured = gap > CALM_CALLS and measured + 0.45 * (rate - measured) or 0.98 * measured
  limit.rate = max(LEAST_RATE, min(rate, measured))
  if span_ms > 1000 then limit.doubt = max(0.002 * (rate / 5) ^ 0.8, limit.doubt / 4) end
  limit.hurried = gap <= 3 and limit.hurried + 1 or 0
  if limit.hurried >= 3 or span_ms > MARK_KEPT_MS then limit.mark, limit.hurried = refusal, 0 end
  limit.mark.measured = true
end

-- Returns how long to rest, in milliseconds.
local function slow_down(limit, attempt)
  add(limit, 'refused', 1)
  if limit.forgiven >= 1 then
    limit.forgiven, limit.noise = limit.forgiven - 1, limit.noise * 0.997
    return 0
  end
  -- A call that left before the last lesson has nothing to add to it.
  if attempt.sent_at <= limit.learned_at then return 0 end
  local refusal = { at = attempt.sent_at, accepted = attempt.sent - limit.refused }
  local gap = refusal.accepted - limit.accepted -- Calls accepted since that lesson.
  limit.rate, limit.learned_at, limit.accepted = limit.rate or FIRST_RATE, now, refusal.accepted

  if limit.mark and gap <= limit.rate * DISORDER_S then
    -- Still shut. A window's end is a better place to measure from than its middle.
    if not limit.mark.measured then limit.mark = refusal end
    add(limit, 'shut', 1)
    return min(LONGEST_REST_MS, 1500 * 2 ^ limit.shut / limit.rate)
  end
  limit.shut, limit.calm_s = 0, 0
  if notices_noise(limit, gap) then return 0 end
  if limit.mark then
    measure(limit, refusal, gap)
    return 1000 / limit.rate
  end
  if not limit.doubt then end_ramp(limit) end
  limit.mark = refusal
  return FIRST_REST_MS
end
