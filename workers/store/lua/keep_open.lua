-- Shows that the command of a relay's run is still running. Request: run, for_ms.
-- Returns 1 if the run was cancelled.

local ledger = ledgers[request.run]
if ledger.models then
  ledger.open_until = now + request.for_ms
  save()
  redis.call('SET', key('relaying'), 1, 'PX', request.for_ms) -- See move_take.lua.
end
return ledger.cancelled
