-- Moves a lane's jobs into a draft batch, as far as the budget goes.
-- Request: terms (the lane's, at batch prices), batch (its id), worker, room, lease_ms, margin.
-- Returns {whether more may fit, tickets}.

local terms = request.terms
local lane = load('lane', terms.lane)
local ledger, tickets = load('ledger', lane.run), {}
local batch = get_batch(lane, request.batch)
  or { id = request.batch, state = 'draft', owner = request.worker, made_at = now }
if batch.owner ~= request.worker or ledger.cancelled or lane.pause then return { 0, tickets } end

local function needs_no_call(reading, text, verdict, attempts)
  queue(lane, reading, now + request.lease_ms)
  if verdict == 'cached' then redis.call('INCR', key('cache-uses')) end -- It stops a prune's sweep.
  tickets[#tickets + 1] = { verdict, text, '', attempts }
end

local function enter(job, text, cost)
  local number = redis.call('HINCRBY', key('attempts', lane.run), job.reading, 1)
  local attempt = {
    id = batch.id, lane = lane.id, reading = job.reading, number = number,
    reserved = cost, sent_at = now, scopes = {}, batched = true,
  }
  redis.call('ZREM', key('queue', lane.id), job.reading)
  redis.call('HSET', HOLDERS, job.key, cmsgpack.pack(attempt))
  redis.call('HSET', entries_of(batch), job.key, cmsgpack.pack({ text, number }))
  hold(attempt, 1)
  tickets[#tickets + 1] = { 'call', text, batch.id, number }
end

-- Returns false when the money stops it.
local function gather(reading)
  local text = redis.call('HGET', key('jobs', lane.run), reading)
  local job = cjson.decode(text)
  local attempts = tonumber(redis.call('HGET', key('attempts', lane.run), reading)) or 0
  if not lane.largest_input then
    job.input_tokens = job.input_tokens * request.margin[1] + request.margin[2]
  end
  local cost, held = worst_case(lane, terms, job), holder(job.key)
  if redis.call('EXISTS', key('reply', job.key)) == 1 then
    needs_no_call(reading, text, 'cached', attempts)
  elseif held then
    wait_for_holder(lane, reading, held, 1000)
  elseif attempts >= terms.max_attempts then
    needs_no_call(reading, text, 'exhausted', attempts)
  elseif never_fits(ledger, cost) then
    pause_for_budget(lane, cost)
    return false
  elseif cost > 0 and ledger.committed + ledger.reserved + cost > ledger.budget then
    return false
  else
    enter(job, text, cost)
  end
  return true
end

local readings = redis.call('ZRANGE', key('queue', lane.id), '-inf', now, 'BYSCORE', 'LIMIT', 0, request.room)
lane.batch_hold = nil
for _, reading in ipairs(readings) do
  if not gather(reading) then
    lane.batch_hold = 'budget'
    break
  end
end
put_batch(lane, batch)
save()
return { (#readings == request.room and not lane.batch_hold) and 1 or 0, tickets }
