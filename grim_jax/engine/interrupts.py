"""Hold Ctrl-C and SIGTERM back until a chunk ends.

Raised inside an emulator's callback, an interrupt would surface as an XLA error, and take the
state that is to be saved with it.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_asked = threading.Event()


@contextmanager
def held() -> Iterator[None]:
    """Inside, either signal only makes `check` raise. Handlers of the caller's own are left be."""
    usual = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    in_main = threading.current_thread() is threading.main_thread()
    ours = {
        number: handler
        for number, default in usual.items()
        if in_main
        and (handler := signal.getsignal(number)) in (default, signal.default_int_handler)
    }
    for number in ours:
        signal.signal(number, lambda *_: _asked.set())
    try:
        yield
        if ours:
            check()
    finally:
        for number, handler in ours.items():
            signal.signal(number, handler)
        if ours:
            _asked.clear()


def check() -> None:
    if _asked.is_set():
        raise KeyboardInterrupt
