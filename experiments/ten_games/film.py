"""Cut the GIF of `grim-jax play zoo:ten-games` down to the README's: shorter, smaller, in 16 greys.

Usage: python -m experiments.ten_games.film ten-games.gif
"""

import itertools
import sys
from pathlib import Path

from PIL import Image, ImageOps, ImageSequence

FIRST, LAST = 100, 200

with Image.open(sys.argv[1]) as film:
    size = film.width * 2 // 3, film.height * 2 // 3
    first, *rest = (
        ImageOps.posterize(frame.convert("L").resize(size, Image.Resampling.BOX), 4)
        for frame in itertools.islice(ImageSequence.Iterator(film), FIRST, LAST)
    )
path = Path(__file__).with_name("ten-games.gif")
first.save(path, save_all=True, append_images=rest, duration=80, loop=0)
