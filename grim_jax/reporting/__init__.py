"""Results for people: the page, the terminal, and GIFs."""
