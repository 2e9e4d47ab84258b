-- All that the limiter knows of a provider, or of a pool of its models: `limit:SCOPE`. A provider's
-- only keeps to what the user stated; a pool's also learns. Each field stands with the value that
-- it starts at, and `make lint` refuses any other. A name that ends in `_at` or `_until` is a time.

local UNKNOWN = nil
local LIMIT = {
  -- Permits (limiter.lua). Each `next_` time moves on by what a call takes, which spaces calls.
  next_request_at = 0, next_token_at = 0, next_output_at = 0,
  rpm = UNKNOWN, tpm = UNKNOWN, -- The pace in force, a minute. Status shows it.
  closed_until = 0, -- From a Retry-After, which all workers wait out.
  today = 0, day_ends_at = 0, -- Calls against a stated `rpd`.
  line = UNKNOWN, -- The lanes that wait here, in turn (line.lua).

  streams = false, -- Its silent calls were cut, so those with no `stream` setting are streamed.

  -- The provider's own word, a minute: requests, tokens and output tokens.
  told_rpm = UNKNOWN, told_tpm = UNKNOWN, told_otpm = UNKNOWN,
  roomy_at = UNKNOWN, -- From when it counts as having room to spare.
  tpm_told_at = 0, -- So that a token limit which is no longer stated can be unlearned.

  -- What a call takes from a token limit (tokens.lua).
  counts = UNKNOWN, -- 'input', 'both' or 'cap'.
  input_ratio = UNKNOWN, -- Billed over estimated input, a moving mean.
  output_tokens = UNKNOWN, -- A call's, a moving mean.

  -- The request rate, learned from refusals (pace.lua).
  rate = UNKNOWN, -- Calls a second.
  known_rpm = UNKNOWN, -- The stated or told limit that `rate` began at. A change starts it anew.
  at_ceiling = UNKNOWN, -- A known limit holds the pool back, so a refusal is no sign of an overshoot.
  level = UNKNOWN, -- What the last refusal set `rate` to. Unknown during a ramp.
  calm_s = 0, patience_s = 1, -- Since that refusal; and after how long `rate` climbs steeply.
  sent = 0, refused = 0, -- Calls, ever, by weight. Their difference is what the provider accepted.
  accepted = 0, learned_at = 0, -- That difference, and the time, at the last lesson.
  refused_at = UNKNOWN, -- When that lesson's call left, if the pool has been busy since.
  measured = UNKNOWN, measured_s = 0, -- Calls accepted a second, and over how long.
  trusted_s = 0, -- How much of that time the next measure keeps.

  -- Times when nothing is accepted (pace.lua).
  open_at = 0, -- The last lesson that calls were accepted before.
  long_shut_at = 0, shuts_often = false, -- The last long closure; and whether the next is believed.
  window_s = 0, -- The longest believed lately. Climbing must wait for several such windows.

  -- Calls' sizes, in input tokens, for a limit that may be on those (pace.lua).
  size = 1, size_measured = 1, -- A moving mean; and what it was at the last lesson.
  least_size = UNKNOWN,
  large_refused = 0, -- By what share refused calls are larger than `size`, a moving mean.

  -- Refusals that come at any rate (pace.lua).
  refusals = UNKNOWN, -- {count, at, accepted, best_per_ms}: a series of them that are close together.
  noise = UNKNOWN, -- Twice their share of calls. Each call adds it to `forgiven`.
  forgiven = 0, -- Refusals that may still be ignored.

  -- How many calls may be in flight (slots.lua).
  in_flight = 0,
  latency_ms = UNKNOWN, quickest_ms = UNKNOWN, -- A moving mean, and its least: that with no queue.
  finished = 0, busy_ms = 0, -- Replies, over the time with a call in flight: the server's pace.
  busy_at = UNKNOWN, -- When `in_flight` last changed.
}

local function average(old, new)
  return old and 0.8 * old + 0.2 * new or new
end

local WITH_DEFAULTS = { __index = LIMIT }
local limits = memo(function(scope) return setmetatable(load('limit', scope), WITH_DEFAULTS) end)
