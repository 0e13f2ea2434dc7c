"""`from_gymnax`, against gymnax's own episodes and against chances that are known."""

import dataclasses
import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import citc_jax
from citc_jax import UserError
from citc_jax.config.task import TaskSettings
from citc_jax.gym.finite import from_gymnax
from citc_jax.runtime.user_objects import adopt
from citc_jax.runtime.worlds import task_of
from citc_jax.world.regret import expected_return, table_shape

gymnax = pytest.importorskip("gymnax")
from gymnax.environments import environment, spaces  # noqa: E402
from gymnax.wrappers import purerl  # noqa: E402

pytestmark = pytest.mark.slow
GAMMA = 0.97
named = functools.cache(from_gymnax)


def task_in(world, horizon=200, gamma=GAMMA):
    own = adopt("world", world, None)
    return task_of(TaskSettings(world=own, alpha=1, gamma=gamma, horizon=horizon))


def changed(name, **changes):
    env, params = gymnax.make(name)
    return env, params.replace(**changes)


def sticky_catch():
    env, params = gymnax.make("Catch-bsuite", rows=4, columns=3)
    return purerl.LogWrapper(purerl.StickyActionWrapper(env, 0.4)), params


CASES = {
    "noisy DeepSea": lambda: (gymnax.make("DeepSea-bsuite", size=3)[0], {"deterministic": False}),
    "FourRooms, cut short, from anywhere": lambda: changed(
        "FourRooms-misc", resample_init_pos=True, max_steps_in_episode=12
    ),
    "a bandit that shows the time": lambda: changed("BernoulliBandit-misc", max_steps_in_episode=7),
    "Catch in wrappers": sticky_catch,
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_policy_earns_in_gymnax_what_the_table_says(case):
    env, params = case()
    world = from_gymnax(env, params)
    params = env.default_params.replace(**params) if isinstance(params, dict) else params
    assert world.chance_error == world.reward_error == 0
    task, random = task_in(world), np.random.default_rng(0)
    own, actions = task.world, env.num_actions
    weights = random.normal(size=(np.prod(own.observation_shape), actions))
    after = random.normal(size=(actions + 1, actions))

    def logits(observation):
        return jnp.sin(observation.ravel() @ weights) + after

    def episode(key):
        def step(carry, key):
            seen, state, previous, worth = carry
            action = jax.random.categorical(key[0], logits(seen)[previous])
            seen, state, reward, ended, timed_out, _ = env.step(key[1], state, action, params)
            return (seen, state, action, worth * GAMMA * ~(ended | timed_out)), worth * reward

        keys = jax.random.split(key, (16, 2))
        return jax.lax.scan(step, (*env.reset(keys[0, 0], params), actions, 1.0), keys[1:])[1].sum()

    @jax.jit
    def exact():
        seen = jax.vmap(own.observe)(own.states_of(jnp.arange(own.num_goals)))
        table = jax.nn.softmax(jax.vmap(logits)(seen)).reshape(table_shape(task))
        starts = own.start_weights()[1]
        return jnp.sum(starts * expected_return(task, table)) / starts.sum()

    returns = np.float64(jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(1), 50_000)))
    assert returns.mean() == pytest.approx(exact(), abs=4 * returns.std() / len(returns) ** 0.5)


@pytest.mark.parametrize(
    ("name", "best", "steps"), [("Catch-bsuite", 1, 9), ("DeepSea-bsuite", 0.99, 8)]
)
def test_certain_worlds_have_their_known_best_returns(name, best, steps):
    task = task_in(named(name), gamma=1)
    assert task.horizon == steps and named(name).graph.moves.chance.shape[-1] == 1
    starts = task.world.start_weights()[1] > 0
    np.testing.assert_allclose(np.asarray(task.best_return)[starts], best, rtol=1e-6)


