"""Run any `Stage` for a batch of seeds."""
