"""Sources of pseudo-states."""
