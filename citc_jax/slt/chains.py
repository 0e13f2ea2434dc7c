"""Many chains at once, many steps to a dispatch."""

import functools

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jax.typing import ArrayLike

from citc_jax.parallel import Layout, map_jobs
from citc_jax.slt import sampler as psgld
from citc_jax.slt.sampler import PSGLD, Chain, Pytree

MAX_BLOCK = 1024
"""The most steps in one dispatch."""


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
    first: ArrayLike,
    count: ArrayLike,
    layout: Layout,
) -> tuple[Chain, jax.Array]:
    """Takes `count` ≤ `MAX_BLOCK` steps, numbered from `first`.

    Returns the chains and their losses [chain, MAX_BLOCK], of which the first `count` are filled.
    A loss is NaN once its chain has left the finite numbers. Step t of chain c draws from
    `fold_in(fold_in(key, c), t)`, whatever the blocks and however many chains there are.

    `loss` is a `LossEstimator` in a `Partial`, so that the arrays it holds are traced.
    """
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(len(chains.position)))
    return map_jobs(_advance, layout, (keys, chains), centre, loss, sampler, first, count)


def _advance(
    own: tuple[jax.Array, Chain],
    centre: Pytree,
    loss: Partial,
    sampler: PSGLD,
    first: jax.Array,
    count: jax.Array,
) -> tuple[Chain, jax.Array]:
    key, start = own

    def step(index: jax.Array, carry: tuple[Chain, jax.Array]) -> tuple[Chain, jax.Array]:
        chain, losses = carry
        step_key = jax.random.fold_in(key, first + index)
        moved, value = psgld.step(step_key, chain, centre, loss, sampler)
        finite = jnp.isfinite(jnp.sum(chain.position + chain.mean_square))
        return moved, losses.at[index].set(jnp.where(finite, value, jnp.nan))

    return jax.lax.fori_loop(0, count, step, (start, jnp.zeros(MAX_BLOCK)))
