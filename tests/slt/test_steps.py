"""What makes an uncorrected step cheap must leave its results alone."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from citc_jax import slt
from citc_jax.slt.preparation import set_up
from citc_jax.slt.samplers import tiles
from citc_jax.slt.samplers.noise import matched_noise, noise_seeds
from citc_jax.slt.target import Target

COUNT = 2**20
RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(50, 3)).astype("f4"), RNG.normal(size=3).astype("f4")


def noise(seeds):
    return np.float64(matched_noise(jnp.asarray(seeds, np.uint32), 0, jnp.zeros(COUNT)))


@pytest.mark.parametrize("power", range(1, 6))
def test_the_noise_has_a_gaussians_moments(power):
    powers = noise(noise_seeds(jax.random.key(0))) ** power
    assert powers.mean() == pytest.approx(stats.norm.moment(power), abs=4 * stats.sem(powers))


def test_the_noise_is_uncorrelated_at_every_lag_even_where_counters_coincide():
    def correlations(x, y):
        x, y = stats.zscore(x), stats.zscore(y)
        return np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(y).conj()) / np.sqrt(COUNT)

    one, other = noise([7, 0x12345678]), noise([7, 0x9ABCDEF1])
    for power in (1, 2):  # The largest of a million standard normals is about 5.
        assert np.abs(correlations(one**power, one**power)[1:]).max() < 6
        assert np.abs(correlations(one**power, other**power)).max() < 6


@pytest.mark.parametrize("kind", [slt.SGLD, slt.PSGLD])
@pytest.mark.parametrize("extra", [0, 77])
@pytest.mark.slow
def test_a_step_in_tiles_is_the_same_step(kind, extra, monkeypatch):
    size, sampler = tiles.MIN_TILED + extra, kind(10.0, 3.0, 1e-2)
    position, gradient, origin = np.random.default_rng(0).normal(size=(3, size)).astype("f4")
    position[::5] = origin[::5]
    loss = jax.tree_util.Partial(lambda key, weights: ({"loss": 1.0}, gradient))
    target = Target(loss, origin, free=np.arange(size) % 5 > 0)
    state = sampler.init(None, target, position)

    def step():
        return jax.jit(lambda: sampler.step(jax.random.key(0), state, target))()

    tiled = step()
    monkeypatch.setattr(tiles, "MIN_TILED", 2 * size)
    chex.assert_trees_all_close(tiled, step(), rtol=1e-4, atol=1e-6)
    assert tiled[1]["distance"] == pytest.approx(np.linalg.norm(position - origin), rel=1e-4)
    chex.assert_trees_all_equal(tiled[0].position[::5], position[::5])


def test_gaussian_noise_is_jaxs_own():
    sampler, key = slt.with_gaussian_noise(slt.SGLD(1.0, 0.0, 4.0)), jax.random.key(0)
    flat = jax.tree_util.Partial(lambda key, weights: ({"loss": 0.0}, 0 * weights))
    target = Target(flat, jnp.zeros(9))
    state, _ = sampler.step(key, sampler.init(key, target, jnp.zeros(9)), target)
    chex.assert_trees_all_equal(state.position, 2 * jax.random.normal(jax.random.split(key)[1], 9))


@pytest.mark.slow
def test_either_noise_gives_the_same_llc_where_long_steps_bias_it():
    def estimate(sampler):
        return slt.sample(lambda w: jnp.sum(w**4), np.zeros(200), sampler, steps=8000).llc(500)

    sampler = slt.SGLD(1, 0, 0.04)
    cheap, gaussian = estimate(sampler), estimate(slt.with_gaussian_noise(sampler))
    error = np.hypot(cheap.stderr, gaussian.stderr)
    assert gaussian.llc - 200 / 4 > 10 * error
    assert cheap.llc == pytest.approx(gaussian.llc, abs=4 * error)


@pytest.mark.parametrize(
    ("loss", "has_table"),
    [
        (lambda w, x: jnp.mean((x @ w) ** 2) + w @ w, True),
        (lambda w, x: (x @ w) ** 2, True),
        (lambda w, x: jnp.sum((x @ w) ** 2), False),
        (lambda w, x: jnp.var(x @ w), False),
        (lambda w, x: jnp.average((x @ w) ** 2, weights=1 + (x[:, 0] == X[17, 0])), False),
        (lambda w, x: jnp.mean((x.reshape(8, 3) @ w) ** 2), False),
    ],
    ids=["a mean", "by example", "a sum", "batch statistics", "one long example", "a fixed size"],
)
@pytest.mark.slow
def test_the_loss_at_the_centre_is_looked_up_only_where_that_is_right(loss, has_table):
    setup = set_up(loss, W, slt.SGLD(100, 1, 1e-3), data=X, batch_size=8)
    target = setup.chains.walk.ensemble.target
    keys = jax.random.split(jax.random.key(0), 50)
    draws = jax.jit(jax.vmap(lambda key: target.evaluate(key, target.origin)[0]))(keys)
    chex.assert_trees_all_close(draws["centre_loss"], draws["loss"], rtol=1e-5)
    assert any(np.shape(x) == (len(X),) for x in jax.tree.leaves(target)) == has_table
