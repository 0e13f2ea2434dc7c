import re
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax.agent.engine import default_engine
from citc_jax.agent.importance import collect, importance_regret, join, network_importance_regret
from citc_jax.agent.policy import policy_table
from citc_jax.errors import UserError
from citc_jax.world.grid import World
from citc_jax.world.regret import exact_regret
from citc_jax.world.task import make_task
from tests import oracles
from tests.helpers import flat, relative_error

pytestmark = pytest.mark.slow
SIDE, EACH = 3, 4000
SETTINGS = {"alpha": 0.6, "gamma": 0.9, "horizon": 5}
UNIFORM, OPTIMAL = (oracles.written_out_policy(SIDE, phase) for phase in "03")
LOGITS = 0.6 * np.random.default_rng(0).normal(size=UNIFORM.shape)


@pytest.fixture(scope="module")
def task():
    return make_task(World(SIDE + 2), **SETTINGS)


def dataset(task, seed):
    """From two behaviour policies."""
    first, second = jax.random.split(jax.random.key(seed))
    skilled = (UNIFORM + OPTIMAL) / 2
    return join(collect(first, task, UNIFORM, EACH), collect(second, task, skilled, EACH))


@pytest.fixture(scope="module")
def datasets(task):
    return [dataset(task, seed) for seed in range(64)]


def test_the_regret_is_unbiased_and_its_weights_are_needed(datasets):
    table = jax.nn.softmax(LOGITS)
    exact = oracles.regret(SIDE, np.asarray(table), **SETTINGS)
    estimates = np.array([importance_regret(data, table).regret for data in datasets])
    stderr = estimates.std(ddof=1) / np.sqrt(len(estimates))
    assert abs(estimates.mean() - exact) < 3 * stderr < 0.03 * exact
    assert abs(datasets[0].regret.mean() - exact) > 20 * stderr


def test_the_gradient_is_unbiased(task, datasets):
    exact = jax.jit(jax.grad(lambda x: exact_regret(task, jax.nn.softmax(x))))(LOGITS)
    gradient = jax.jit(jax.grad(lambda x, d: importance_regret(d, jax.nn.softmax(x)).regret))
    samples = np.array([gradient(LOGITS, data) for data in datasets])
    # With no bias, the squared error is the variance of the mean.
    noise = np.sqrt(samples.var(axis=0, ddof=1).sum() / len(samples)) / np.linalg.norm(exact)
    assert relative_error(samples.mean(axis=0), exact) < 1.3 * noise < 0.3
    along = np.tensordot(samples, exact, axes=4) / np.sum(exact**2)
    assert abs(along.mean() - 1) < 3 * along.std(ddof=1) / np.sqrt(len(along)) < 0.05


def test_weights_are_products_over_the_steps_before_the_end(task):
    data = collect(jax.random.key(0), task, UNIFORM, EACH)
    table = np.asarray(jax.nn.softmax(LOGITS), np.float64)
    state, previous, action, reward = jax.tree.map(np.asarray, data.episodes)
    goal, cell = (np.asarray(task.world.cell_at(x)) for x in (state.cheese, state.mouse))
    lengths = np.where(reward.any(axis=0), reward.argmax(axis=0) + 1, task.horizon)
    ratios = 4 * table[goal, cell, previous, action]
    weights = np.array([ratios[:length, i].prod() for i, length in enumerate(lengths)])
    assert set(lengths) == {1, 2, 3, 4, 5}

    estimate = importance_regret(data, table)
    chex.assert_trees_all_close(np.exp(estimate.log_weights), weights, rtol=1e-5)
    assert estimate.effective_size == pytest.approx(weights.sum() ** 2 / np.sum(weights**2), 1e-4)

    on_policy = importance_regret(data, UNIFORM)
    assert on_policy.effective_size == pytest.approx(EACH, 1e-4)
    assert on_policy.regret == pytest.approx(float(data.regret.mean()), 1e-5)


def test_only_regret_from_each_starts_own_best_meets_assumption_2_2(task, datasets):
    """Unless optimal policies have g = 0 on every trajectory, n G_n(w*) is noise of size √n."""

    def with_one_best_return(data):
        discounts = SETTINGS["gamma"] ** np.arange(task.horizon)
        best = np.sum(oracles.start_distribution(SIDE, SETTINGS["alpha"]) * task.best_return)
        return data._replace(regret=best - discounts @ data.episodes.reward)

    optimal = collect(jax.random.key(0), task, OPTIMAL, EACH)
    assert not optimal.regret.any()
    assert np.all(with_one_best_return(optimal).regret != 0)

    estimates = [importance_regret(data, OPTIMAL) for data in datasets]
    assert all(estimate.regret == 0 for estimate in estimates)
    totals = [
        np.exp(estimate.log_weights) @ with_one_best_return(data).regret
        for estimate, data in zip(estimates, datasets, strict=True)
    ]
    assert np.std(totals) > 0.05 * np.sqrt(2 * EACH)


def test_long_episodes_and_impossible_actions_give_finite_answers():
    task = make_task(World(4), alpha=0, gamma=0.9, horizon=400)

    def away(down):  # Down or right, so never into the corner.
        return jnp.broadcast_to(jnp.array([0, 0, down, 1 - down]), (4, 4, 5, 4))

    data = collect(jax.random.key(0), task, away(0.5), 1)  # Of probability 2^−400.
    assert importance_regret(data, away(0.5)).regret == data.regret[0]
    downs = int(np.sum(data.episodes.action == 2))
    log_weight = downs * np.log(0.02) + (400 - downs) * np.log(1.98)
    estimate = importance_regret(data, away(0.01))
    assert (estimate.regret, estimate.effective_size) == (0, 1)
    assert estimate.log_regret == pytest.approx(log_weight + np.log(data.regret[0]), 1e-5)

    assert importance_regret(data, away(1.0)).effective_size == 0
    assert jax.jit(jax.grad(lambda down: importance_regret(data, away(down)).regret))(1.0) == 0


def test_the_documented_example_gives_the_networks_gradient():
    page = (Path(__file__).parents[2] / "docs/guides/importance-sampling.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)
    exec(example, names := {})
    world, data, params, gradient = (names[x] for x in ("world", "data", "params", "gradient"))
    table = policy_table(params, world, default_engine(world))
    chex.assert_trees_all_close(
        names["estimate"], importance_regret(data, table), atol=1e-4, rtol=1e-4
    )

    def regret_at(step, layer):
        moved = jax.tree.map(
            lambda w, g: np.array(w) + step * np.array(g), params[layer], gradient[layer]
        )
        return float(
            network_importance_regret(data, params | {layer: jax.device_put(moved)})[0].regret
        )

    for layer in "block2", "embed", "hidden", "logits":
        norm = np.linalg.norm(flat(gradient[layer]))
        step = 0.01 / norm
        slope = (regret_at(step, layer) - regret_at(-step, layer)) / 0.02
        assert slope == pytest.approx(norm, rel=0.05)


def test_mismatches_are_refused(task, datasets):
    with pytest.raises(UserError, match="has shape"):
        importance_regret(datasets[0], UNIFORM[:1])
    with pytest.raises(UserError, match="at least one"):
        collect(jax.random.key(0), task, UNIFORM, 0)
    for change in {"alpha": 0}, {"alpha": 0.5}, {"gamma": 0.8}, {"horizon": 6}:
        other = datasets[1]._replace(task=make_task(task.world, **SETTINGS | change))
        with pytest.raises(UserError, match="one world"):
            join(datasets[0], other)
