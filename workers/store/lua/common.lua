-- Precedes every script. ARGV[1] is the request, as JSON; it must hold no nulls.
-- Times are milliseconds on Redis's clock, and money is whole nano-dollars.

local request = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = request.now_ms or time[1] * 1000 + math.floor(time[2] / 1000)

local function key(...)
  return 'evalq:' .. table.concat({ ... }, ':')
end

local LEASES, HOLDERS = key('leases'), key('holders')
-- A worker of format 1 checks the format only as it starts, and serves whatever its set lists.
local ACTIVE_LANES, FORMAT_1_LANES = key('active-lanes'), key('lanes')

-- Lanes, ledgers and limits are MessagePack documents, which keep doubles exact. Each is read
-- once a script and written back by `save` if it changed.
local documents, as_loaded = {}, {}

local function load(kind, id)
  local name = key(kind, id)
  if not documents[name] then
    local packed = redis.call('GET', name)
    local _, document = pcall(cmsgpack.unpack, packed)
    documents[name] = type(document) == 'table' and document or { id = id }
    as_loaded[name] = cmsgpack.pack(documents[name])
  end
  return documents[name]
end

-- False for a lane whose run is deleted, lost or damaged.
local function is_whole(lane)
  return lane.run and load('ledger', lane.run).models
end

local function save()
  for name, document in pairs(documents) do
    local packed = cmsgpack.pack(document)
    if packed ~= as_loaded[name] then redis.call('SET', name, packed) end
  end
end

local function add(document, field, amount)
  document[field] = (document[field] or 0) + amount
end

local function count(document, field, label)
  document[field] = document[field] or {}
  add(document[field], label, 1)
end
