"""Many chains at once, many steps to a dispatch."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from citc_jax.parallel import Layout, map_jobs
from citc_jax.slt.target import Draw, Sampler, Target

MAX_BLOCK = 1024
"""The most steps in one dispatch."""
Traces = dict[str, np.ndarray]
"""Draws, as arrays [chain, draw, ...]."""


class Ensemble(NamedTuple):
    """All that stays fixed while chains run.

    Step t of chain c draws from `fold_in(fold_in(key, c), t)`, whatever the blocks, the layout
    and the number of chains. Chain c of every sampler gets the same random numbers.
    """

    keys: jax.Array  # [chain]
    samplers: Sampler  # each setting is an array [chain]
    target: Target


def make_ensemble(
    key: jax.Array, samplers: Sequence[Sampler], chains: int, target: Target, layout: Layout
) -> Ensemble:
    """`chains` chains for each of `samplers`, which are of one kind, one sampler after another."""
    numbers = np.tile(np.arange(chains), len(samplers))
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)
    kind = jnp.result_type(*jax.tree.leaves(target.centre))
    stacked = jax.tree.map(lambda *values: np.repeat(np.array(values, kind), chains), *samplers)
    return layout.place(Ensemble(keys, stacked, target))


@functools.partial(jax.jit, static_argnames="layout")
def init_chains(ensemble: Ensemble, layout: Layout) -> Any:
    """The samplers' states at w*, stacked on a first axis."""
    return map_jobs(_init, layout, (ensemble.keys, ensemble.samplers), ensemble.target)


def advance_chains(
    ensemble: Ensemble, states: Any, first: int, count: int, layout: Layout
) -> tuple[Any, Traces]:
    """Takes `count` ≤ `MAX_BLOCK` steps, numbered from `first`.

    A chain's loss is NaN once it has left the finite numbers.
    """
    states, draws = _block(ensemble, layout.place(states), first, count, layout)
    return states, {name: np.array(np.asarray(x)[:, :count]) for name, x in draws.items()}


def join(blocks: Sequence[Mapping[str, np.ndarray]]) -> Traces:
    """Consecutive blocks of draws as one."""
    return {name: np.concatenate([block[name] for block in blocks], axis=1) for name in blocks[-1]}


def _init(own: tuple[jax.Array, Sampler], target: Target) -> Any:
    key, sampler = own
    return sampler.init(jax.random.fold_in(key, np.uint32(2**32 - 1)), target)  # No step's number.


@functools.partial(jax.jit, static_argnames="layout")
def _block(
    ensemble: Ensemble, states: Any, first: ArrayLike, count: ArrayLike, layout: Layout
) -> tuple[Any, Draw]:
    jobs = ensemble.keys, ensemble.samplers, states
    return map_jobs(_advance, layout, jobs, ensemble.target, first, count)


def _advance(
    own: tuple[jax.Array, Sampler, Any], target: Target, first: jax.Array, count: jax.Array
) -> tuple[Any, Draw]:
    key, sampler, start = own

    @jax.jit  # Traced once, for its shapes and for the loop.
    def step(key: jax.Array, sampler: Sampler, state: Any, target: Target) -> tuple[Any, Draw]:
        state, draw = sampler.step(key, state, target)
        loss = jnp.where(jnp.isfinite(draw["distance"]), draw["loss"], jnp.nan)
        return state, draw | {"loss": loss}

    def record(index: jax.Array, carry: tuple[Any, Draw]) -> tuple[Any, Draw]:
        state, draw = step(jax.random.fold_in(key, first + index), sampler, carry[0], target)
        return state, {name: x.at[index].set(draw[name]) for name, x in carry[1].items()}

    _, shapes = step.eval_shape(key, sampler, start, target)
    empty = {name: jnp.zeros((MAX_BLOCK, *x.shape), x.dtype) for name, x in shapes.items()}
    return jax.lax.fori_loop(0, count, record, (start, empty))
