-- A lease on a call key, and all that lasts as long as it does: slots and a reservation.

local LONG_CALL_MS = 1000 -- At least this, and at least the lane's mean.

local function hold(attempt, amount)
  local lane = lanes[attempt.lane]
  for _, scope in ipairs(attempt.scopes) do occupy(limits[scope], amount) end
  if not is_whole(lane) then return end
  add(lane, 'in_flight', amount)
  if attempt.was_cut then add(lane, 'cut_retries', amount) end
  add(ledgers[lane.run], 'reserved', amount * attempt.reserved)
end

local function holder(call_key)
  local packed = get(HOLDERS, call_key)
  return packed and cmsgpack.unpack(packed) or nil
end

local function release(call_key, attempt)
  set(HOLDERS, call_key, false)
  set_score(LEASES, call_key, false)
  hold(attempt, -1)
end

local function book_unconfirmed(lane, amount, calls)
  add(lane, 'unconfirmed', amount)
  add(lane, 'unconfirmed_calls', calls)
  add(ledgers[lane.run], 'committed', amount)
end

-- For a call that was cut early or lost: the whole reservation would let one crash eat the budget.
local function likely_cost(lane, attempt)
  return lane.largest_cost or attempt.reserved
end

-- For a call that ended with no bill. It is the long calls that reach their cap.
local function unbilled_cost(lane, attempt, result)
  local ran_ms = result.cut_ms or result.latency_ms
  local replies = lane.calls and lane.calls.reply or 0
  local ran_long = ran_ms and ran_ms >= LONG_CALL_MS and ran_ms * replies >= (lane.latency_ms or 0)
  local cost = (ran_long or result.cause == 'timeout') and attempt.reserved or likely_cost(lane, attempt)
  return max(0, cost - (result.cost or 0))
end

local function current_job(run, reading, call_key)
  local job = read_job(run, reading)
  return job and job.key == call_key
end

-- For a call that gave nothing to settle: its job goes back to the front of the lane.
local function requeue(lane, call_key, attempt)
  if attempt.probe then lane.probe_at = now end
  if current_job(lane.run, attempt.reading, call_key) then queue(lane, attempt.reading, attempt.reading) end
end
