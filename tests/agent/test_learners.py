"""Each learner against the textbook version of it, step by step on the same episodes."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from citc_jax.agent.engine import default_engine
from citc_jax.agent.estimator import Estimator, play_batch
from citc_jax.agent.fast.lowering import Native
from citc_jax.agent.learners import PPO, ActorCritic, Reinforce
from citc_jax.agent.learners.dependence import policy_weights
from citc_jax.agent.learners.optimizer import Named, Optimizer
from citc_jax.agent.network import PAPER_NETWORK, BuiltIn, init_params, param_shapes
from citc_jax.agent.objectives import generalized_advantages, policy_entropy
from citc_jax.agent.targets import exact_target
from citc_jax.agent.user_network import OwnNetwork
from citc_jax.bench.baseline import Baseline, plain_runner
from citc_jax.bench.critic_baseline import CriticBaseline
from citc_jax.config.training import OPTIMIZERS
from citc_jax.world.grid import World
from citc_jax.world.indexed import flatten_batch
from citc_jax.world.mazes import Mazes
from citc_jax.world.task import make_task
from tests.helpers import flat, relative_error

KEY, ROOM, MLP = jax.random.key(0), World(5), BuiltIn(False, "tanh", value_head=True)
GAMMA, HORIZON, ENVS, RATE = 0.9, 6, 50, 0.02
SGD = {"optimizer": Optimizer(Named("sgd")), "entropy": 0.05}
CRITIC = SGD | {"value_weight": 0.3, "gae_lambda": 0.8}
UNEVEN_PPO = PPO(**CRITIC, clip=0.1, epochs=2, minibatches=3, advantages="standardized")
RAW_PPO = dataclasses.replace(UNEVEN_PPO, advantages="raw", clip=0.02)


def textbook_update(learner, params, episodes, deal, world):
    """The weights after plain SGD on each minibatch, and the most ratios that were clipped."""
    steps, clip = flatten_batch(episodes), getattr(learner, "clip", None)
    live, envs = ~steps.state.done, np.arange(HORIZON * ENVS) % ENVS

    @jax.jit
    def run(params):
        seen = jax.vmap(world.observe)(steps.state)
        logits, value = MLP.apply(params, world, seen, steps.previous[:, None], Native())
        logs = jax.nn.log_softmax(logits[:, 0])
        return logs, logs[np.arange(len(logs)), steps.action], value[:, 0]

    _, played, value = jax.device_get(run(params))
    value = value.reshape(HORIZON, ENVS) * learner.needs_value
    advantage = np.zeros((HORIZON, ENVS))
    for env in range(ENVS):
        later = following = 0
        for time in reversed(np.flatnonzero(~episodes.state.done[:, env])):
            surprise = episodes.reward[time, env] + GAMMA * following - value[time, env]
            later = surprise + GAMMA * getattr(learner, "gae_lambda", 1) * later
            advantage[time, env], following = later, value[time, env]
    target, advantage = (advantage + value).ravel(), advantage.ravel()
    if getattr(learner, "advantages", "") == "standardized":
        advantage = (advantage - advantage[live].mean()) / advantage[live].std()

    def loss(params, chosen):
        logs, taken, value = run(params)
        ratio, gain = jnp.exp(taken - played), advantage * taken
        if clip:
            gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
        gain -= learner.entropy * jnp.sum(jnp.exp(logs) * logs, axis=1)
        gain -= getattr(learner, "value_weight", 0) * (value - target) ** 2 / 2
        clipped = jnp.mean(jnp.abs(ratio - 1) > (clip or np.inf), where=chosen)
        return -jnp.sum(gain, where=chosen) * getattr(learner, "minibatches", 1) / ENVS, clipped

    most, slope = 0, jax.jit(jax.grad(loss, has_aux=True))
    for part in deal:
        gradient, clipped = slope(params, live & np.isin(envs, part))
        params = jax.tree.map(lambda x, g: x - RATE * np.asarray(g), params, gradient)
        most = max(most, clipped)
    return params, most


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "world", "alpha", "path"),
    [
        (Reinforce(**SGD), ROOM, 0.0, "table"),
        (ActorCritic(**CRITIC), World(5, slip=0.3), 0.6, "per_step"),
        (UNEVEN_PPO, World(5, slip=0.3), 0.6, "table"),
        (RAW_PPO, Mazes(5, density=0.2, levels=4), 0.6, "new mazes"),
    ],
    ids=["entropy", "actor_critic", "ppo", "ppo in mazes"],
)
def test_an_update_is_the_textbook_one(learner, world, alpha, path):
    task = make_task(world, alpha=alpha, gamma=GAMMA, horizon=HORIZON)
    runner = dataclasses.replace(default_engine(world, network=MLP), capacity=16, chunk=16)
    if learner is not UNEVEN_PPO:  # Sharing the work between devices is slow to compile.
        runner = dataclasses.replace(runner, devices=runner.devices[:1])
    where = {"new_levels": True} if path == "new mazes" else {"path": path}
    estimator = Estimator(runner=runner, num_envs=ENVS, **where)
    params = jax.device_get(init_params(KEY, world, "lecun", MLP))
    play_key, deal_key = jax.random.split(KEY) if isinstance(learner, PPO) else (KEY, KEY)

    @jax.jit
    def update(params):
        moved = learner.update(KEY, params, learner.init(params), task, estimator, RATE).params
        deal = learner.deal(deal_key, ENVS) if isinstance(learner, PPO) else np.arange(ENVS)[None]
        return moved, play_batch(play_key, params, task, estimator).episodes, deal

    moved, episodes, deal = jax.device_get(update(params))
    assert 0.1 < episodes.state.done[-1].mean() < 0.9  # Some episodes end, and some time out.
    with jax.default_matmul_precision("highest"):
        expected, clipped = textbook_update(learner, params, episodes, deal, world)
    assert (clipped > 0.1) == isinstance(learner, PPO)
    assert relative_error(flat(moved) - flat(params), flat(expected) - flat(params)) < 1e-3
    if learner is not UNEVEN_PPO:
        return

    first, second = deal.reshape(2, -1)
    assert sorted(first) == sorted(second) == list(range(ENVS + 1))
    assert list(first) != list(second)
    baseline = CriticBaseline(Baseline(plain_runner(runner), ENVS, 64), learner)
    buffer = baseline.buffer(params, episodes, task)
    plain, _ = baseline.learn(deal_key, params, learner.init(params), buffer, world, RATE)
    assert relative_error(flat(plain) - flat(params), flat(expected) - flat(params)) < 1e-3


def test_nothing_is_expected_after_an_end_or_the_horizon():
    reward, value = jnp.array([[1.0, 0], [0, 0]]), jnp.array([[0.25, 0.25], [9, 0.75]])
    done = jnp.array([[False, False], [True, False]])
    advantages = jax.jit(generalized_advantages)(reward, value, done, 0.5, 0.0)
    assert advantages.tolist() == [[0.75, 0.125], [0, -0.75]]


def test_an_action_that_is_ruled_out_adds_no_entropy():
    entropy = jax.jit(jax.value_and_grad(lambda x: policy_entropy(jax.nn.log_softmax(x))))
    value, slope = entropy(jnp.array([0, 0, -jnp.inf]))
    np.testing.assert_allclose([value, *slope], [np.log(2), 0, 0, 0], atol=1e-6)


def test_each_named_optimizer_is_optaxs_with_a_traced_rate_and_clipping():
    params, gradient = jnp.array([1.0, -2.0]), jnp.array([30.0, 40.0])
    options = {name: dict.fromkeys(listed, 0.5) for name, listed in OPTIMIZERS.items()}

    def ours(name, rate):
        optimizer = Optimizer(Named(name, tuple(options[name].items())), max_grad_norm=5)
        return optimizer.step(params, optimizer.init(params), gradient, rate, 1.0)[0]

    def theirs(name):
        optimizer = getattr(optax, name)(0.1, **options[name])
        return params + optimizer.update(gradient / 10, optimizer.init(params), params)[0]

    found, expected = jax.jit(lambda x: [[ours(n, x) for n in options], [*map(theirs, options)]])(
        0.1
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_the_default_state_is_adams_count_and_moments():
    params = {"w": np.ones(3, np.float32)}
    state = jax.tree.leaves_with_path(jax.eval_shape(Reinforce().init, params))
    assert [path[1].name for path, _ in state] == ["count", "mu", "nu"]


class Critic(nn.Module):
    """Its actor's ReLUs are all dead, so that no gradient reaches the layer below them."""

    shared_layer: bool = False

    @nn.compact
    def __call__(self, observations):
        x = observations.reshape(len(observations), -1)
        hidden = nn.relu(nn.Dense(3, bias_init=nn.initializers.constant(-99), name="actor")(x))
        if self.shared_layer:
            both = nn.Dense(5, name="both")(hidden)
            return both[:, :4], both[:, 4]
        value = nn.Dense(1, name="value")(nn.tanh(nn.Dense(3, name="critic")(x)) + hidden)
        return nn.Dense(4, name="logits")(hidden), value


@pytest.mark.parametrize(
    ("network", "left_out"),
    [
        (MLP, {"value": np.s_[...]}),
        (OwnNetwork(Critic()), {"value": np.s_[...], "critic": np.s_[...]}),
        (OwnNetwork(Critic(shared_layer=True)), {"both": np.s_[..., 4]}),
        (PAPER_NETWORK, {}),
    ],
    ids=["head", "critic", "column", "none"],
)
def test_chains_leave_out_the_weights_that_only_the_value_needs(network, left_out):
    expected = jax.tree.map(lambda x: np.ones(x.shape, bool), param_shapes(ROOM, network))
    params = jax.tree.map(lambda x: np.zeros(x.shape, np.float32), expected)
    for layer, part in left_out.items():
        expected[layer]["kernel"][part] = expected[layer]["bias"][part] = False
    np.testing.assert_array_equal(policy_weights(params, ROOM, network), flat(expected))
    task = make_task(ROOM, alpha=0.5, gamma=GAMMA, horizon=HORIZON)
    estimator = Estimator(runner=default_engine(ROOM, network=network), num_envs=ENVS)
    target = exact_target(params, task, estimator)
    assert (target.free is None, target.size) == (not left_out, flat(expected).sum())
