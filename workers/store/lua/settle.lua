-- Records the results of calls: stores replies, books costs, learns limits and queues each
-- reading's next call.
-- Request: results (each a `Result`), with worker and batch (a number that rises) for live calls,
-- or lane and batch_id for those of a provider's batch. Harmless when done twice.

local RECEIPT_KEPT_S, NOTICES_KEPT_S, FAILURES_KEPT = 7 * 86400, 86400, 20
local REPLACED = key('replaced') -- See replacements.py.

-- Each request is booked once, even if a worker sends it again after a lost connection. The lease
-- cannot be the guard, because a call that lost its lease was still paid for.
if request.worker then
  if is_repeated(request.worker, RECEIPT_KEPT_S) then return end
else
  -- Two workers may collect one batch, so a call is booked by whoever takes it out of the batch.
  local claimed = {}
  for _, result in ipairs(request.results) do
    if not result.attempt or redis.call('HDEL', entries_of({ id = result.attempt }), result.key) == 1 then
      claimed[#claimed + 1] = result
    end
  end
  request.results = claimed
end

-- Replies are stored first. Redis does not roll back a script that fails, so they are safe whatever
-- follows.
for _, result in ipairs(request.results) do
  result.first = result.stored and keep('reply:' .. result.key, result.stored)
  if result.first and result.replaces then redis.call('HSET', REPLACED, result.replaces, result.key) end
end
list_noted()

-- Updates the lane's highest cost and input, which budget.lua uses to reserve for later calls.
-- `attempt` is nil if the call had lost its lease.
local function learn_from_bill(lane, attempt, result)
  local cost, billed = result.cost or result.assumed_cost, result.input_tokens or 0
  if cost then add(lane, 'bills', 1) end
  -- A second ask has a higher output cap than the lane's other calls, so it is no guide to them.
  if cost and cost > 0 and not (attempt and attempt.second_ask) then
    -- Calls that were lost before the lane's first bill were booked at 0. Book them at this cost
    -- now.
    if not lane.largest_cost and lane.unconfirmed == 0 then book_unconfirmed(lane, lane.unconfirmed_calls * cost, 0) end
    lane.largest_cost = max(lane.largest_cost or 0, cost)
    top_up(lane)
  end
  if result.kind ~= 'reply' then return end
  lane.largest_input = max(lane.largest_input or 0, billed)
  local longest = lane.longest_prompt
  if attempt and attempt.input and attempt.input > (longest and longest.estimate or -1) then
    lane.longest_prompt = { estimate = attempt.input, billed = billed }
  end
end

-- Adds a call that has ended to its lane's counters, and its cost to the run's ledger.
local function book(lane, attempt, result)
  count(lane, 'calls', result.cause or result.kind)
  if attempt and attempt.number > 1 then add(lane, 'retries', 1) end
  add(lane, 'input_tokens', result.input_tokens or 0)
  add(lane, 'output_tokens', result.output_tokens or 0)
  if result.cost then
    add(lane, 'spent', result.cost)
    add(ledgers[lane.run], 'committed', result.cost)
  elseif result.assumed_cost then
    -- A hosted model with no price: the budget counts the most that its provider could ask.
    add(lane, 'unpriced_calls', 1)
    book_unconfirmed(lane, result.assumed_cost, 1)
  elseif result.kind == 'reply' then
    add(lane, 'unpriced_calls', 1)
    -- A priced model whose provider gave no usage: the call cost something.
    if attempt and attempt.reserved > 0 then book_unconfirmed(lane, unbilled_cost(lane, attempt, result), 1) end
  end
  learn_from_bill(lane, attempt, result)
  if result.latency_bucket then
    count(lane, 'latencies', result.latency_bucket)
    add(lane, 'latency_ms', result.latency_ms)
  end
  if result.first_token_bucket then
    count(lane, 'first_tokens', result.first_token_bucket)
    add(lane, 'first_token_ms', result.first_token_ms)
  end
end

-- A call that was given up as lost has ended after all, so its estimated cost is taken back.
local function correct_write_off(lane, result)
  local lost, reserved_field = key('lost', lane.run), result.attempt .. ':reserved'
  local written_off, reserved = unpack(redis.call('HMGET', lost, result.attempt, reserved_field))
  if not written_off then return end
  redis.call('HDEL', lost, result.attempt, reserved_field)
  book_unconfirmed(lane, -written_off, -1)
  local attempt = { reserved = tonumber(reserved or written_off) }
  local has_no_figure = result.kind == 'reply' and not (result.cost or result.assumed_cost)
  if result.maybe_billed or (has_no_figure and attempt.reserved > 0) then
    book_unconfirmed(lane, unbilled_cost(lane, attempt, result), 1)
  end
end

-- An error in the limiter is only logged, so that the other calls are still booked.
local function try_to_learn(attempt, result)
  local learned, fault = pcall(learn, attempt, result)
  if not learned then redis.log(redis.LOG_WARNING, 'evalq: the limiter failed: ' .. tostring(fault)) end
end

-- Returns the attempt if it still held its lease.
local function end_lease(result)
  local attempt = holder(result.key)
  if not attempt or attempt.id ~= result.attempt then return end
  release(result.key, attempt)
  return attempt
end

local function end_attempt(lane, result)
  local attempt = end_lease(result)
  if attempt then
    if result.maybe_billed then book_unconfirmed(lane, unbilled_cost(lane, attempt, result), 1) end
    if not attempt.batched then try_to_learn(attempt, result) end
    note_health(lane, attempt, result)
    return attempt
  end
  correct_write_off(lane, result)
end

local function remember_failure(lane, result)
  local failures = key('failures', lane.run)
  redis.call('LPUSH', failures, cmsgpack.pack({
    at_ms = now, lane = lane.id, reading = result.reading, cause = result.cause, message = result.message,
  }))
  redis.call('LTRIM', failures, 0, FAILURES_KEPT - 1)
end

-- The worker knows only the usual cache key of a reading's next call. `--fresh` may have replaced it.
local function follow_replacement(move)
  local usual = move.job and cjson.decode(move.job).key
  local replacement = usual and redis.call('HGET', REPLACED, usual)
  if replacement then move.job = move.job:gsub('"key":"' .. usual .. '"', '"key":"' .. replacement .. '"', 1) end
  return move
end

-- What to tell each caller: the number and then the record of each of its jobs that has ended. A
-- short reply follows its record, which saves the caller a round trip.
local SHORT_REPLY_BYTES = 8192
local notices = memo(function() return {} end)

-- In a relay's run a waited job is a reading, so its record is stored. In any other run it has a
-- negative number, and its record only goes to the caller.
local function end_waited_job(lane, job, result)
  local record = result.move.record
  if job.reading >= 0 then write_record(lane.run, job.reading, record) end
  table.insert(notices[job.caller], as_text[job.reading])
  local has_short_reply = result.first and #result.stored <= SHORT_REPLY_BYTES
  table.insert(notices[job.caller], has_short_reply and record .. '\n' .. result.stored or record)
end

local function settle(lane, result)
  local attempt, decides = nil, true
  if result.attempt then
    attempt = end_attempt(lane, result)
    book(lane, attempt, result)
    -- The first reply to a call counts even if its lease had expired. A failure counts only under a
    -- lease.
    decides = attempt
    if result.stored then decides = result.first end
  end
  if result.cause and result.kind ~= 'rate_limited' and not result.stored then remember_failure(lane, result) end
  if not current_job(lane.run, result.reading, result.key) then return end

  if decides and result.move then
    add(lane, 'saved', result.saved or 0)
    if not attempt then set_score(QUEUE[lane.id], result.reading, false) end
    local job = read_job(lane.run, result.reading)
    drop_job(lane.run, result.reading)
    if job.caller and result.move.record then return end_waited_job(lane, job, result) end
    advance(lane.run, result.reading, follow_replacement(result.move), result.reading)
  elseif attempt then
    if result.refunded then refund_attempt(lane.run, result.reading) end
    queue(lane, result.reading, result.backoff_ms and now + result.backoff_ms or result.reading)
  end
end

-- Queues a job again that this worker could not read, so that another worker may take it.
local function hand_back(lane, result)
  local attempt = end_lease(result)
  if not attempt then return end
  refund_attempt(lane.run, result.reading)
  requeue(lane, result.key, attempt)
end

local call_keys, readings_of_run = {}, memo(function() return {} end)
for index, result in ipairs(request.results) do
  call_keys[index] = result.key
  table.insert(readings_of_run[lanes[result.lane].run or ''], as_text[result.reading])
end
fetch(HOLDERS, call_keys)
for run, readings in pairs(readings_of_run) do fetch(JOBS[run], readings) end

local touched = {}
for _, result in ipairs(request.results) do
  local lane = lanes[result.lane]
  if is_whole(lane) then
    if result.kind == 'unreadable' then hand_back(lane, result) else settle(lane, result) end
    touched[lane] = true
  else
    end_lease(result) -- Other runs may be waiting for this call.
  end
end
for lane in pairs(touched) do retire_if_empty(lane) end
local lane = request.batch_id and lanes[request.lane]
local batch = lane and get_batch(lane, request.batch_id)
if batch then put_batch(lane, batch) end -- This deletes the batch if it has no call left.
if batch and lane.pause and lane.pause.batch == batch.id then lane.pause = nil end
save()
for caller, told in pairs(notices) do
  redis.call('XADD', key('settled', caller), '*', unpack(told))
  redis.call('EXPIRE', key('settled', caller), NOTICES_KEPT_S)
end
