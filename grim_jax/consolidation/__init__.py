"""The long-term memory (LTM)."""
