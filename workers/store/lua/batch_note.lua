-- Records what was learned of a lane or of one of its batches. Harmless when done twice.
-- Request: lane, and any of these:
--   batch, with changes (fields to set) or drop ({maybe_billed}, to queue its calls again);
--   seen (the batch's state when the worker looked; if it has changed since, nothing is done);
--   pause (why the lane stops);
--   unbatched (why the lane makes live calls from now on).
-- Returns 0 if the batch is not there.

local lane = lanes[request.lane]
local batch = request.batch and get_batch(lane, request.batch)
if batch and request.seen and request.seen ~= batch.state then return 1 end
if batch and request.drop then
  give_back(lane, batch, redis.call('HKEYS', entries_of(batch)), request.drop.maybe_billed)
elseif batch then
  for field, value in pairs(request.changes) do batch[field] = value end
  put_batch(lane, batch)
end
if batch and lane.pause and lane.pause.batch == batch.id then lane.pause = nil end
if lane.active and request.pause then lane.pause = request.pause end
if lane.run and request.unbatched then lane.unbatched = request.unbatched end
save()
return batch and 1 or 0
