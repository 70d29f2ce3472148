"""Do a run: here or on Slurm, as a sweep, or again under other rules."""
