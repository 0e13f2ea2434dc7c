"""Uncorrected chains read `ok` when they are right, and only then."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax import slt

# Ten weights count and many more do not, so no estimate here passes half the weights.
CENTRE = np.zeros(400)


def bowl(w):
    return jnp.sum(w[:10] ** 2) / 2


def shaken(w, key):
    return bowl(w) + jax.random.normal(key, (10,)) @ w[:10]


def estimate(loss, sampler, steps=20_000, centre=CENTRE, **options):
    return slt.sample(loss, centre, sampler, steps=steps, **options).llc(burn_in=steps // 5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "sampler", "verdict"),
    [
        (bowl, slt.SGLD(100, 10, 1e-3), "ok"),
        (bowl, slt.SGLD(100, 10, 8e-3), "biased"),
        (bowl, slt.SGLD(100, 10, 3e-2), "biased"),
        (shaken, slt.SGLD(10, 10, 1e-3), "ok"),
        (shaken, slt.SGLD(100, 10, 3e-4), "biased"),
        (bowl, slt.PSGLD(100, 10, 2e-4), "ok"),
        (bowl, slt.PSGLD(100, 10, 3e-3), "biased"),
        (bowl, slt.PSGLD(100, 10, 5e-5, decay=0.5, damping=0.01), "biased"),
    ],
)
def test_the_bias_is_measured(loss, sampler, verdict):
    result = estimate(loss, sampler, takes_key=loss is shaken)
    truth = 5 * sampler.nbeta / (sampler.nbeta + sampler.localization)
    assert result.verdict == verdict
    assert (result.llc > 1.1 * truth) == (verdict == "biased")
    error, noise = result.llc - truth, 4 * result.stderr
    assert error / 2 - noise < result.bias < 2 * error + noise  # The theory is of first order.


def test_one_long_chain_can_be_ok():
    result = estimate(bowl, slt.SGLD(100, 10, 1e-3), chains=1)
    assert (result.verdict, result.llc) == ("ok", pytest.approx(5 / 1.1, rel=0.1))


@pytest.mark.slow
@pytest.mark.parametrize(
    "loss",
    [
        lambda w: jax.lax.reduce_precision(1 + bowl(w), exponent_bits=8, mantissa_bits=7),
        lambda w: 1e5 + bowl(w),
        lambda w: jax.lax.optimization_barrier(1e5 + bowl(w)) - 1e5,
    ],
    ids=["few bits", "a large constant", "one that is taken off again"],
)
@pytest.mark.parametrize("sampler", [slt.SGLD(1000, 100, 1e-4), slt.CorrectedLangevin(1000, 100)])
def test_rounding_that_hides_the_excess_is_named(loss, sampler):
    result = estimate(loss, sampler, steps=2000, centre=np.zeros(10))
    assert (result.verdict, result.note[:14]) == ("noise", "rounding hides")


def test_a_loss_in_bfloat16_gives_the_true_value():
    def loss(w):
        return (1 + bowl(w)).astype(jnp.bfloat16)

    result = estimate(loss, slt.SGLD(100, 10, 1e-3))
    assert (result.verdict, result.llc) == ("ok", pytest.approx(5 / 1.1, rel=0.1))


@pytest.mark.parametrize(
    "loss",
    [
        lambda w: bowl(w) + jax.lax.stop_gradient(jnp.sum(w[10:12] ** 2)) / 10,
        lambda w: (bowl(w) + jax.lax.stop_gradient(bowl(w))) / 2,
    ],
    ids=["a frozen buffer", "half the gradient"],
)
@pytest.mark.slow
def test_a_gradient_that_is_not_the_losss_is_named(loss):
    result = estimate(loss, slt.SGLD(100, 10, 1e-3))
    assert (result.verdict, result.note[:19]) == ("unchecked", "the gradient misses")


@pytest.mark.parametrize("width", [1e-3, 2e-2])
@pytest.mark.slow
def test_chains_that_jump_out_of_a_narrow_well_are_not_ok(width):
    def well(w):
        return 1 - jnp.exp(-bowl(w) / width**2)

    result = estimate(well, slt.SGLD(100, 10, 1e-3))
    assert result.llc > 50  # In the well it is 5.
    assert result.verdict != "ok"


@pytest.mark.slow
def test_a_sound_network_with_kinks_and_batches_is_ok():
    rng = np.random.default_rng(0)
    x, centre = rng.normal(size=(1000, 4)), [rng.normal(size=(4, 8)) / 2, rng.normal(size=8) / 3]

    def loss(w, batch):
        return jnp.mean(
            (jax.nn.relu(batch @ w[0]) @ w[1] - jax.nn.relu(batch @ centre[0]) @ centre[1]) ** 2
        )

    options = {"centre": centre, "data": x, "batch_size": 32}
    plain = estimate(loss, slt.SGLD(30, 100, 3e-4), **options)
    exact = estimate(loss, slt.CorrectedLangevin(30, 100), steps=2000, **options)
    assert (plain.verdict, exact.verdict) == ("ok", "ok")
    assert plain.llc == pytest.approx(exact.llc, rel=0.07)


@pytest.mark.slow
@pytest.mark.parametrize(("chains", "steps"), [(1, 20), (256, 20), (1, 200), (256, 200)])
def test_short_chains_do_not_vouch_for_what_long_ones_would_find(chains, steps):
    """The stiff weights settle at once. The slope in the others trains, far more slowly."""

    def loss(w):
        return bowl(w) + jnp.sum(w[10:]) / 3000

    sampler = slt.SGLD(1000, 1, 1e-4)
    result = slt.sample(loss, CENTRE, sampler, steps=steps, chains=chains).llc()
    assert result.llc > 0  # The posterior has 5 − 390 / 9.
    assert result.verdict != "ok"
