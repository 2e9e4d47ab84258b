test "$(python seconds.py 45s) $(python seconds.py 1h30m)" = "45 5400"
