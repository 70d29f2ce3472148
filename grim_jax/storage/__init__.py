"""The run folder: its manifest, finished stages and checkpoints."""
