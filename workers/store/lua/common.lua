-- Precedes every script. ARGV[1] is the request, as JSON; it must hold no nulls.
-- Times are milliseconds on Redis's clock, and money is whole nano-dollars.

local request = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = request.now_ms or time[1] * 1000 + math.floor(time[2] / 1000)

local min, max = math.min, math.max

-- Returns a table that computes a missing entry with `work_out`, and keeps it.
local function memo(work_out)
  return setmetatable({}, { __index = function(found, name)
    local value = work_out(name)
    if name ~= nil then found[name] = value end -- A damaged lane has no run.
    return value
  end })
end

local function key(kind, id)
  return id and 'evalq:' .. kind .. ':' .. id or 'evalq:' .. kind
end

local function keys(kind)
  return memo(function(id) return key(kind, id) end)
end

local LEASES, HOLDERS = key('leases'), key('holders')
local JOBS, ATTEMPTS, READINGS, QUEUE = keys('jobs'), keys('attempts'), keys('readings'), keys('queue')
local ACTIVE_LANES = key('active-lanes')

-- Lanes, ledgers and limits are MessagePack documents, which keep doubles exact. Each is read
-- once a script and written back by `save`.
local documents, as_stored = {}, {}

local function unpacked(packed, id)
  local _, document = pcall(cmsgpack.unpack, packed)
  if type(document) == 'table' then return document, packed end
  return { id = id }
end

local function load(kind, id)
  local name = key(kind, id)
  if not documents[name] then documents[name], as_stored[name] = unpacked(redis.call('GET', name), id) end
  return documents[name]
end

local lanes = memo(function(id) return load('lane', id) end)
local ledgers = memo(function(run) return load('ledger', run) end)

-- Whether this sender's request was applied before. A sender numbers its requests in `batch`, and
-- sends one again if its connection was lost.
local function is_repeated(sender, remembered_s)
  local receipt = key('receipt', sender)
  if (tonumber(redis.call('GET', receipt)) or 0) >= request.batch then return true end
  redis.call('SET', receipt, request.batch, 'EX', remembered_s)
end

-- False for a lane whose run is deleted, lost or damaged.
local function is_whole(lane)
  return lane.run and ledgers[lane.run].models
end

-- Writes the documents that changed. Equal documents can pack their fields in different orders. So
-- unless the script `is_writing` other keys anyway, it repacks the stored one to compare. That
-- avoids a needless sync to disk.
local function save_documents(is_writing)
  for name, document in pairs(documents) do
    local packed, stored = cmsgpack.pack(document), as_stored[name]
    local before = is_writing and stored or cmsgpack.pack((unpacked(stored, document.id)))
    if packed ~= before then redis.call('SET', name, packed) end
  end
end

local function add(document, field, amount)
  document[field] = (document[field] or 0) + amount
end

local function count(document, field, label)
  document[field] = document[field] or {}
  add(document[field], label, 1)
end
