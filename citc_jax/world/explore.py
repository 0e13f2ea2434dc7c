"""Finding every state of a researcher's own world, by trying every action from its starts."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.errors import UserError
from citc_jax.world.indexed import AnyState

MAX_STATES = 1_000_000
MAX_ENTRIES = 2**26
"""Of the policy table, which has (actions + 1) × actions for each state."""
MAX_ACTIONS = 64
MAX_DEPTH = 5000
"""The most steps from the starts to any state."""
BATCH = 1024


class FiniteWorld(Protocol):
    """What a researcher writes. `step` and `observe` are pure JAX functions of one state."""

    @property
    def num_actions(self) -> int: ...

    def starts(self) -> Iterable[AnyState]:
        """The states in which an episode may start."""

    def step(self, state: AnyState, action: jax.Array) -> tuple[AnyState, jax.Array]:
        """The next state and the reward."""

    def observe(self, state: AnyState) -> jax.Array:
        """What the network sees."""


class Graph(NamedTuple):
    """Terminal states absorb here, whatever the world's own step does with them."""

    states: AnyState  # NumPy arrays [state, ...]
    starts: np.ndarray  # int [start]
    successor: np.ndarray  # int [state, action]
    reward: np.ndarray  # float32 [state, action]
    done: np.ndarray  # bool [state]


def explore(world: FiniteWorld) -> Graph:
    """A breadth-first search. A state is known by its bytes."""
    _require_members(world)
    actions = world.num_actions
    limit = min(MAX_STATES, MAX_ENTRIES // (actions * (actions + 1)))
    too_many = f"the world has more than {limit:,} states, which is the most with {actions} actions"
    listed = list(itertools.islice(world.starts(), limit + 1))
    if not 1 <= len(listed) <= limit:
        raise UserError(too_many if listed else "the world's starts() gives no state")
    first = jax.tree.map(lambda *leaves: _narrowed(np.array(leaves)), *listed)
    codec, step = _Codec(first), _batched_step(world)

    numbers: dict[bytes, int] = {}

    def number(states: AnyState) -> np.ndarray:
        return np.array([numbers.setdefault(key, len(numbers)) for key in codec.keys(states)])

    starts, rows, level_end, depth = number(first), [], len(numbers), 0
    queue, seen = list(numbers), 0
    while seen < len(queue):
        batch = queue[seen : min(seen + BATCH, level_end)]
        padded = codec.states(batch + batch[:1] * (BATCH - len(batch)))
        moved, reward, done = _head(step(padded), len(batch))
        successor = number(jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), moved))
        rows.append((successor.reshape(-1, actions), reward, done))
        queue += list(itertools.islice(reversed(numbers), len(numbers) - len(queue)))[::-1]
        if (seen := seen + len(batch)) == level_end:
            level_end, depth = len(queue), depth + 1
        if len(queue) > limit:
            raise UserError(too_many)
        if depth > MAX_DEPTH:
            raise UserError(f"the world still has new states {MAX_DEPTH:,} steps from its starts")
    graph = Graph(codec.states(queue), starts, *map(np.concatenate, zip(*rows, strict=True)))
    if not np.isfinite(graph.reward).all():
        raise UserError("the world's step gives a reward that is not finite")
    return graph


class _Codec:
    """Between a batch of states and the bytes of each."""

    def __init__(self, example: AnyState) -> None:
        leaves, self._structure = jax.tree.flatten(example)
        self._record = np.dtype([("", x.dtype, x.shape[1:]) for x in leaves])

    def keys(self, states: AnyState) -> list[bytes]:
        records = np.rec.fromarrays(jax.tree.leaves(states), self._record)
        return np.asarray(records).view(f"V{self._record.itemsize}").tolist()

    def states(self, keys: list[bytes]) -> AnyState:
        records = np.frombuffer(b"".join(keys), self._record)
        leaves = [records[name].copy() for name in self._record.names or ()]
        return jax.tree.unflatten(self._structure, leaves)


def _batched_step(world: FiniteWorld) -> Callable[[AnyState], Any]:
    """From states to their next states and rewards [state, action], and whether they are done."""

    def step_all(state: AnyState) -> tuple[AnyState, jax.Array, jax.Array]:
        if not hasattr(state, "done"):
            raise UserError("the world's states need an attribute `done`, as a field or a property")
        result = jax.vmap(world.step, (None, 0))(state, jnp.arange(world.num_actions))
        if not (type(result) is tuple and len(result) == 2 and jnp.ndim(result[1]) == 1):
            raise UserError("the world's step must return the next state and a scalar reward")
        moved, reward = result
        before = jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", state)
        after = jax.tree.map(lambda x: f"{x.dtype}{list(x.shape[1:])}", moved)
        if before != after:
            raise UserError(f"the world's step turns a state {before} into {after}: keep its types")
        done = jnp.asarray(state.done, bool)
        moved = jax.tree.map(lambda old, new: jnp.where(done, old, new), state, moved)
        return moved, jnp.where(done, 0, reward).astype(jnp.float32), done

    return jax.jit(jax.vmap(step_all))


def _head(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda x: np.asarray(x)[:count], tree)


def _narrowed(array: np.ndarray) -> np.ndarray:
    """In the type that JAX would give it."""
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype))


def _require_members(world: Any) -> None:
    if isinstance(world, type):
        raise UserError(f"world must be an instance: write {world.__name__}()")
    for name in ("num_actions", "starts", "step", "observe"):
        if not hasattr(world, name):
            raise UserError(f"a world needs `{name}`, and {type(world).__name__} has none")
    if world.num_actions not in range(2, MAX_ACTIONS + 1):
        raise UserError(f"num_actions must be from 2 to {MAX_ACTIONS}, not {world.num_actions!r}")
