-- Moves a lane's jobs into a draft batch, as far as the budget goes.
-- Request: terms (the lane's, at batch prices), batch (its id), worker, room, lease_ms, margin.
-- Returns {whether more may fit, tickets}, or nothing if a job is lost or damaged.

local terms = request.terms
local lane = lanes[terms.lane]
local ledger = ledgers[lane.run]
local batch = get_batch(lane, request.batch)
  or { id = request.batch, state = 'draft', owner = request.worker, made_at = now }
if batch.owner ~= request.worker or ledger.cancelled or lane.pause then return { 0, tickets } end

-- Returns false when the money stops it.
local function gather(job, text)
  if not needs_a_call(lane, terms, job, text, 1000) then return true end
  if not lane.largest_input then job.input_tokens = job.input_tokens * request.margin[1] + request.margin[2] end
  local cost = worst_case(lane, terms, job)
  if never_fits(ledger, cost) then pause_for_budget(lane, cost) end
  if cost > 0 and ledger.committed + ledger.reserved + cost > ledger.budget then return false end
  local attempt = { id = batch.id, reserved = cost, scopes = {}, batched = true }
  begin(attempt, lane, job, text)
  redis.call('HSET', entries_of(batch), job.key, cmsgpack.pack({ text, attempt.number }))
  return true
end

local readings = ready_readings(lane, request.room)
for _, reading in ipairs(readings) do
  if not read_job(lane.run, reading) then return end
end
lane.batch_hold = nil
for _, reading in ipairs(readings) do
  if not gather(read_job(lane.run, reading)) then
    lane.batch_hold = 'budget'
    break
  end
end
put_batch(lane, batch)
save()
return { (#readings == request.room and not lane.batch_hold) and 1 or 0, tickets }
