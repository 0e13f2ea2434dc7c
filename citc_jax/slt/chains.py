"""Many chains at once: vmapped in groups, and spread over devices."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from jax.tree_util import Partial

from citc_jax.slt import sampler as psgld
from citc_jax.slt.sampler import PSGLD, Chain, Pytree

MAX_BLOCK = 1024
"""The most steps in one dispatch."""


class Layout(NamedTuple):
    """Where chains run. It changes their cost, and not their random numbers."""

    mesh: Mesh | None = None  # a one-dimensional mesh, whose devices share the chains
    group: int | None = None  # the most chains that one device vmaps together


@functools.partial(jax.jit, static_argnames="chains")
def init_chains(centre: Pytree, chains: int) -> Chain:
    """`chains` chains at w*, stacked on a first axis."""
    return jax.tree.map(lambda x: jnp.broadcast_to(x, (chains, *x.shape)), psgld.init(centre))


@functools.partial(jax.jit, static_argnames="layout")
def advance_chains(
    key: jax.Array,
    chains: Chain,
    centre: Pytree,
    loss: Partial,
    sampler: PSGLD,
    first: jax.Array,
    count: jax.Array,
    layout: Layout = Layout(),  # noqa: B008
) -> tuple[Chain, jax.Array]:
    """Takes `count` ≤ `MAX_BLOCK` steps, numbered from `first`.

    Returns the chains and their losses [chain, MAX_BLOCK], of which the first `count` are filled.
    A loss is NaN once its chain has left the finite numbers. Step t of chain c draws from
    `fold_in(fold_in(key, c), t)`, whatever the blocks and however many chains there are.

    `loss` is a `LossEstimator` in a `Partial`, so that the arrays it holds are traced.
    """
    shared = key, centre, loss, sampler, first, count
    total = len(chains.position)
    if layout.mesh is None or layout.mesh.size == 1:
        return _advance_in_groups(layout.group, jnp.arange(total), chains, shared)
    axis = layout.mesh.axis_names

    @jax.shard_map(mesh=layout.mesh, in_specs=(P(axis), P(), P()), out_specs=P(), check_vma=False)
    def share(indices: jax.Array, chains: Chain, shared: tuple) -> tuple[Chain, jax.Array]:
        mine = jax.tree.map(lambda x: x[indices], chains)
        results = _advance_in_groups(layout.group, indices, mine, shared)
        return jax.lax.all_gather(results, axis, tiled=True)

    # Every device takes as many chains as the busiest; the spare ones are thrown away.
    indices = jnp.arange(math.ceil(total / layout.mesh.size) * layout.mesh.size) % total
    return jax.tree.map(lambda x: x[:total], share(indices, chains, shared))


def _advance_in_groups(
    group: int | None, indices: jax.Array, chains: Chain, shared: tuple
) -> tuple[Chain, jax.Array]:
    size = min(group or len(indices), len(indices))
    return jax.lax.map(
        lambda own: _advance(*own, *shared), (indices, chains), batch_size=size if size > 1 else None
    )


def _advance(
    index: jax.Array,
    chain: Chain,
    key: jax.Array,
    centre: Pytree,
    loss: Partial,
    sampler: PSGLD,
    first: jax.Array,
    count: jax.Array,
) -> tuple[Chain, jax.Array]:
    chain_key = jax.random.fold_in(key, index)

    def step(i: jax.Array, carry: tuple[Chain, jax.Array]) -> tuple[Chain, jax.Array]:
        chain, losses = carry
        step_key = jax.random.fold_in(chain_key, first + i)
        moved, value = psgld.step(step_key, chain, centre, loss, sampler)
        finite = jnp.isfinite(chain.position + chain.mean_square).all()
        return moved, losses.at[i].set(jnp.where(finite, value, jnp.nan))

    return jax.lax.fori_loop(0, count, step, (chain, jnp.zeros(MAX_BLOCK)))
