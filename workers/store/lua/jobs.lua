-- A reading's job and record. A job stays in its run's `jobs` hash until it is done. During that
-- time it is either in one lane's queue or leased to a worker.

local function owner_lane(run, reading, record)
  return lanes[run .. ':' .. as_text[record and record.lane or reading % ledgers[run].models]]
end

local decoded_jobs = memo(function(text) return select(2, pcall(cjson.decode, text)) end)

-- Returns the job and its text, or nothing if it is lost or damaged.
local function read_job(run, reading)
  local text = get(JOBS[run], reading)
  local job = decoded_jobs[text]
  if type(job) == 'table' and job.key and job.reading and job.input_tokens then return job, text end
end

local function drop_job(run, reading)
  set(JOBS[run], reading, false)
  set(ATTEMPTS[run], reading, false)
end

-- Drops a job, but records the reading's earlier calls. Otherwise `resume` would find their replies
-- in the cache and report them as money saved.
local function cancel_job(run, reading)
  local job = read_job(run, reading)
  if job and job.trail then
    set(READINGS[run], reading, cjson.encode({ status = 'pending', trail = job.trail, attempts = job.attempts }))
  end
  drop_job(run, reading)
end

local function refund_attempt(run, reading)
  local made = get(ATTEMPTS[run], reading)
  if made then set(ATTEMPTS[run], reading, as_text[made - 1]) end
end

-- Wakes the workers, which wait on this stream.
local function announce(lane_id)
  redis.call('XADD', key('arrivals'), 'MAXLEN', 64, '*', 'lane', lane_id)
end

local function queue(lane, reading, ready_at)
  if ledgers[lane.run].cancelled or ledgers[lane.run].ending then return cancel_job(lane.run, reading) end
  set_score(QUEUE[lane.id], reading, ready_at)
  if not lane.active then
    lane.active = true
    redis.call('SADD', ACTIVE_LANES, lane.id)
    announce(lane.id)
  end
end

local function unlist(lane_id)
  redis.call('SREM', ACTIVE_LANES, lane_id)
end

local function retire_if_empty(lane)
  if not lane.active or lane.in_flight ~= 0 then return end
  flush(QUEUE[lane.id])
  if redis.call('EXISTS', QUEUE[lane.id]) == 0 then
    lane.active, lane.pause = nil, nil
    unlist(lane.id)
  end
end

local function tally(run, reading, record, amount)
  local lane = owner_lane(run, reading, record)
  if record.status ~= 'pending' then add(lane, record.status, amount) end
  if record.status == 'answered' then
    if not record.attempts then add(lane, 'cached', amount) end
    if record.error then add(lane, 'unjudged', amount) end
  end
end

local function write_record(run, reading, record)
  set(READINGS[run], reading, record)
  tally(run, reading, cjson.decode(record), 1)
end

-- Moves a reading on, to its next job or to its final record.
local function advance(run, reading, move, ready_at)
  if move.record then return write_record(run, reading, move.record) end
  set(JOBS[run], reading, move.job)
  queue(lanes[move.lane], reading, ready_at)
end

local function pause(lane, cause, message, until_ms)
  lane.pause = { cause = cause, message = message, until_ms = until_ms }
end
