-- Records what was learned of a lane or of one of its batches. Harmless when done twice.
-- Request: lane, and any of: batch with changes (fields of the batch) or drop ({maybe_billed})
-- and seen (the state for which that was decided); pause; unbatched (why the lane goes live).
-- Returns 0 if the batch is not there.

local lane = load('lane', request.lane)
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
