"""Our Threefry gives JAX's random numbers."""

import jax
import numpy as np
import pytest
from jax.extend.random import threefry_2x32

from grim_jax.engine.threefry import threefry


@pytest.mark.parametrize(
    ("words", "expected"),
    [  # The known answers of Random123, for a key and a count.
        ((0, 0, 0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF,) * 4, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_its_authors_answers(words, expected):
    words = np.array(words, np.uint32)
    assert tuple(map(int, threefry(*words))) == expected
    assert tuple(map(int, threefry_2x32(words[:2], words[2:]))) == expected


def test_a_key_draws_what_jax_documents():
    assert jax.random.normal(jax.random.key(42)) == pytest.approx(-0.028304616)
