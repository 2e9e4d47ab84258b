"""What a user can ask for. Each takes plain values and returns a result; none prints or exits."""
