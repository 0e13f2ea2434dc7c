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
    in_turn: bool = False  # jobs go one by one, and each may use the whole mesh

    def place(self, tree: Tree) -> Tree:
        """A copy on every device, as jitted functions return their results."""
        return jax.device_put(tree, self.mesh and NamedSharding(self.mesh, P()))


def unroll() -> int:
    """For scans of many tiny steps. On an accelerator, a loop's turn costs more than its work."""
    return 1 if jax.default_backend() == "cpu" else 8


def mesh_of(devices: Sequence[jax.Device]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,))


def spread(jobs: int, devices: Sequence[jax.Device], group: int) -> Layout:
    """A layout on the fewest devices that finish `jobs` jobs in the fewest turns."""
    turns = math.ceil(jobs / len(devices))
    return Layout(mesh_of(devices[: math.ceil(jobs / turns)]), group=max(group, 1))


def map_jobs(job: Callable[..., Any], layout: Layout, jobs: Any, *shared: Any) -> Any:
    """Stacks `job(own, *shared)` for each `own` on the first axis of the pytree `jobs`."""
    total = len(jax.tree.leaves(jobs)[0])
    devices = layout.mesh.size if layout.mesh and not layout.in_turn else 1
    each = math.ceil(total / devices)
    size = min(layout.group or each, each)
    job, batch_size = jax.jit(job), size if size > 1 else None
    if devices == 1:
        return jax.lax.map(lambda own: job(own, *shared), jobs, batch_size=batch_size)

    @jax.shard_map(mesh=layout.mesh, in_specs=P(), out_specs=P(), check_vma=False)
    def share(jobs: Any, shared: tuple) -> Any:
        def turn(index: jax.Array) -> Any:
            """A job's results, or zeros past the last job, where the devices' shares are uneven."""
            own = jax.tree.map(lambda x: x[index % total], jobs)
            zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(job, own, *shared))
            return jax.lax.cond(index < total, job, lambda *_: zeros, own, *shared)

        mine = jax.lax.axis_index(AXIS) * each + jnp.arange(each)
        return jax.lax.all_gather(jax.lax.map(turn, mine, batch_size=batch_size), AXIS, tiled=True)

    return jax.tree.map(lambda x: x[:total], share(jobs, shared))