def test_four_rooms_has_exact_chances_and_no_step_counter(caplog):
    world = named("FourRooms-misc")
    states, (successor, _, chance) = world.graph.states, world.graph.moves
    assert states.time is None and (~world.graph.done).sum() == 103
    (middle,) = np.flatnonzero((states.pos == [3, 3]).all(axis=1))
    upwards = dict(
        zip(map(tuple, states.pos[successor[middle, 0]]), chance[middle, 0], strict=True)
    )
    assert upwards == pytest.approx({(2, 3): 2 / 3, (4, 3): 1 / 9, (3, 2): 1 / 9, (3, 4): 1 / 9})
    assert (task_in(world, 600).horizon, task_in(world, 63).horizon) == (500, 63)
    assert "horizon=63, before the world's own limit of 500" in caplog.text


def test_a_name_that_another_process_stored_still_holds():
    assert adopt("world", named("FourRooms-misc"), None) == "own:FourRooms-misc-39f2fed6"


def test_catch_reaches_phase_3_and_stays_there(tmp_path):
    settings = {"steps": 400, "learning_rate": 2e-3, "checkpoints_per_decade": 1}
    metrics = citc_jax.train(tmp_path, "smoke", world=named("Catch-bsuite"), **settings)
    solved = (metrics["phase"] == "3").to_numpy()
    assert not solved[0] and solved[-1] and solved[solved.argmax() :].all()
    assert metrics["regret"].iloc[-1] < metrics["regret"].iloc[0] / 50


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Toss:
    face: jax.Array
    key: jax.Array
    time: jax.Array


class Die(environment.Environment):
    """Each step shows a new face, drawn with a key that the state carries."""

    def __init__(self, draw):
        self.draw = draw

    default_params = environment.EnvParams(max_steps_in_episode=30)

    def reset_env(self, key, params):
        return jnp.int32(0), Toss(jnp.int32(0), key, jnp.int32(0))

    def step_env(self, key, state, action, params):
        key, own = jax.random.split(state.key)
        face = self.draw(own).astype(jnp.int32)
        return face, Toss(face, key, state.time + 1), 1.0 * state.face, jnp.bool_(False), {}

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Discrete(3)


def faces(world):
    successor, _, chance = world.graph.moves
    return np.bincount(world.graph.states.face[successor[0, 0]], chance[0, 0], 3)


def test_a_key_in_the_state_is_set_aside():
    world = from_gymnax(Die(lambda key: jax.random.randint(key, (), 0, 3)))
    assert (len(world.graph.done), world.time_limit, world.chance_error) == (3, 30, 0)
    np.testing.assert_allclose(faces(world), 1 / 3)
    np.testing.assert_array_equal(world.observe(0), [1, 0, 0])


def test_chances_that_can_only_be_sampled_come_with_their_error(caplog):
    chances = np.diff(np.sqrt(np.arange(4) / 3))
    die = Die(lambda key: 3 * jax.random.uniform(key) ** 2)
    world = from_gymnax(die, samples=2500)
    assert world.chance_error == 0.01
    assert "only be sampled, with a standard error of at most 0.01" in caplog.text
    np.testing.assert_allclose(faces(world), chances, atol=4 * world.chance_error)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Pendulum-v1"], "continuous action space"),
        (["CartPole-v1"], "different states.* field `(x|theta)(_dot)?` keeps changing"),
        (["Catch"], "unknown gymnax environment 'Catch'"),
        (["Catch-bsuite", {"steps": 3}], "unknown parameter 'steps'"),
        ([3], "have `reset` and `step`"),
        ([Die(lambda key: jax.random.randint(key, (), 0, 99))], "more than 64 outcomes.*`face`"),
        (["FourRooms-misc"], "more than 50 states: the field `pos` keeps"),
    ],
)
def test_a_world_without_a_table_gets_one_line(arguments, message):
    with pytest.raises(UserError, match=message):
        from_gymnax(*arguments, max_states=50)


def test_without_gymnax_the_remedy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnax", None)
    with pytest.raises(UserError, match="pip install gymnax"):
        from_gymnax("Catch-bsuite")
