-- How many tokens a call counts as under a token limit. Some providers count its input, some its
-- input and output, and some its output cap. The catalog says which for known providers. For others
-- it is inferred from how fast their `remaining` header falls.

local function tokens_counted(pool, counts, cap, input, output)
  counts = counts or pool.counts or (pool.told_tpm and 'input' or 'both')
  if counts == 'cap' then return max(input, cap or 0) end
  return counts == 'both' and input + output or input
end

local function output_cap(terms, job)
  return job.bounds and job.bounds.output_tokens or job.cap or terms.cap_tokens
end

local function expected_tokens(pool, terms, job)
  local input = job.input_tokens * (pool.input_ratio or 1)
  return tokens_counted(pool, terms.counts, output_cap(terms, job), input, pool.output_tokens or 0)
end

local function took_whole_caps(pool, attempt, gauge, result)
  if not (attempt.cap and gauge.remaining) or pool.sent > 8 then return false end
  local used, input = gauge.limit - gauge.remaining, result.input_tokens or 0
  local calls = math.floor(used / attempt.cap + 0.5)
  return calls >= 1 and calls <= pool.sent
    and attempt.cap > 2 * (input + (result.output_tokens or 0))
    and math.abs(used / calls - attempt.cap) <= 0.03 * attempt.cap + input
end

local function learn_what_counts(pool, attempt, result)
  local gauges = result.gauges or {}
  local gauge = gauges.tokens
  if gauges.input_tokens then
    pool.counts = 'input'
  elseif gauge and not pool.counts then
    local paced_s = (attempt.tokens or 0) * 60 / gauge.limit
    local draining = result.kind == 'rate_limited' or (gauge.reset_s or 1) > 0.5 + 2 * paced_s
    if took_whole_caps(pool, attempt, gauge, result) then
      pool.counts = 'cap'
    elseif draining and attempt.tokens_paced then
      pool.counts = 'both'
    end
  end
  if result.kind == 'reply' and result.input_tokens then
    pool.input_ratio = average(pool.input_ratio, result.input_tokens / max(1, attempt.input))
    pool.output_tokens = average(pool.output_tokens, result.output_tokens or 0)
  end
end
