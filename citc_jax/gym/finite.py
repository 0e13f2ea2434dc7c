"""A finite gymnax environment as a world with exact regret."""

import functools
import logging
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.errors import UserError, require_count
from citc_jax.gym.draws import Draws, exact_draws, sampled_draws
from citc_jax.gym.environment import open_environment
from citc_jax.gym.reduced import Node, Reduced
from citc_jax.pacing import under_way
from citc_jax.world.explore import ExploredWorld, require_action_count
from citc_jax.world.indexed import Outcomes, lookup
from citc_jax.world.search import MAX_DEPTH, Codec, Graph, Moves, most_varied, search

log = logging.getLogger(__name__)

MAX_RESET_DRAWS, MAX_STEP_DRAWS = 2**16, 2**12
"""Past these many ways to turn out, a reset or a step is sampled."""
MAX_BYTES = 2**29
"""Of all states with their observations."""
MAX_UNSEEN = 0.01
"""The share of sampled starts that may occur only once, which estimates the share never seen."""
QUICK_DRAWS = 2
"""A search with this many draws for each action comes first, where the whole one is costly."""
REMEDY = "; gymnax_loss needs no table"


@dataclass(frozen=True, eq=False, kw_only=True)
class GymnaxWorld(ExploredWorld):
    """What `from_gymnax` gives. Both errors are 0 unless something had to be sampled."""

    chance_error: float  # a bound on the standard error of any chance
    reward_error: float  # the largest standard error of an action's mean reward


