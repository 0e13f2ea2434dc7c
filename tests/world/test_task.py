import chex
import jax
import numpy as np
import pytest
from scipy import stats

from citc_jax.world.grid import World
from citc_jax.world.task import Goals, make_task, sample_starts, subsample_goals
from tests import oracles

WORLD = World(6)


@pytest.mark.parametrize("alpha", [0.0, 0.3, 1.0])
def test_start_states_fit_the_mixture(alpha):
    task = make_task(WORLD, alpha=alpha, gamma=0.9, horizon=8)
    starts = sample_starts(jax.random.key(0), task, task.goals, 200_000)
    counts = np.zeros((16, 16))
    np.add.at(counts, (WORLD.cell_at(starts.cheese), WORLD.cell_at(starts.mouse)), 1)
    expected = oracles.start_distribution(4, alpha) * 200_000
    assert counts[expected == 0].sum() == 0
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-3


def test_only_the_corner_is_needed_at_alpha_zero():
    assert make_task(WORLD, alpha=0, gamma=0.9, horizon=8).goals.indices.tolist() == [0]


@pytest.mark.parametrize("gamma", [0.0, 0.5, 1.0])
def test_the_best_return_is_one_next_to_the_cheese_and_zero_out_of_reach(gamma):
    best = make_task(WORLD, alpha=0.5, gamma=gamma, horizon=2).best_return
    assert best[0, :4].tolist() == [0, 1, gamma, 0]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.slow
def test_subsampled_goals_average_to_the_whole_distribution(count):
    weights = np.random.default_rng(0).dirichlet(np.ones(9)).astype(np.float32)
    goals = jax.device_put(Goals(np.arange(9), weights))
    keys = jax.random.split(jax.random.key(0), 100_000)
    drawn = jax.vmap(lambda key: subsample_goals(key, goals, count))(keys)
    chex.assert_shape(drawn.indices, (len(keys), 1 + count))
    mean = np.bincount(drawn.indices.ravel(), drawn.weights.ravel()) / len(keys)
    chex.assert_trees_all_close(mean, weights, atol=4 * 0.5 / np.sqrt(len(keys)))
