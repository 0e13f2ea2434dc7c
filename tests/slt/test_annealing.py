import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from citc_jax import UserError, slt
from citc_jax.slt import known
from citc_jax.slt.reweighting import reweight

CURVATURES = np.geomspace(0.01, 1, 10)
BOWL = known.quadratic(CURVATURES)


def assert_close(table, column, expected):
    assert (np.abs(table[column] - expected) < 4 * table[f"{column}_stderr"]).all()


@pytest.mark.heavy
@pytest.mark.parametrize("nbetas", [[1e4, 0.1, 3, 100], [1e3]])
def test_a_quadratic_gives_its_closed_forms_far_past_the_gaussian_draws(nbetas):
    table = slt.anneal(BOWL.loss, BOWL.centre, nbetas, localization=1, tolerance=0.02)
    assert table["nbeta"].tolist() == sorted(nbetas)
    assert set(table["verdict"]) == {"ok"}
    assert_close(table, "llc", table["nbeta"].map(BOWL.expected))
    assert_close(table, "free_energy", np.log1p(np.outer(table["nbeta"], CURVATURES)).sum(1) / 2)
    assert (table["free_energy_stderr"] < 2 * 0.02 * table["free_energy"]).all()


@pytest.mark.heavy
def test_the_free_energys_error_matches_its_spread_over_seeds():
    rows = [slt.anneal(BOWL.loss, BOWL.centre, [30], 1, seed=seed).iloc[0] for seed in range(20)]
    truth = np.log1p(30 * CURVATURES).sum() / 2
    scores = [(row["free_energy"] - truth) / row["free_energy_stderr"] for row in rows]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.45  # The upper end is χ²'s 99.5%.


@pytest.mark.heavy
def test_a_singular_loss_matches_quadrature():
    table = slt.anneal(lambda w: (w[0] * w[1]) ** 2, np.zeros(2), [1, 1e4], 1, tolerance=0.05)
    y = np.linspace(-8, 8, 200_001)  # Given y, x is Gaussian.
    shares = [np.average((1 + 2 * n * y**2) ** -0.5, weights=np.exp(-(y**2) / 2)) for n in (1, 1e4)]
    assert_close(table, "free_energy", -np.log(shares))


def test_a_free_energy_that_rests_on_short_chains_is_not_ok():
    table = slt.anneal(BOWL.loss, BOWL.centre, [0.1, 1e4], 1, steps=20)
    assert table["verdict"].tolist() == ["ok", "unconverged"]


@given(st.floats(0.1, 10), st.integers(0, 100))
def test_the_llc_is_the_free_energys_slope_in_log_nbeta(nbeta, seed):
    excess = np.random.default_rng(seed).normal(0.3, 0.2, (50, 2))
    below, above = (reweight(excess, nbeta * np.exp(h)).free_energy for h in (-1e-5, 1e-5))
    assert reweight(excess, nbeta).llc == pytest.approx((above - below) / 2e-5, abs=1e-6)


def test_a_draw_where_the_loss_is_not_finite_has_no_weight():
    found = reweight(np.array([[1.0, np.nan], [1.0, np.inf]]), nbeta=2)
    assert (found.llc, found.free_energy) == pytest.approx((2, 2 + np.log(2)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nbetas": []}, "one or more numbers"),
        ({"nbetas": 4}, "one or more numbers"),
        ({"nbetas": [1, -1]}, "nbeta must be over 0"),
        ({"localization": 0}, "a localization over 0"),
        ({"sampler_options": {"aceptance": 0.9}}, "did you mean acceptance"),
        ({"loss": lambda w: jnp.where(w[0] == 0, w[1], jnp.nan)}, "finite at those draws"),
    ],
)
def test_a_mistake_is_named(options, message):
    usual = {"loss": BOWL.loss, "params": BOWL.centre, "nbetas": [1], "localization": 1}
    with pytest.raises(UserError, match=message):
        slt.anneal(**usual | options)
