"""How format 1 hashed a user's generator, so that its stored stages can be found again.

It took the whole text of each function's file. For `grim_jax.GAN`, `format_1_gan.txt` is that text.
"""

import hashlib
import inspect
import re
from importlib import resources

from grim_jax.generators.gan import GAN

_PRECISION = re.compile(r"(sparse=\w+), precision='float32'\)")


def released_digest(code: object) -> str:
    functions = [inspect.unwrap(getattr(code, name)) for name in ("init", "step", "sample")]
    parts = [*map(_source, functions), type(code).__qualname__]
    parts += [getattr(function, "__qualname__", "") for function in functions]
    # Format 1 had no such setting.
    parts.append(_PRECISION.sub(r"\1)", repr(getattr(code, "__dict__", code))))
    return hashlib.sha256(re.sub(r" at 0x[0-9a-f]+", "", "\n".join(parts)).encode()).hexdigest()


def _source(function: object) -> str:
    if getattr(function, "__module__", None) == GAN.__module__:
        return (resources.files(__package__) / "format_1_gan.txt").read_text("utf-8")
    try:
        return "".join(inspect.findsource(function)[0])  # type: ignore[arg-type]
    except (OSError, TypeError):
        code = getattr(function, "__code__", None)
        return repr((code.co_code, code.co_consts) if code else function)
