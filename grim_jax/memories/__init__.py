"""What crosses from one game to the next beside the LTM."""
