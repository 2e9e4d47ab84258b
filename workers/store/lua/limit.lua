-- The limiter's state, at `limit:SCOPE`. A scope is a provider, which only keeps to the limits that
-- the user set, or a pool of its models, which also learns limits from responses. Each field is
-- listed with its first value, and `make lint` refuses a field that is not listed. A name that ends
-- in `_at` or `_until` is a time.

local UNKNOWN = nil
local LIMIT = {
  -- Permits (limiter.lua). A call may start once these times have passed, and then pushes them
  -- forward by its share of the limit.
  next_request_at = 0, next_token_at = 0, next_output_at = 0,
  rpm = UNKNOWN, tpm = UNKNOWN, -- The requests and tokens a minute now in force. Status shows them.
  closed_until = 0, -- From a Retry-After, which all workers wait out.
  today = 0, day_ends_at = 0, -- Calls against a stated `rpd`.
  line = UNKNOWN, -- The lanes that wait here, in turn (line.lua).

  streams = false, -- Set when a gateway cut off unstreamed calls. Later ones are then streamed by default.

  -- The limits that the provider's headers state: requests, tokens and output tokens a minute.
  told_rpm = UNKNOWN, told_tpm = UNKNOWN, told_otpm = UNKNOWN,
  roomy_at = UNKNOWN, -- From this time on, the headers have shown enough spare room to send less evenly.
  room_ms = 0, -- That room, as time at the limit's rate, beyond what evenly spaced calls would use.
  tpm_told_at = 0, -- When headers last stated a token limit. An old one is forgotten.

  -- What a call takes from a token limit (tokens.lua).
  counts = UNKNOWN, -- 'input', 'both' or 'cap'.
  input_ratio = UNKNOWN, -- Billed over estimated input, a moving mean.
  output_tokens = UNKNOWN, -- The output tokens of a call, a moving mean.

  -- The request rate, learned from refusals (pace.lua).
  rate = UNKNOWN, -- Calls a second.
  known_rpm = UNKNOWN, -- The limit from settings or headers. If it changes, `rate` is learned anew.
  at_ceiling = UNKNOWN, -- Whether that limit is what caps `rate`. If so, a refusal does not halve it.
  level = UNKNOWN, -- What the last refusal set `rate` to. Unknown during a ramp.
  calm_s = 0, patience_s = 1, -- The time since that refusal, and after how long `rate` climbs steeply.
  sent = 0, refused = 0, -- All calls so far, weighted by size. The difference is what was accepted.
  accepted = 0, learned_at = 0, -- That difference, and the time, at the last refusal that was learned from.
  refused_at = UNKNOWN, -- When that refused call was sent. Unknown if the pool has been idle since.
  measured = UNKNOWN, measured_s = 0, -- Calls accepted a second, and over how long.
  trusted_s = 0, -- For how many seconds `measured` counts in the next mean.

  -- Times when nothing is accepted (pace.lua).
  open_at = 0, -- The time of the last refusal that came after accepted calls.
  long_shut_at = 0, shuts_often = false, -- When the last long closure was, and whether they recur.
  window_s = 0, -- The longest recent closure. The pool waits several of these before it speeds up.

  -- Calls' sizes, in input tokens, for a limit that may be on those (pace.lua).
  size = 1, size_measured = 1, -- A moving mean, and its value at the last refusal.
  least_size = UNKNOWN,
  large_refused = 0, -- By what share refused calls are larger than `size`, a moving mean.

  -- Refusals that come at any rate (pace.lua).
  refusals = UNKNOWN, -- {count, at, accepted, best_per_ms}: a series of them that are close together.
  noise = UNKNOWN, -- Twice the share of calls that are refused by chance. Each call adds it to `forgiven`.
  forgiven = 0, -- Refusals that may still be ignored.

  -- How many calls may be in flight (slots.lua).
  in_flight = 0,
  latency_ms = UNKNOWN, quickest_ms = UNKNOWN, -- A moving mean, and its lowest value so far.
  finished = 0, busy_ms = 0, -- Replies, and the time with any call in flight. The ratio is throughput.
  busy_at = UNKNOWN, -- When `in_flight` last changed.
}

local function average(old, new)
  return old and 0.8 * old + 0.2 * new or new
end

local WITH_DEFAULTS = { __index = LIMIT }
local limits = memo(function(scope) return setmetatable(load('limit', scope), WITH_DEFAULTS) end)
