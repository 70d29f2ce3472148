"""One batched interface over every family of games."""
