import chex
import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax import UserError, slt

N, D = 2000, 6
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, D)).astype(np.float32)
Y = (X @ RNG.normal(size=D) + RNG.normal(size=N)).astype(np.float32)
FIT = np.linalg.lstsq(X, Y)[0]
PARAMS = {"first": FIT[:2], "rest": {"a": FIT[2:5], "b": FIT[5]}}
NBETA = slt.wbic_nbeta(N)
EXACT = slt.Metropolis(NBETA, 0.0)


def squared_error(params, batch):
    x, y = batch
    weights = jnp.hstack([params["first"], params["rest"]["a"], params["rest"]["b"]])
    return jnp.mean((x @ weights - y) ** 2) / 2


def sample(sampler=EXACT, **options):
    return slt.sample(squared_error, PARAMS, sampler, **{"data": (X, Y), "steps": 8000} | options)


@pytest.mark.heavy
def test_wbic_of_a_regular_model_is_bic():
    chains = sample(steps=160_000)
    assert 3 * chains.llc().stderr < 0.05 * D / 2, "too noisy to show anything"
    bic = np.sum((X @ FIT - Y) ** 2) / 2 + D / 2 * np.log(N)
    assert chains.wbic(N) == pytest.approx(bic, abs=0.05 * D / 2 * np.log(N))
    with pytest.raises(UserError, match="n / log n"):
        chains.wbic(2 * N)


@pytest.mark.slow
def test_batches_give_the_same_llc_and_wbic_as_all_the_data():
    chains = sample(slt.SGLD(NBETA, 0.0, 1e-4), batch_size=256, steps=40_000)
    assert chains.llc(1000).llc == pytest.approx(D / 2, rel=0.07)
    assert chains.llc(1000).verdict == "ok"
    assert chains.wbic(N, 1000) == pytest.approx(sample().wbic(N), abs=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mask", "free"),
    [
        ({"first": False, "rest": True}, 4),
        ({"first": False, "rest": {"a": np.array([True, False, True]), "b": False}}, 2),
    ],
)
@pytest.mark.parametrize("sampler", [EXACT, slt.SGLD(NBETA, 0.0, 5e-4)])
def test_a_mask_holds_the_other_weights_still(mask, free, sampler):
    chains = sample(sampler, mask=mask, observables={"first": first_of}, steps=20_000)
    assert chains.llc(1000).llc == pytest.approx(free / 2, rel=0.08)
    chex.assert_trees_all_equal(chains.traces["first"], np.tile(FIT[:2], (4, 20_000, 1)))


def first_of(params):
    return params["first"]


def test_extended_chains_equal_unbroken_ones_and_the_short_ones_remain():
    short = sample(steps=150)
    chex.assert_trees_all_equal(short.extend(1350).traces, sample(steps=1500).traces)
    assert short.steps == 150


def test_half_precision_weights_are_sampled_in_float32():
    chains = slt.sample(
        lambda w: jnp.sum((w - 1) ** 2), jnp.ones(8, jnp.bfloat16), EXACT, steps=20_000
    )
    assert chains.llc().llc == pytest.approx(4, rel=0.15)


def test_the_trace_plot_shows_each_chain_and_the_verdict():
    chains = sample()
    (axes,) = chains.plot(burn_in=1000).axes
    assert ", ok" in axes.get_title()
    assert np.mean([line.get_ydata() for line in axes.lines[:4]]) == pytest.approx(D / 2, rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 10}, "Metropolis needs an exact loss"),
        ({"sampler": slt.SGLD(1, 1, 1), "batch_size": 9, "data": (X, Y[:5])}, "same number"),
        ({"sampler": slt.SGLD(1, 1, 1), "batch_size": 9, "data": None}, "needs data"),
        ({"sampler": slt.SGLD(1, -1, 1)}, "localization must be at least 0"),
        ({"sampler": slt.SGLD(np.nan, 1, 1)}, "nbeta must be over 0"),
        ({"mask": {"first": True}}, "mask does not have the form"),
        ({"mask": False}, "no weight"),
        ({"observables": {"loss": first_of}}, "is taken"),
        ({"steps": 1e3}, "steps must be a whole number"),
        ({"chains": 0}, "chains must be a whole number"),
        ({"data": (X, Y * np.nan)}, "one finite number"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(UserError, match=message):
        sample(**options)


def test_whole_number_weights_are_named():
    with pytest.raises(UserError, match=r"params\['count'\] is int32"):
        slt.sample(first_of, {"first": 0.0, "count": 3}, EXACT)


def test_susceptibility_of_a_quadratic_is_the_slope_of_its_closed_form():
    # L = (h₀ w₀² + h₁ w₁²) / 2 has λ = Σ nβh / (2 (nβh + localization)).
    curvature, nbeta, localization = np.array([1.0, 0.2]), 10.0, 4.0
    chains = slt.sample(
        lambda w: jnp.sum(curvature * w**2) / 2,
        jnp.zeros(2),
        slt.Metropolis(nbeta, localization),
        steps=20_000,
        chains=16,
        observables={"slopes": lambda w: w**2 / 2},
    )
    traces = chains.traces
    found = slt.susceptibility(traces["loss"][:, 500:], traces["slopes"][:, 500:], nbeta)
    stiffness = nbeta * curvature + localization
    expected = nbeta * localization / (2 * stiffness**2)
    assert np.all(np.abs(found.value - expected) < 4 * found.stderr)
    assert np.all(found.stderr < 0.04 * expected)
    chex.assert_trees_all_close(found.direct, nbeta / (2 * stiffness), rtol=0.03)
