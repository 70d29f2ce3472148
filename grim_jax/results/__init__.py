"""What a run has measured, as tables, and the `Run` that users hold."""
