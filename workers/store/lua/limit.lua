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
  tpm_told_at = 0, -- So that a token limit which is no longer stated can be unlearned.

  -- What a call takes from a token limit (tokens.lua).
  counts = UNKNOWN, -- 'input', 'both' or 'cap'.
  input_ratio = UNKNOWN, -- Billed over estimated input, a moving mean.
  output_tokens = UNKNOWN, -- A call's, a moving mean.

  -- The request rate, learned from refusals (pace.lua).
  rate = UNKNOWN, -- Calls a second.
  known_rpm = UNKNOWN, -- The stated or told limit that `rate` began at. A change starts it anew.
  at_ceiling = UNKNOWN, -- `rate` is that limit, so a refusal is no sign of an overshoot.
  doubt = UNKNOWN, -- What each call adds to `rate`. Unknown until the first refusal.
  calm_s = 0, -- Since the last refusal. A long calm adds more, to find a limit that has risen.
  sent = 0, refused = 0, -- Calls, ever. Their difference is what the provider accepted.
  accepted = -1, learned_at = 0, -- That difference, and the time, at the last lesson.
  mark = UNKNOWN, -- {at, accepted, measured}: the refusal that the rate is measured from.
  shut = 0, -- Refusals in a row with nothing accepted between. Each doubles the rest.
  hurried = 0, -- Refusals in a row with little accepted between. Three mean a lower limit.

  -- Refusals that come at any rate (pace.lua).
  series = UNKNOWN, -- {refusals, accepted}: those that slowing down has not stopped.
  noise = UNKNOWN, -- Twice their share of calls. Each call adds it to `forgiven`.
  forgiven = 0, -- Refusals that may still be ignored.

  -- How many calls may be in flight (slots.lua).
  in_flight = 0,
  latency_ms = UNKNOWN, quickest_ms = UNKNOWN, -- A moving mean, and its least: that with no queue.
  finished = 0, busy_ms = 0, -- Replies, over the time with a call in flight: the server's pace.
  busy_at = UNKNOWN, -- When `in_flight` last changed.
}

local WITH_DEFAULTS = { __index = LIMIT }
local limits = memo(function(scope) return setmetatable(load('limit', scope), WITH_DEFAULTS) end)
