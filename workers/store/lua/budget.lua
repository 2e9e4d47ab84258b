-- The budget holds by reservation: a call goes only if its worst case fits beside all that is
-- committed (spent or unconfirmed) and reserved.
--
-- The output cap bounds what a call's output can cost, but its input is only an estimate: a gateway
-- may add a long system prompt, or count tokens in its own way. An app's cost has no bound at all.
-- So before its first bill, a lane runs one call at a time unless the budget has room for a margin
-- on each. After that, it raises its reservations to match the bills that it has seen.

local TIGHT_NANOUSD, TIGHT_RESERVATIONS = 5e9, 16
local APP_CALLS_A_BILL = 4
local NO_BOUNDS = {}

-- The most input tokens that this job is likely to be billed for, by the lane's bills so far.
local function input_bound(lane, terms, job)
  local unseen = terms.unseen_tokens or 0
  local estimate, largest, longest = job.input_tokens, lane.largest_input or 0, lane.longest_prompt
  local in_proportion = longest and estimate * longest.billed / max(1, longest.estimate) or 0
  -- A short prompt's excess may be a fixed one, which in proportion would be absurd for a long one.
  return max(estimate, largest, min(in_proportion, estimate + largest + unseen))
end

-- Returns the call's worst case, and a margin for input that the estimate may have missed. The
-- margin is 0 once the lane has seen a bill.
local function worst_case(lane, terms, job)
  local bounds = job.bounds or NO_BOUNDS
  local factor = bounds.price_factor or 1
  if factor == 0 then return 0, 0 end
  local input = input_bound(lane, terms, job) + (bounds.unseen_tokens or 0)
  local input_rate, cap = terms.input_nanousd * factor, output_cap(terms, job)
  local output = terms.output_cap_nanousd * factor * (cap and cap / terms.cap_tokens or 1)
  if terms.long_prompt and input > terms.long_prompt.tokens then
    input_rate, output = input_rate * terms.long_prompt.input, output * terms.long_prompt.output
  end
  local capped, largest = math.ceil(input * input_rate + output), lane.largest_cost or 0
  local margin = lane.largest_input and 0 or math.ceil((terms.unseen_tokens or 0) * input_rate)
  return terms.cap_bounds_cost and max(capped, largest) or capped + largest, margin
end

local function free_money(ledger)
  return ledger.budget - ledger.committed - ledger.reserved
end

local function never_fits(ledger, cost)
  return cost > 0 and ledger.committed + cost > ledger.budget
end

local function pause_for_budget(lane, cost)
  pause(lane, 'budget', '')
  lane.pause.reservation = cost
end

-- Whether the budget is ample enough to reserve a margin. If it is not, the lane sends one call
-- with no margin and waits for its bill, so that margins do not tie up the money that other lanes
-- need.
local function has_room_for_margin(ledger, cost, margin)
  return free_money(ledger) >= max(TIGHT_NANOUSD, TIGHT_RESERVATIONS * cost, cost + margin)
end

-- How many calls an app may have in flight. Only its replies tell what they cost, so the first call
-- goes alone. If the app reports costs, the number grows with each one reported, since a few cheap
-- calls do not prove that the next is cheap.
local function app_calls_allowed(lane)
  if lane.bills then return APP_CALLS_A_BILL * lane.bills end
  return lane.largest_input and math.huge or 1
end

-- Returns how long a live call must wait for money, and why; or nothing.
-- A lane stands in the ledger's line only while money is short, for it or for those before it.
local function budget_wait(ledger, lane, terms, cost, margin)
  local awaits_a_bill
  if terms.states_its_cost then
    awaits_a_bill = lane.in_flight >= app_calls_allowed(lane)
  elseif cost > 0 and not lane.largest_input then
    awaits_a_bill = lane.in_flight > 0 and not has_room_for_margin(ledger, cost, margin)
  end
  if cost > 0 and not awaits_a_bill and cost + cost_ahead(ledger, lane) > free_money(ledger) then
    join_line(ledger, lane, cost)
    return POLL_MS, 'budget'
  end
  leave_line(ledger, lane)
  if awaits_a_bill then return POLL_MS, 'first_reply' end
end
