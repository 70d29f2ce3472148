"""`python -m grim_jax`."""

import sys

from grim_jax.cli import main

if __name__ == "__main__":
    sys.exit(main())
