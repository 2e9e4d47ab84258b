-- Lifts a run's pauses and its cancellation, and gives every job fresh attempts.
-- Request: run, lanes, budget (optional).

local ledger = load('ledger', request.run)
ledger.cancelled, ledger.budget = nil, request.budget or ledger.budget
for _, id in ipairs(request.lanes) do
  local lane = load('lane', id)
  try_one_cut_call(lane)
  end_pause(lane)
end
redis.call('UNLINK', key('attempts', request.run))
save()
