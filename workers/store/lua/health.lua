-- Pauses a lane whose calls keep failing, before every job has used up its attempts.

local STREAK = 20 -- After this many first attempts fail in a row, the lane only probes. Retries do not count.
local PROBES = 5
-- A program may wait for one call at a time, so there retries count too: the lane probes once a
-- call has failed this often, and as many calls in a row have.
local WAITED_STREAK = 5
local REFUSED_TOO_LONG_MS = 600000
-- A longer gap between refusals means that no worker was running, so it is not counted as time
-- spent being refused.
local RETRIED_WITHIN_MS = 120000
local TRIAL_CALLS, TRIAL_MS = 4, 1000 -- A lane starts with few calls, so that a bad API key fails only those.

local function clear_troubles(lane)
  lane.streak, lane.probes, lane.probe_at = nil, nil, nil
  lane.refused_since, lane.retried_by = nil, nil
end

local function end_pause(lane)
  lane.quota_doubted = lane.pause and lane.pause.cause == 'daily_quota' and lane.pause.brief
  clear_troubles(lane)
  if lane.pause and lane.pause.cause == 'cut' then lane.probes = 0 end
  lane.pause, lane.trial_ends_at = nil, nil
end

local function health_wait(lane)
  if (lane.probe_at or 0) > now then return lane.probe_at - now, 'outage' end
  if (lane.trial_ends_at or 0) > now and lane.in_flight >= TRIAL_CALLS then
    return lane.trial_ends_at - now, 'slots'
  end
end

local function note_start(lane, terms)
  lane.trial_ends_at, lane.day_ends_at = lane.trial_ends_at or now + TRIAL_MS, terms.day_ends_at
  if lane.probes then lane.probe_at = now + terms.timeout_ms end
end

-- A provider that reports a spent daily quota may ask for a wait of only a minute or two. The lane
-- tries that once. If it is refused again, it waits for the end of the provider's day.
local function note_block(lane, result)
  local brief = result.cause == 'daily_quota' and (result.until_ms or now) - now < 120000
  local until_ms = brief and lane.quota_doubted and lane.day_ends_at or result.until_ms
  pause(lane, result.cause, result.message, until_ms)
  lane.pause.brief = brief and until_ms == result.until_ms or nil
end

local function note_refusal(lane, result)
  local idle_ms = max(0, now - (lane.retried_by or now))
  lane.refused_since = (lane.refused_since or now) + idle_ms
  lane.retried_by = now + (result.retry_after_ms or 0) + RETRIED_WITHIN_MS
  if (result.retry_after_ms or 0) > REFUSED_TOO_LONG_MS then
    pause(lane, 'rate_limit', result.message, now + result.retry_after_ms)
  elseif now - lane.refused_since > REFUSED_TOO_LONG_MS then
    pause(lane, 'rate_limit', result.message)
  end
end

-- After a streak the lane sends one probe at a time, at doubling intervals.
local function note_transient(lane, attempt, result)
  if result.streams_next then return end -- The retry will be streamed, which should keep it from being cut.
  if result.cut_ms then note_cut(lane, result) end
  local always_cut = result.cut_ms and cut_every_time(lane)
  -- Long calls that left together are cut together, which is no outage if others were answered.
  local overtaken = result.cut_ms and (lane.replied_at or 0) > attempt.sent_at
  if (result.retry_after_ms or 0) > REFUSED_TOO_LONG_MS then
    pause(lane, 'outage', result.message, now + result.retry_after_ms)
  elseif always_cut and not lane.replied_at then
    pause(lane, 'cut', result.message)
  elseif attempt.probe and lane.probes then
    lane.probes = lane.probes + 1
    lane.probe_at = now + 1000 * 2 ^ lane.probes
    if lane.probes >= PROBES then pause(lane, always_cut and 'cut' or 'outage', result.message) end
  elseif (attempt.number == 1 or attempt.waited) and not overtaken then
    add(lane, 'streak', 1)
    local is_long = lane.streak >= STREAK or min(lane.streak, attempt.number) >= WAITED_STREAK
    if is_long and not lane.probes then lane.probes, lane.probe_at = 0, now + 1000 end
  end
end

local function note_invalid(lane, result)
  add(lane, 'streak', 1)
  if lane.streak >= STREAK and lane.answered == 0 and not lane.largest_input then
    pause(lane, 'bad_request', result.message)
  end
end

local function note_health(lane, attempt, result)
  if attempt.probe and lane.probes then lane.probe_at = now end
  if result.kind == 'reply' then
    lane.trial_ends_at, lane.quota_doubted, lane.replied_at = 0, nil, now
    note_uncut(lane, result.key)
    clear_troubles(lane)
  elseif result.kind == 'rate_limited' then note_refusal(lane, result)
  elseif result.kind == 'transient' then note_transient(lane, attempt, result)
  -- If the provider rejects a second ask's higher output cap, that says nothing about the other
  -- calls. A waited call's caller is given the error, and decides for itself.
  elseif result.kind == 'invalid' and not (result.stored or attempt.waited) then note_invalid(lane, result)
  elseif result.kind == 'blocked' then note_block(lane, result)
  end
end
