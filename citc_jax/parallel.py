"""Independent jobs, such as chains or seeds: vmapped in groups, and spread over devices."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

Tree = TypeVar("Tree")
AXIS = "devices"


class Layout(NamedTuple):
    """Where jobs run. It changes their cost, and not their random numbers."""

    mesh: Mesh | None = None  # from `mesh_of`; its devices share the jobs
    group: int | None = None  # the most jobs that one device vmaps together; None is no limit

    def place(self, tree: Tree) -> Tree:
        """A copy on every device, as jitted functions return their results."""
        return jax.device_put(tree, self.mesh and NamedSharding(self.mesh, P()))


def unroll() -> int:
    """For scans of many tiny steps. On an accelerator, a loop's turn costs more than its work."""
    return 1 if jax.default_backend() == "cpu" else 8


def mesh_of(devices: Sequence[jax.Device]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,))


def map_jobs(job: Callable[..., Any], layout: Layout, jobs: Any, *shared: Any) -> Any:
    """Stacks `job(own, *shared)` for each `own` on the first axis of the pytree `jobs`."""
    total = len(jax.tree.leaves(jobs)[0])

    def in_groups(jobs: Any, count: int, shared: tuple) -> Any:
        size = min(layout.group or count, count)
        batch_size = size if size > 1 else None
        return jax.lax.map(lambda own: job(own, *shared), jobs, batch_size=batch_size)

    if layout.mesh is None or layout.mesh.size == 1:
        return in_groups(jobs, total, shared)
    each = math.ceil(total / layout.mesh.size)

    @jax.shard_map(mesh=layout.mesh, in_specs=P(), out_specs=P(), check_vma=False)
    def share(jobs: Any, shared: tuple) -> Any:
        # Every device takes as many jobs as the busiest; the repeats are thrown away.
        mine = (jax.lax.axis_index(AXIS) * each + jnp.arange(each)) % total
        results = in_groups(jax.tree.map(lambda x: x[mine], jobs), each, shared)
        return jax.lax.all_gather(results, AXIS, tiled=True)

    return jax.tree.map(lambda x: x[:total], share(jobs, shared))