def from_gymnax(
    env: Any, params: Any = None, *, max_states: int = 100_000, samples: int = 10_000
) -> GymnaxWorld:
    """A `world=` with exact regret, from a gymnax environment that has finitely many states.

    Every state is found by search from the environment's own start distribution. A field of the
    state is set aside unless an observation, a reward or an episode's end can depend on it, so
    step counters, keys and statistics cost nothing. `starts=` sees such a field as None.

    An episode is never reset. It ends as in gymnax, at gymnax's time limit, or at the run's
    `horizon`, with a warning if that can come first. The network sees gymnax's observation: one-hot
    if it is `Discrete`, and as one flat array if it has several parts.

    Chances are read from the environment's code, exactly, if it draws with `jax.random.randint`,
    `bernoulli`, a single `choice` or `categorical`, or `uniform` that is only compared with
    thresholds. Gaussian noise in a reward is then left out, which changes no regret. For other
    draws, or those inside `lax.cond` or a loop, chances and mean rewards are sampled from fixed
    keys. A warning then gives their errors, as do the result's `chance_error` and `reward_error`,
    and regret is exact only for the sampled world.

    Args:
        env: A name such as `Catch-bsuite`, an environment with any wrappers, or the pair that
            `gymnax.make` returns. It needs from 2 to 64 discrete actions.
        params: The environment's parameters, or a dictionary of changes to its defaults.
        max_states: The search gives up past this many, or past 512 MiB of states and observations,
            and names the field that keeps changing. The limits of any own world hold too.
        samples: The draws of a reset, and of each action in each state, where they are sampled.
    """
    require_count("max_states", max_states)
    require_count("samples", samples, least=2)
    environment = open_environment(env, params)
    if (actions := environment.choices("action_space")) is None:
        raise UserError(
            f"{environment.name} has a continuous action space, and a table needs a discrete one"
            + REMEDY
        )
    require_action_count(actions)
    with under_way(f"finding the states of {environment.name}"):
        reduced = Reduced(environment)
        resets = exact_draws(reduced.reset, most=MAX_RESET_DRAWS)
        starts, start_chances = _starts(resets or sampled_draws(reduced.reset, samples))
        example = jax.tree.map(lambda x: x[0], starts)
        exact_steps = exact_draws(reduced.step, example, np.int32(0), most=MAX_STEP_DRAWS)
        steps = exact_steps or sampled_draws(reduced.step, samples)
        limit = min(max_states, MAX_BYTES // Codec(starts).size)
        if steps.size > 32 * QUICK_DRAWS:
            _search(starts, sampled_draws(reduced.step, QUICK_DRAWS), actions, limit)
        graph, reward_error = _search(starts, steps, actions, limit)

    chance_error = 0.0 if resets and exact_steps else 0.5 / samples**0.5
    if chance_error:
        log.warning(
            "the chances of %s could only be sampled, with a standard error of at most %.2g (%.2g "
            "for a mean reward): regret is exact for those, and samples= makes the errors smaller",
            *(environment.name, chance_error, reward_error),
        )
    categories = environment.choices("observation_space") if example.observation.size == 1 else None
    return GymnaxWorld(
        name=environment.name,
        graph=graph._replace(states=graph.states.fields),
        observe=functools.partial(_observe, graph.states.observation, categories),
        start_chances=start_chances,
        time_limit=_longest_episode(graph, reduced.time_limit),
        chance_error=chance_error,
        reward_error=reward_error,
    )


def _starts(draws: Draws) -> tuple[Node, np.ndarray]:
    """The different first nodes, and the chance of each."""
    nodes, _, chance = jax.device_get(jax.jit(draws.all)())
    nodes, chance = jax.tree.map(lambda x: x[chance > 0], (nodes, chance))
    codec, numbers = Codec(nodes), dict[bytes, int]()
    which = [numbers.setdefault(key, len(numbers)) for key in codec.keys(nodes)]
    if not draws.is_exact and np.sum(np.bincount(which) == 1) > MAX_UNSEEN * draws.size:
        raise UserError(
            f"{draws.size:,} resets gave {len(numbers):,} different states, and would give more: "
            f"{most_varied(nodes.fields)} keeps changing{REMEDY}"
        )
    return codec.states(list(numbers)), np.bincount(which, chance) / chance.sum(dtype=np.float64)


def _search(starts: Node, draws: Draws, actions: int, limit: int) -> tuple[Graph, float]:
    """The graph, and the largest standard error of a mean reward."""
    errors = [0.0]

    def condense(moves: Moves) -> Moves:
        if not draws.is_exact:
            spread = moves.reward.std(axis=-1, ddof=1, dtype=np.float64).max()
            errors.append(float(spread) / draws.size**0.5)
        return _merged(moves, by_reward=draws.is_exact)

    graph = search(
        starts,
        lambda node, action: Outcomes(*draws.all(node, action)),
        actions,
        limit=limit,
        condense=condense,
        fields=lambda nodes: nodes.fields,
        remedy=REMEDY,
    )
    return graph, max(errors)


def _merged(moves: Moves, *, by_reward: bool) -> Moves:
    """With one outcome for each successor, or for each successor and reward."""
    *shape, listed = moves.chance.shape
    successor, reward, chance = (x.reshape(-1, listed) for x in moves)
    rows, likeliest = np.arange(len(chance))[:, None], chance.argmax(axis=1, keepdims=True)
    successor, reward = (np.where(chance > 0, x, x[rows, likeliest]) for x in (successor, reward))
    order = np.lexsort((reward * by_reward, successor))
    successor, reward, chance = (x[rows, order] for x in (successor, reward, chance.astype(float)))
    differs = (np.diff(successor) != 0) | (by_reward & (np.diff(reward) != 0))
    place = np.pad(differs.cumsum(axis=1), ((0, 0), (1, 0)))
    width = place.max() + 1
    entry = (rows * width + place).ravel()
    total, paid = (
        np.bincount(entry, x.ravel(), len(rows) * width).reshape(*shape, width)
        for x in (chance, chance * reward)
    )
    merged = successor[:, :1].repeat(width, axis=1)
    merged[rows, place] = successor
    mean, share = paid / np.where(total > 0, total, 1), total / total.sum(axis=-1, keepdims=True)
    return Moves(merged.reshape(total.shape), mean.astype(np.float32), share.astype(np.float32))


def _longest_episode(graph: Graph, time_limit: int | None) -> int | None:
    """In steps, or None if episodes can go on for ever."""
    going = np.unique(graph.starts)
    for steps in range(1, min(time_limit or MAX_DEPTH, MAX_DEPTH) + 1):
        reached = np.unique(graph.moves.successor[going])
        going, before = reached[~graph.done[reached]], going
        if not going.size:
            return steps
        if np.isin(before, going).all():
            break
    return time_limit


def _observe(observations: np.ndarray, categories: int | None, number: jax.Array) -> jax.Array:
    seen = lookup(observations, number)
    if categories:
        return jax.nn.one_hot(seen.reshape(()).astype(int), categories)
    return jnp.atleast_1d(seen)
