"""Share a batch of seeds among the local devices. No seed ever needs another's data."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from grim_jax.stage import PyTree, iterations

_BY_SEED = PartitionSpec("seeds")


@dataclass(frozen=True)
class Layout:
    """Devices hold equally many rows. One that is a seed short repeats a row, which is dropped."""

    seeds: int
    mesh: Mesh

    @property
    def share(self) -> int:
        """Rows per device."""
        return iterations(self.seeds, self.mesh.size)

    @property
    def rows(self) -> np.ndarray:
        """The seed in each row, by its place in the batch."""
        parts = np.array_split(np.arange(self.seeds), self.mesh.size)
        return np.concatenate([np.resize(part, self.share) for part in parts])

    def spread(self, tree: PyTree) -> PyTree:
        """Put arrays, whose first axis is seeds, on the devices. Those already there stay."""
        rows = self.rows
        tree = jax.tree.map(lambda x: x if len(x) == len(rows) else x[rows], tree)
        return jax.device_put(tree, NamedSharding(self.mesh, _BY_SEED))

    def gather(self, tree: PyTree) -> PyTree:
        """The seeds' rows, on the host."""
        tree, rows = jax.device_get(tree), self.rows
        if len(rows) == self.seeds:
            return tree
        return jax.tree.map(lambda x: x[np.unique(rows, return_index=True)[1]], tree)

    def each_seed(self, function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
        """Call a function that is written for one seed, where each seed's arrays are."""
        return _each_seed(function, self.mesh)(*self.spread(arguments))


def layout(seeds: int) -> Layout:
    """Every local device, or one per seed if those are fewer."""
    return Layout(seeds, Mesh(jax.local_devices()[:seeds], ("seeds",)))


def on_each_device(
    function: Callable[..., PyTree], mesh: Mesh, shared: PyTree = ()
) -> Callable[..., PyTree]:
    """`function(shared, *rows)`, called on each device with that device's rows alone.

    A sharded `jit` would not do: it gathers the arguments of an emulator's callback.
    """

    def call(*rows: PyTree) -> PyTree:
        specs = (PartitionSpec(), *[_BY_SEED] * len(rows))
        mapped = jax.shard_map(
            function, mesh=mesh, in_specs=specs, out_specs=_BY_SEED, check_vma=False
        )
        return mapped(shared, *rows)

    return call


def split_cpu(seeds: int) -> None:
    """Make a CPU up to one device per core: the fewest that give the smallest shares of seeds.

    A core that has seeds of its own is busier than one that helps with each small product. The
    count follows the machine, not the allocation, as it decides how sums are rounded. This must
    come before JAX's first computation and lasts for the whole process, so only commands ask.
    """
    chosen = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and jax.config.jax_num_cpu_devices < 0:  # type: ignore[attr-defined]
        share = iterations(seeds, os.cpu_count() or 1)
        try:
            jax.config.update("jax_num_cpu_devices", iterations(seeds, share))
        except RuntimeError:  # JAX has started already.
            return


@lru_cache(maxsize=16)
def _each_seed(function: Callable[..., PyTree], mesh: Mesh) -> Callable[..., PyTree]:
    return jax.jit(on_each_device(lambda _, *rows: jax.vmap(function)(*rows), mesh))
