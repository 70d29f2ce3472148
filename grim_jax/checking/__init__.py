"""Check a machine: each kind of stage against the CPU, and its rate."""
