"""The `math` grader: finds the stated expression, and says whether it equals the key."""
