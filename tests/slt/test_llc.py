import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from citc_jax.slt.evidence import Evidence, LossReference
from citc_jax.slt.llc import summarise

NOISE = np.random.default_rng(0).normal(size=(4, 1000)) * 0.01


def result(losses, burn_in=0, **scale):
    scale = LossReference(0.2, nbeta=100, generic_loss=0.7)._replace(**scale)
    return summarise(Evidence({"loss": losses}, scale, burn_in))


@given(burn_in=st.integers(0, 49), excess=st.floats(0.001, 0.4))
def test_a_constant_excess_gives_nbeta_times_it_for_every_burn_in(burn_in, excess):
    losses = np.full((3, 50), 0.2 + excess)
    losses[:, :burn_in] = 9
    assert result(losses, burn_in).llc == pytest.approx(100 * excess)


def test_a_burn_in_that_leaves_nothing_is_refused():
    with pytest.raises(ValueError, match="burn-in of 50"):
        result(np.zeros((3, 50)), burn_in=50)


def test_the_standard_error_of_uncorrected_chains_is_that_of_their_means():
    found = result(0.3 + NOISE, is_corrected=False)
    assert found.stderr == pytest.approx(100 * stats.sem(NOISE.mean(axis=1)))
    assert np.isnan(result(0.3 + NOISE[:1], is_corrected=False).stderr)
    assert found.verdict == "unchecked"  # They recorded nothing that could bound their bias.


def test_a_diverged_chain_is_named_and_left_out():
    losses = np.full((3, 50), 0.3)
    losses[1, :17], losses[1, 17:] = 5, np.nan
    found = result(losses)
    assert found.verdict == "diverged"
    assert "chain 1 diverged at step 17" in found.note
    assert found.llc == pytest.approx(10)


def test_a_negative_estimate_is_kept_and_explained():
    found = result(0.1 + NOISE)
    assert found.llc == pytest.approx(-10, abs=0.1)
    assert found.verdict == "trains"
    assert "training the model" in found.note


@pytest.mark.parametrize(
    ("losses", "verdict"),
    [
        (0.3 + NOISE, "ok"),
        (0.69 + NOISE, "escapes"),
        (0.2001 + NOISE - NOISE.mean(), "noise"),
        (np.linspace(0.3, 0.4, 1000) + NOISE, "unconverged"),
        (np.array([[0.3], [0.3], [0.3], [0.4]]) + NOISE, "unconverged"),
        (0.3 + NOISE * np.array([[1], [1], [0.05], [0.05]]), "unconverged"),  # Only widths differ.
        (np.linspace(0.25, 0.3, 1000) + 10 * NOISE, "unconverged"),  # Noise hides it from R-hat.
        (np.linspace(0.3, 0.4, 1000) + NOISE[:1], "unconverged"),
        (0.3 + NOISE[:1], "ok"),
        (np.where(NOISE < 0.01, 0.19, 0.5), "trains"),  # The mean is above w*'s all the same.
    ],
)
def test_verdicts(losses, verdict):
    assert result(losses).verdict == verdict


def test_the_ceiling_and_the_share_of_draws_near_it():
    found = result(np.tile([0.3, 0.3, 0.3, 0.68], (2, 5)))
    assert (found.ceiling, found.ceiling_share) == pytest.approx((50, 0.25))


def test_the_effective_sample_size_and_drift_of_known_series():
    noise = np.random.default_rng(0).normal(size=(4, 20_000))
    autoregressive = signal.lfilter([1], [1, -0.9], noise)
    assert result(0.3 + autoregressive / 1e3).ess == pytest.approx(80_000 * 0.1 / 1.9, rel=0.15)
    assert result(np.linspace(0.3, 0.4, 1000) + NOISE).drift == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize(("relaxation", "verdict"), [(1e6, "unconverged"), (50, "ok")])
def test_chains_that_still_diffuse_have_not_converged(relaxation, verdict):
    distance = np.tile(np.sqrt(1 - np.exp(-np.arange(1000) / relaxation)), (4, 1))
    evidence = Evidence({"loss": 0.3 + NOISE, "distance": distance}, LossReference(0.2, 100), 500)
    assert summarise(evidence).verdict == verdict


@pytest.mark.parametrize(("chains", "is_corrected"), [(2, False), (1, True), (4, True)])
def test_chains_that_agree_by_luck_keep_an_honest_error(chains, is_corrected):
    twins = NOISE[:chains] - NOISE[:chains].mean(axis=1, keepdims=True)
    found = result(0.3 + twins, is_corrected=is_corrected)
    assert found.stderr == pytest.approx(100 * 0.01 / np.sqrt(1000 * chains), rel=0.15)


@pytest.mark.parametrize("generic_loss", [0.1, 0.2, 0.205])
def test_there_is_no_ceiling_where_the_weights_know_no_more_than_a_generic_model(generic_loss):
    found = result(0.3 + NOISE, generic_loss=generic_loss)
    assert (found.verdict, found.ceiling, found.ceiling_share) == ("ok", np.inf, 0)


@pytest.mark.parametrize(("largest", "verdict"), [(9, "biased"), (10, "ok")])
def test_an_estimate_past_half_the_weights_is_biased(largest, verdict):
    assert result(0.3 + NOISE, largest=largest).verdict == verdict


@pytest.mark.parametrize(("shift", "verdict"), [(0, "ok"), (0.004, "unconverged")])
def test_chains_must_agree_with_the_gaussian_draws(shift, verdict):
    """Weighting a normal excess by exp(−nβ K) lowers its mean by nβ times its variance."""
    pairs = np.random.default_rng(1).normal(0.21, 0.005, (4, 1000, 2))
    chains = {"loss": 0.21 - 100 * 0.005**2 + shift + NOISE[:, :100] / 2}
    found = summarise(Evidence(chains, LossReference(0.2, 100), 0, pairs))
    assert (found.verdict, found.gaussian_share > 0.8) == (verdict, True)
    assert found.llc == pytest.approx(0.75, abs=0.05)
