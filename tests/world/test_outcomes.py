"""A world whose steps have several outcomes keeps its exact regret."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax.agent.rollout import play, rewards_to_go
from citc_jax.world.grid import World
from citc_jax.world.indexed import Outcomes
from citc_jax.world.regret import exact_regret, expected_return
from citc_jax.world.task import make_task
from tests import oracles

GAMMA, HORIZON = 0.9, 5
TABLE = np.random.default_rng(0).dirichlet(np.ones(4), size=(9, 9, 5))


@dataclass(frozen=True)
class Veering(World):
    """Three times in ten, the move is the next action's."""

    def outcomes(self, state, action):
        moved = jax.vmap(self.step, (None, 0))(state, (action + jnp.arange(2)) % 4)
        return Outcomes(*moved, jnp.array([0.7, 0.3]))


@functools.cache
def plain_value(goal, cell, previous, left, best):
    if cell == goal or not left:
        return 0.0
    values = np.zeros(4)
    for action in range(4):
        for chance, move in [(0.7, action), (0.3, (action + 1) % 4)]:
            to = oracles.move(3, cell, move)
            values[action] += chance * (
                (to == goal) + GAMMA * plain_value(goal, to, action, left - 1, best)
            )
    return values.max() if best else TABLE[goal, cell, previous] @ values


@pytest.fixture(scope="module")
def task():
    return make_task(Veering(5), alpha=0.6, gamma=GAMMA, horizon=HORIZON)


def test_regret_matches_a_plain_recursion(task):
    best, own = (
        np.array([[plain_value(g, c, 4, HORIZON, is_best) for c in range(9)] for g in range(9)])
        for is_best in (True, False)
    )
    expected = np.sum(oracles.start_distribution(3, 0.6) * (best - own))
    assert float(exact_regret(task, TABLE)) == pytest.approx(expected, abs=1e-6)


def test_rollouts_earn_the_exact_return(task):
    def policy(state, previous):
        return jnp.asarray(TABLE)[*task.world.locate(state), previous]

    episodes = play(jax.random.key(0), task, task.goals, policy, 200_000)
    returns = np.float64(rewards_to_go(episodes.reward, GAMMA)[0])
    expected = np.sum(oracles.start_distribution(3, 0.6) * np.float64(expected_return(task, TABLE)))
    assert returns.mean() == pytest.approx(expected, abs=4 * returns.std() / len(returns) ** 0.5)
