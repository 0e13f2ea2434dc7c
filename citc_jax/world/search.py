"""A breadth-first search for every state that a world can reach. A state is known by its bytes."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.errors import UserError
from citc_jax.world.indexed import AnyState, Outcomes

MAX_STATES = 1_000_000
MAX_ENTRIES = 2**26
"""Of the policy table, (actions + 1) × actions for each state, and of the table of outcomes."""
MAX_ACTIONS = MAX_OUTCOMES = 64
MAX_DEPTH = 5000
"""The most steps from the starts to any state."""
BATCH, BATCH_BYTES = 1024, 2**22
"""The most states that are stepped at once, and the most bytes in all their outcomes."""
COMPARED_STATES = 10_000


class Moves(NamedTuple):
    """Arrays [state, action, outcome]. An outcome of no chance leads to a state that is known."""

    successor: np.ndarray  # int
    reward: np.ndarray  # float32
    chance: np.ndarray  # float32


class Graph(NamedTuple):
    """Terminal states absorb here, whatever the world's own step does with them."""

    states: AnyState  # NumPy arrays [state, ...]
    starts: np.ndarray  # int [start], with any repeats
    moves: Moves
    done: np.ndarray  # bool [state]


def most_states(actions: int, outcomes: int = 1) -> int:
    return min(MAX_STATES, MAX_ENTRIES // (actions * max(actions + 1, outcomes)))


def search(
    starts: AnyState,
    outcomes: Callable[[AnyState, jax.Array], Outcomes],
    actions: int,
    *,
    limit: int = MAX_STATES,
    condense: Callable[[Moves], Moves] = lambda moves: moves,
    fields: Callable[[AnyState], Any] = lambda states: states,
    remedy: str = "",
) -> Graph:
    """All that follows from `starts`, a batch of states in NumPy arrays.

    `condense` may merge the outcomes of a batch as it is found. Where there is too much, the error
    names the most varied of the states' `fields`, and ends with `remedy`.
    """
    codec, step = Codec(starts), jax.jit(jax.vmap(_every_action(outcomes, actions)))
    listed = jax.eval_shape(step, first_rows(starts, 1))[0].chance.shape[-1]
    size = int(np.clip(BATCH_BYTES // (codec.size * actions * listed), 1, BATCH))
    numbers: dict[bytes, int] = {}

    def number(states: AnyState) -> np.ndarray:
        return np.array([numbers.setdefault(key, len(numbers)) for key in codec.keys(states)])

    def refusal(problem: str) -> UserError:
        found = codec.states(queue[:: 1 + len(queue) // COMPARED_STATES])
        return UserError(f"{problem}: {most_varied(fields(found))} keeps changing{remedy}")

    first, level_end, queue = number(starts), len(numbers), list(numbers)
    rows, ended, seen, depth, width = [], [], 0, 0, 1
    while seen < len(queue):
        batch = queue[seen : min(seen + size, level_end)]
        padded = codec.states(batch + batch[:1] * (size - len(batch)))
        (moved, reward, chance), done = first_rows(step(padded), len(batch))
        successor = number(jax.tree.map(lambda x: x.reshape(-1, *x.shape[3:]), moved))
        rows.append(condense(Moves(successor.reshape(chance.shape), reward, chance)))
        ended.append(done)
        queue += list(itertools.islice(reversed(numbers), len(numbers) - len(queue)))[::-1]
        if (seen := seen + len(batch)) == level_end:
            level_end, depth = len(queue), depth + 1
        if (width := max(width, rows[-1].chance.shape[-1])) > MAX_OUTCOMES:
            raise refusal(f"an action has more than {MAX_OUTCOMES} outcomes")
        if len(queue) > (most := min(limit, most_states(actions, width))):
            with_outcomes = f" of {width} outcomes" * (width > 1)
            why = f", the most with {actions} actions{with_outcomes}" * (most < limit)
            raise refusal(f"the world has more than {most:,} states{why}")
        if depth > MAX_DEPTH:
            raise refusal(f"the world still has new states {MAX_DEPTH:,} steps from its starts")
    moves = Moves(*map(np.concatenate, zip(*(_widened(x, width) for x in rows), strict=True)))
    if not np.isfinite(moves.reward).all():
        raise UserError("the world gives a reward that is not finite")
    return Graph(codec.states(queue), first, moves, np.concatenate(ended))


class Codec:
    """Between a batch of states and the bytes of each."""

    def __init__(self, example: AnyState) -> None:
        leaves, self._structure = jax.tree.flatten(example)
        self._record = np.dtype([("", x.dtype, x.shape[1:]) for x in leaves])
        self.size = self._record.itemsize

    def keys(self, states: AnyState) -> list[bytes]:
        records = np.rec.fromarrays(jax.tree.leaves(states), self._record)
        return np.asarray(records).view(f"V{self.size}").tolist()

    def states(self, keys: list[bytes]) -> AnyState:
        records = np.frombuffer(b"".join(keys), self._record)
        leaves = [records[name].copy() for name in self._record.names or ()]
        return jax.tree.unflatten(self._structure, leaves)


def most_varied(states: AnyState) -> str:
    """The field that has the most values in a batch of states, as words for a message."""
    counts = {
        jax.tree_util.keystr(path, simple=True, separator="."): len({row.tobytes() for row in leaf})
        for path, leaf in jax.tree.leaves_with_path(states)
    }
    return f"the field `{max(counts, key=counts.__getitem__)}`" if counts else "the observation"


def first_rows(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda x: np.asarray(x)[:count], tree)


def _every_action(
    outcomes: Callable[[AnyState, jax.Array], Outcomes], actions: int
) -> Callable[[AnyState], tuple[Outcomes, jax.Array]]:
    """From a state to its outcomes [action, outcome], and whether it is terminal."""

    def expand(state: AnyState) -> tuple[Outcomes, jax.Array]:
        moved, reward, chance = jax.vmap(outcomes, (None, 0))(state, jnp.arange(actions))
        done = jnp.asarray(state.done, bool)
        stays = done | (chance == 0)

        def kept(old: jax.Array, new: jax.Array) -> jax.Array:
            return jnp.where(stays.reshape(stays.shape + (1,) * old.ndim), old, new)

        reward = jnp.where(stays, 0, reward).astype(jnp.float32)
        chance = jnp.where(done, jnp.arange(chance.shape[1]) == 0, chance).astype(jnp.float32)
        return Outcomes(jax.tree.map(kept, state, moved), reward, chance), done

    return expand


def _widened(moves: Moves, width: int) -> Moves:
    """With further outcomes of no chance."""
    extra = (0, 0), (0, 0), (0, width - moves.chance.shape[-1])
    return Moves(np.pad(moves.successor, extra, "edge"), *(np.pad(x, extra) for x in moves[1:]))
