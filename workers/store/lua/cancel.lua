-- Cancels a run and drops some of its waiting jobs. Calls in flight are still settled.
-- Request: run, lanes, ending (if a relay's run has ended, and is not being cancelled).
-- Returns how many it dropped; call it until that is 0.

local DROPPED_AT_ONCE = 1000
local dropped = 0

local ledger = ledgers[request.run]
if request.ending then ledger.ending, ledger.open_until = request.ending, nil else ledger.cancelled = true end
for _, id in ipairs(request.lanes) do
  local popped = redis.call('ZPOPMIN', QUEUE[id], DROPPED_AT_ONCE)
  for index = 1, #popped, 2 do
    cancel_job(request.run, popped[index])
    dropped = dropped + 1
  end
  retire_if_empty(lanes[id])
end
save()
return dropped
