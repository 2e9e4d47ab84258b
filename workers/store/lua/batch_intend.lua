-- Records, before a batch is sent to the provider, which calls it will hold. The draft's other
-- calls go back to the queue. Harmless when done twice.
-- Request: lane, batch, worker, calls (their cache keys), earlier, file_id.
-- Returns 1 if the batch may be sent.

local lane = lanes[request.lane]
local batch = get_batch(lane, request.batch)
if not batch or batch.owner ~= request.worker then return 0 end

local wanted, left_out = {}, {}
for _, call_key in ipairs(request.calls) do wanted[call_key] = true end
local held = redis.call('HKEYS', entries_of(batch))
for _, call_key in ipairs(held) do
  if not wanted[call_key] then left_out[#left_out + 1] = call_key end
end

local may_buy = #held - #left_out == #request.calls and not ledgers[lane.run].cancelled
batch.state, batch.sender = 'sent', request.worker
batch.size, batch.earlier, batch.file_id = #request.calls, request.earlier, request.file_id
give_back(lane, batch, may_buy and left_out or held)
save()
return may_buy and 1 or 0
