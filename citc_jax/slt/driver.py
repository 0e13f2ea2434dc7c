"""The one loop that runs chains: many at once, in blocks of steps that follow the clock."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from citc_jax.pacing import Pacer
from citc_jax.parallel import Layout, map_jobs
from citc_jax.slt.target import Draw, Target

MAX_BLOCK = 1024
"""The most steps in one dispatch."""
UNUSED_NUMBER = np.uint32(2**32 - 1)
"""No chain and no step has it, so a key that is folded with it is free for another use."""
Traces = dict[str, np.ndarray]
"""Draws, as arrays [chain, draw, ...]."""


def key_from_seed(seed: int) -> jax.Array:
    """Each seed has its own, though JAX alone keeps only a seed's lowest 32 bits."""
    rest, lowest = divmod(int(seed), 2**32)
    key = jax.random.key(lowest)
    while rest:
        rest, word = divmod(rest, 2**32)
        key = jax.random.fold_in(jax.random.fold_in(key, UNUSED_NUMBER - 2), np.uint32(word))
    return key


class Ensemble(NamedTuple):
    """All that stays fixed while chains run.

    Step t of chain c draws from `fold_in(fold_in(key, c), t)`, whatever the blocks, the layout
    and the number of chains.
    """

    key: jax.Array
    sampler: Any  # with `init` and `step`
    target: Target
    chains: int
    layout: Layout

    def keys(self) -> jax.Array:
        """[chain]."""
        return jax.vmap(jax.random.fold_in, (None, 0))(self.key, np.arange(self.chains))

    def operands(self) -> tuple[Layout, jax.Array, Any, Target]:
        """On their devices. The sampler's settings are traced, in the precision of the weights."""
        kind = jnp.result_type(*jax.tree.leaves(self.target.centre))
        sampler = jax.tree.map(lambda x: np.array(x, kind), self.sampler)
        return (
            self.layout,
            self.layout.deal(self.keys()),
            *self.layout.place((sampler, self.target)),
        )


@dataclass(frozen=True)
class Walk:
    """Chains, where they stand, and what they have drawn."""

    ensemble: Ensemble
    states: Any = None  # as the layout deals them out; None until they start
    blocks: tuple[Traces, ...] = ()

    @property
    def steps(self) -> int:
        return sum(block["loss"].shape[1] for block in self.blocks)

    @functools.cached_property
    def traces(self) -> Traces:
        """A trace that earlier blocks did not record is NaN there."""

        def part(block: Traces, name: str) -> np.ndarray:
            return block[name] if name in block else np.full(block["loss"].shape, np.nan)

        names = self.blocks[-1] if self.blocks else ()
        return {name: np.hstack([part(block, name) for block in self.blocks]) for name in names}

    def chain_states(self) -> Any:
        """The states [chain, ...], on the host."""
        return jax.tree.map(lambda x: np.asarray(x)[: self.ensemble.chains], self.states)

    def state_shapes(self) -> Any:
        """The form of one chain's state."""
        key, sampler, target, _, _ = self.ensemble
        return jax.eval_shape(_init, (key, target.origin), sampler, target)

    def started(self, positions: ArrayLike) -> "Walk":
        """At `positions` [chain, weight], with nothing drawn."""
        starts = self.ensemble.layout.deal(positions)
        return Walk(self.ensemble, _init_all(*self.ensemble.operands(), starts))

    def restored(self, states: Any, traces: Traces) -> "Walk":
        """From an earlier walk's `chain_states` and `traces`."""
        return Walk(self.ensemble, self.ensemble.layout.deal(states), (traces,) if traces else ())

    def advance_to(self, steps: int, pacer: Pacer) -> Iterator["Walk"]:
        """The walk after each block, until it has taken `steps` steps."""
        walk, done = self, self.steps
        if done >= steps:
            return
        operands, chains = self.ensemble.operands(), self.ensemble.chains
        pacer.start_small()
        while done < steps:
            with pacer.block(steps - done) as count:
                states, draws = _block(*operands, walk.states, done, count)
                block = {name: np.asarray(x)[:chains, :count].copy() for name, x in draws.items()}
            walk, done = replace(walk, states=states, blocks=(*walk.blocks, block)), done + count
            yield walk


@functools.partial(jax.jit, static_argnames="layout")
def _init_all(layout: Layout, keys: jax.Array, sampler: Any, target: Target, starts: Any) -> Any:
    return map_jobs(_init, layout, (keys, starts), sampler, target)


def _init(own: tuple[jax.Array, jax.Array], sampler: Any, target: Target) -> Any:
    key, position = own
    return sampler.init(jax.random.fold_in(key, UNUSED_NUMBER), target, position)


@functools.partial(jax.jit, static_argnames="layout")
def _block(
    layout: Layout,
    keys: jax.Array,
    sampler: Any,
    target: Target,
    states: Any,
    first: ArrayLike,
    count: ArrayLike,
) -> tuple[Any, Draw]:
    """`count` ≤ `MAX_BLOCK` steps, numbered from `first`."""
    return map_jobs(_advance, layout, (keys, states), sampler, target, first, count)


def _advance(
    own: tuple[jax.Array, Any], sampler: Any, target: Target, first: jax.Array, count: jax.Array
) -> tuple[Any, Draw]:
    key, start = own
    step = jax.jit(type(sampler).step)  # Traced once, for its shapes and for the loop.

    def record(index: jax.Array, carry: tuple[Any, Draw]) -> tuple[Any, Draw]:
        state, draw = step(sampler, jax.random.fold_in(key, first + index), carry[0], target)
        return state, {name: x.at[index].set(draw[name]) for name, x in carry[1].items()}

    _, shapes = step.eval_shape(sampler, key, start, target)
    empty = {name: jnp.zeros((MAX_BLOCK, *x.shape), x.dtype) for name, x in shapes.items()}
    return jax.lax.fori_loop(0, count, record, (start, empty))
