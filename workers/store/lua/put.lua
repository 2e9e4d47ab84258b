-- Queues what the planner found missing, and records what it found cached.
-- Request: run, entries (each a `Planned`). Harmless when done twice, or beside workers.

local run, readings = request.run, {}
for index, entry in ipairs(request.entries) do readings[index] = as_text[entry.reading] end
fetch(READINGS[run], readings)
fetch(JOBS[run], readings)

for _, entry in ipairs(request.entries) do
  local reading = entry.reading
  local old = get(READINGS[run], reading)
  old = old and cjson.decode(old)
  local finished = old and old.status == 'answered' and not (old.error or entry.again)
  if not finished and not get(JOBS[run], reading) then
    if old then
      tally(run, reading, old, -1)
      old.status, old.error = 'pending', nil
      set(READINGS[run], reading, cjson.encode(old))
    elseif entry.asked then
      add(owner_lane(run, reading), 'readings', 1)
      write_record(run, reading, entry.asked)
    end
    if entry.saved then add(owner_lane(run, reading, old), 'saved', entry.saved) end
    advance(run, reading, entry.move, reading)
  end
end
save()
