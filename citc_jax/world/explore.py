"""A researcher's own world: the checks of what they wrote, and the graph that follows from it."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.errors import UserError, first_line
from citc_jax.world.indexed import AnyState, Outcomes, certain, lookup
from citc_jax.world.search import MAX_ACTIONS, MAX_OUTCOMES, Graph, most_states, search

CHANCE_TOLERANCE = 1e-5
"""How far from 1 the float32 chances of an action's outcomes may sum."""
_OUTCOMES_FORM = "the world's outcomes must return a list of (chance, next state, reward)"


class FiniteWorld(Protocol):
    """What a researcher writes, with one of two more methods.

    `step(state, action)` gives the next state and the reward. In a stochastic world,
    `outcomes(state, action)` gives a list of (chance, next state, reward) instead. These and
    `observe` are pure JAX functions of one state.
    """

    @property
    def num_actions(self) -> int: ...

    def starts(self) -> Iterable[AnyState]:
        """The states in which an episode may start."""

    def observe(self, state: AnyState) -> jax.Array:
        """What the network sees."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ExploredWorld:
    """A world whose states have all been found."""

    name: str
    graph: Graph = field(repr=False)
    observe: Callable[[jax.Array], jax.Array] = field(repr=False)  # from a state's number
    start_chances: np.ndarray | None = field(default=None, repr=False)  # None if they are equal
    time_limit: int | None = None  # the most steps that an episode can have, at any horizon


def explore(world: FiniteWorld) -> ExploredWorld:
    """Tries every action in every state that the starts lead to."""
    _require_members(world)
    actions, limit = world.num_actions, most_states(world.num_actions)
    listed = list(itertools.islice(world.starts(), limit + 1))
    if not listed:
        raise UserError("the world's starts() gives no state")
    if len(listed) > limit:
        raise UserError(f"the world has more than {limit:,} states, the most with its actions")
    if not hasattr(listed[0], "done"):
        raise UserError("the world's states need an attribute `done`, as a field or a property")
    first = jax.tree.map(lambda *leaves: _narrowed(np.array(leaves)), *listed)
    graph = search(first, functools.partial(_outcomes, world), actions)
    _require_distributions(graph)
    observe = functools.partial(_observe, world, graph.states)
    return ExploredWorld(name=type(world).__name__, graph=graph, observe=observe)


def numbered(states: AnyState, number: jax.Array) -> AnyState:
    """Those of a graph's states that have these numbers."""
    return jax.tree.map(lambda x: lookup(x, number), states)


def require_action_count(count: Any) -> None:
    if count not in range(2, MAX_ACTIONS + 1):
        raise UserError(f"num_actions must be from 2 to {MAX_ACTIONS}, not {count!r}")


def _observe(world: FiniteWorld, states: AnyState, number: jax.Array) -> jax.Array:
    return world.observe(numbered(states, number))


def _outcomes(world: Any, state: AnyState, action: jax.Array) -> Outcomes:
    method = "outcomes" if callable(getattr(world, "outcomes", None)) else "step"
    try:
        result = getattr(world, method)(state, action)
        result = list(result) if isinstance(result, Iterator) else result
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise UserError(
            f"the world's {method} must be a JAX function, with jnp.where for `if` and JAX arrays "
            f"for tables: {first_line(error)}"
        ) from error
    if method == "step":
        if not (type(result) is tuple and len(result) == 2 and _is_scalar(result[1])):
            raise UserError("the world's step must return the next state and a scalar reward")
        triples = [(1.0, *result)]
    else:
        triples = _as_triples(result)
    before = _types(state)
    for _, moved, _ in triples:
        if (after := _types(moved)) != before:
            raise UserError(
                f"the world's {method} turns a state {before} into {after}: keep its types"
            )
    each = [
        certain(moved, reward)._replace(chance=jnp.asarray(chance, jnp.float32)[None])
        for chance, moved, reward in triples
    ]
    return jax.tree.map(lambda *x: jnp.concatenate(x), *each)


def _as_triples(result: Any) -> list[Any]:
    """From a list of (chance, state, reward), or from those three as arrays [outcome]."""
    if isinstance(result, Outcomes):
        result = result.chance, result.state, result.reward
    if not isinstance(result, list | tuple):
        raise UserError(_OUTCOMES_FORM)
    if len(result) == 3 and getattr(result[0], "ndim", 0) == 1:
        count = len(result[0])
        if any(jnp.shape(x)[:1] != (count,) for x in jax.tree.leaves(result)):
            raise UserError(f"{_OUTCOMES_FORM}, or those three as arrays of one length")
        result = [jax.tree.map(lambda x, at=at: x[at], result) for at in range(count)]
    for each in result:
        is_triple = isinstance(each, list | tuple) and len(each) == 3
        if not (is_triple and _is_scalar(each[0]) and _is_scalar(each[2])):
            raise UserError(_OUTCOMES_FORM)
    if not 1 <= len(result) <= MAX_OUTCOMES:
        raise UserError(f"an action needs from 1 to {MAX_OUTCOMES} outcomes, not {len(result)}")
    return list(result)


def _require_distributions(graph: Graph) -> None:
    chance = graph.moves.chance
    least, total = chance.min(axis=-1), chance.sum(axis=-1, dtype=np.float64)
    if len(faults := np.argwhere((least < 0) | ~(np.abs(total - 1) <= CHANCE_TOLERANCE))):
        number, action = faults[0]
        state = jax.tree.map(lambda x: x[number].tolist(), graph.states)
        fault = f"sum to {total[number, action]:.6g}, and must sum to 1"
        if least[number, action] < 0:
            fault = f"include {least[number, action]:.6g}, and none may be negative"
        raise UserError(f"the chances of action {action} in {str(state)[:200]} {fault}")


def _is_scalar(value: Any) -> bool:
    return isinstance(value, int | float) or getattr(value, "shape", None) == ()


def _types(state: AnyState) -> AnyState:
    return jax.tree.map(lambda x: f"{jnp.result_type(x)}{list(jnp.shape(x))}", state)


def _narrowed(array: np.ndarray) -> np.ndarray:
    """In the type that JAX would give it."""
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype))


def _require_members(world: Any) -> None:
    kind = type(world).__name__
    if isinstance(world, type):
        raise UserError(f"world must be an instance: write {world.__name__}()")
    if hasattr(world, "step_env") and not hasattr(world, "starts"):
        raise UserError(f"{kind} is a gymnax environment: pass world=from_gymnax(env, params)")
    for name in ("num_actions", "starts", "observe"):
        if not hasattr(world, name):
            raise UserError(f"a world needs `{name}`, and {kind} has none")
    if not any(callable(getattr(world, name, None)) for name in ("step", "outcomes")):
        raise UserError(f"a world needs `step` or `outcomes`, and {kind} has neither")
    require_action_count(world.num_actions)
