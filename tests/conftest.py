import gc
import os
import signal
from tempfile import TemporaryDirectory
from unittest.mock import patch

# The tests' programs are tiny, so compiling is most of their time.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
if "PYTEST_XDIST_WORKER" not in os.environ:  # Workers and commands share what any has compiled.
    PROGRAMS = TemporaryDirectory()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = PROGRAMS.name
    os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(10**9)  # Given a size, JAX locks the folder.
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"

import jax
import pytest
from hypothesis import settings

from grim_jax.engine import compiling
from grim_jax.engine.threefry import use_fewer_kernels

use_fewer_kernels()  # As commands do, so that they and the tests share programs.
compiling.MAPS = 55_000  # Some tests count compilations, so drop programs between files instead.
gc.set_threshold(100_000)  # Tracing makes many objects, and few of them are in cycles.

# There are four devices, and a test sees one of them unless it asks the `devices` fixture for more.
jax.config.update("jax_num_cpu_devices", 4)
jax.local_devices = lambda *args, **kwargs: jax.devices()[:1]

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
# A shell's background job starts with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that the workers end together."""
    slow = {item.path for item in items if item.get_closest_marker("system")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(autouse=True, scope="module")
def room_for_programs():
    with patch.object(compiling, "MAPS", 25_000):
        compiling.release_programs()


@pytest.fixture
def toy_games(monkeypatch):
    """Runs play `Signal` in place of MinAtar. Edit the returned dict to swap a game's rules."""
    from tests.toys import Signal, use_games

    names = ["minatar/breakout", "minatar/space_invaders", "minatar/freeway"]
    games = {name: Signal(channel) for channel, name in enumerate(names)}
    use_games(games, monkeypatch.setattr)
    return games


@pytest.fixture
def devices(monkeypatch):
    """Call it with the number of local devices that runs are to find."""
    return lambda n: monkeypatch.setattr(jax, "local_devices", lambda *_, **__: jax.devices()[:n])


@pytest.fixture
def optimised_commands(monkeypatch):
    """Child processes compile their stages as users' do, which pays in runs of real length."""
    flags = os.environ.get("XLA_FLAGS", "")
    monkeypatch.setenv("XLA_FLAGS", flags.replace("--xla_backend_optimization_level=0", ""))


@pytest.fixture
def no_page(monkeypatch):
    """Runs skip `report.html`, whose figures would be most of their time."""
    monkeypatch.setattr("grim_jax.api.write_page", lambda *arguments: None)


@pytest.fixture
def compiled():
    """A list that grows by the name of each program that XLA compiles."""
    import jax.monitoring

    names = []

    def note(event, seconds, **facts):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(facts["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(note)
    yield names
    jax.monitoring.unregister_event_duration_listener(note)
