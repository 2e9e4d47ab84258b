-- A reading's job and record. A job is in its run's `jobs` hash from the time that it is queued
-- until it is done, and all that while either in one lane's queue or leased.

local function owner_lane(run, reading)
  return load('lane', run .. ':' .. reading % load('ledger', run).models)
end

-- Returns the job and its text, or nothing if it is lost or damaged.
local function read_job(run, reading)
  local text = redis.call('HGET', key('jobs', run), reading)
  local _, job = pcall(cjson.decode, text)
  if type(job) == 'table' and job.key and job.reading and job.input_tokens then return job, text end
end

local function drop_job(run, reading)
  redis.call('HDEL', key('jobs', run), reading)
  redis.call('HDEL', key('attempts', run), reading)
end

local function refund_attempt(run, reading)
  if redis.call('HEXISTS', key('attempts', run), reading) == 1 then
    redis.call('HINCRBY', key('attempts', run), reading, -1)
  end
end

local function queue(lane, reading, ready_at)
  if load('ledger', lane.run).cancelled then return drop_job(lane.run, reading) end
  redis.call('ZADD', key('queue', lane.id), ready_at, reading)
  if not lane.active then
    lane.active = true
    redis.call('SADD', ACTIVE_LANES, lane.id)
  end
end

local function unlist(lane_id)
  redis.call('SREM', ACTIVE_LANES, lane_id)
  redis.call('SREM', FORMAT_1_LANES, lane_id)
end

local function retire_if_empty(lane)
  if lane.active and lane.in_flight == 0 and redis.call('EXISTS', key('queue', lane.id)) == 0 then
    lane.active, lane.pause = nil, nil
    unlist(lane.id)
  end
end

local function tally(run, reading, record, amount)
  local lane = owner_lane(run, reading)
  if record.status ~= 'pending' then add(lane, record.status, amount) end
  if record.status == 'answered' then
    if not record.attempts then add(lane, 'cached', amount) end
    if record.error then add(lane, 'unjudged', amount) end
  end
end

local function write_record(run, reading, record)
  redis.call('HSET', key('readings', run), reading, record)
  tally(run, reading, cjson.decode(record), 1)
end

-- Moves a reading on, to its next job or to its final record.
local function advance(run, reading, move, ready_at)
  if move.record then return write_record(run, reading, move.record) end
  redis.call('HSET', key('jobs', run), reading, move.job)
  queue(load('lane', move.lane), reading, ready_at)
end

local function pause(lane, cause, message, until_ms)
  lane.pause = { cause = cause, message = message, until_ms = until_ms }
end
