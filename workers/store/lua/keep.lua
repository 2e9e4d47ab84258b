-- Stores the values that are new. Request: run (optional). Then names and values in turn.

for at = 2, #ARGV, 2 do keep(ARGV[at], ARGV[at + 1], request.run) end
list_noted(request.run)
