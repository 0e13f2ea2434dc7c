"""An own world that lists the outcomes of an action keeps its exact regret."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax import UserError
from citc_jax.agent.importance import collect, importance_regret
from citc_jax.agent.rollout import rewards_to_go
from citc_jax.runtime.user_objects import adopt
from citc_jax.world import search
from citc_jax.world.grid import World
from citc_jax.world.regret import exact_regret, generic_regret, table_shape
from citc_jax.world.task import make_task
from citc_jax.world.user_world import OwnWorld
from examples.own_world import Corridor
from tests.world.stochastic import plain_regret

GAMMA, HORIZON = 0.9, 5
RANDOM = np.random.default_rng(0)
TO, REWARD = RANDOM.integers(6, size=(6, 2, 3)), RANDOM.normal(size=(6, 2, 3))
CHANCE, POLICY = RANDOM.dirichlet(np.ones(3), (6, 2)), RANDOM.dirichlet(np.ones(2), (6, 3))


class Node(NamedTuple):
    at: int

    @property
    def done(self):
        return self.at == 0


class Web:
    """A random graph with three outcomes to an action, and rewards of both signs."""

    num_actions = 2

    def starts(self):
        return [Node(1), Node(2), Node(2)]

    def arrays(self, state, action):
        chance, to, reward = (jnp.asarray(x)[state.at, action] for x in (CHANCE, TO, REWARD))
        return chance, Node(to), reward

    def outcomes(self, state, action):
        chance, to, reward = self.arrays(state, action)
        return [(chance[i], Node(to.at[i]), reward[i]) for i in range(3)]

    def observe(self, state):
        return jax.nn.one_hot(state.at, 6)


def web(outcomes):
    return type("Web", (Web,), {"outcomes": outcomes})()


@pytest.fixture(scope="module")
def task():
    return make_task(OwnWorld(Web()), alpha=1, gamma=GAMMA, horizon=HORIZON)


def table_of(task, policy):
    nodes = task.world.as_defined(task.world.states_of(jnp.arange(task.world.num_goals)))
    return jnp.asarray(policy[np.asarray(nodes.at)].reshape(table_shape(task)))


def test_regret_matches_a_plain_recursion(task):
    def outcomes(at, action):
        each = zip(CHANCE[at, action], TO[at, action], REWARD[at, action], strict=True)
        return [(chance, to or None, reward) for chance, to, reward in each]

    expected = plain_regret({1: 1, 2: 2}, outcomes, lambda s, p: POLICY[s, p], 2, GAMMA, HORIZON)
    assert float(exact_regret(task, table_of(task, POLICY))) == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_rollouts_and_importance_weights_give_the_exact_regret(task):
    table, uniform = table_of(task, POLICY), jnp.full(table_shape(task), 0.5)
    data = collect(jax.random.key(0), task, uniform, 100_000)
    first = jax.tree.map(lambda x: x[0], data.episodes.state)
    earned = rewards_to_go(data.episodes.reward, GAMMA)[0]
    shortfalls = task.best_return[task.world.locate(first)] - earned
    assert shortfalls.min() < 0 <= data.regret.min()
    for terms, exact in [
        (shortfalls, generic_regret(task)),
        (importance_regret(data, table).terms, exact_regret(task, table)),
    ]:
        error = float(terms.std()) / len(terms) ** 0.5
        assert float(terms.mean()) == pytest.approx(float(exact), abs=4 * error)
        assert error < exact / 100


@pytest.mark.parametrize(
    "outcomes", [Web.arrays, lambda *given: (each for each in Web.outcomes(*given))]
)
def test_arrays_and_generators_give_the_same_world(outcomes, task):
    for ours, theirs in zip(OwnWorld(web(outcomes)).content, task.world.content, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_an_outcome_of_no_chance_is_never_followed():
    world = web(lambda _, s, a: [(1, Node(0), 1), (0, Node(s.at + 1), jnp.nan)])
    assert sorted(OwnWorld(world).graph.states.at) == [0, 1, 2]


def test_a_slippery_room_serves_as_an_own_world():
    room = World(5, slip=0.2)
    ours, theirs = (make_task(x, alpha=1, gamma=0.9, horizon=6) for x in (room, OwnWorld(room)))
    assert float(generic_regret(ours)) == pytest.approx(float(generic_regret(theirs)), abs=1e-6)


def test_the_name_depends_on_the_chances_and_stored_names_still_hold():
    def name(chance):
        world = web(lambda _, s, a: [(chance, Node(0), 1), (1 - chance, s, 0)])
        return adopt("world", world, None)

    assert name(0.5) == name(0.5) != name(0.6)
    assert adopt("world", Corridor(), None) == "own:Corridor-b28633e9"


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (lambda _, s, a: [(0.5, s, 0), (0.4, s, 0)], r"action 0 in Node\(at=1\) sum to 0.9,"),
        (lambda _, s, a: [(1 + a, s, 0), (-a, s, 0)], "action 1 .* include -1, and none may"),
        (lambda _, s, a: [(jnp.nan, s, 0)], "sum to nan"),
        (lambda _, s, a: [], "from 1 to 64 outcomes, not 0"),
        (lambda _, s, a: [(1 / 65, s, 0)] * 65, "from 1 to 64 outcomes, not 65"),
        (lambda _, s, a: [(s, 0.0, 1.0)], r"list of \(chance, next state, reward\)"),
        (lambda _, s, a: (s, 0.0), r"list of \(chance, next state, reward\)"),
        (lambda _, s, a: (jnp.ones(2) / 2, s, 0.0), "arrays of one length"),
        (lambda _, s, a: [(1, Node(0.5), 0)], "int32.*float32"),
        (lambda _, s, a: [(1, s if a else Node(0), 0)], "jnp.where for `if`"),
        (lambda _, s, a: [(0.125, Node(s.at + 1), 0)] * 8, "100 states.* 8 outcomes.*`at` keeps"),
        (None, "needs `step` or `outcomes`"),
    ],
)
def test_bad_outcomes_get_one_line(outcomes, message, monkeypatch):
    monkeypatch.setattr(search, "MAX_ENTRIES", 1600)
    with pytest.raises(UserError, match=message) as refusal:
        OwnWorld(web(outcomes))
    assert "\n" not in str(refusal.value)
