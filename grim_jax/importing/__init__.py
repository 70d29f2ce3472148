"""Other libraries' DQNs as policies. It reads their weights, and runs no code from a file."""
