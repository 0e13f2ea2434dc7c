import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax import UserError, slt
from citc_jax.slt import known

BOWL = known.quadratic(np.geomspace(0.01, 1, 10))
N, D = 4096, 6
RNG = np.random.default_rng(0)
X = (RNG.normal(size=(N, D)) * np.geomspace(0.3, 3, D)).astype(np.float32)
Y = (X @ RNG.normal(size=D) + RNG.normal(size=N)).astype(np.float32)
FIT, CURVATURES = np.linalg.lstsq(X, Y)[0], np.linalg.eigvalsh(X.T @ X / N)


def squared_error(w, batch):
    return jnp.mean((batch[0] @ w - batch[1]) ** 2) / 2


def skewed_and_noisy(w, key):
    return 0.6 * BOWL.loss(w) + 0.03 * (1 + jax.random.normal(key, w.shape)) @ w


def assert_right(result, expected, tolerance):
    assert (result.verdict, result.note) == ("ok", "")
    assert abs(result.llc - expected) < 4 * result.stderr <= 4 * tolerance * result.llc


@pytest.mark.parametrize(("nbeta", "led_by_draws"), [(1, True), (1e4, False)])
@pytest.mark.heavy
def test_chains_run_until_the_tolerance_is_met(nbeta, led_by_draws):
    sampler = slt.CorrectedLangevin(nbeta, 1)
    loose, tight = (slt.sample(BOWL.loss, BOWL.centre, sampler, tolerance=x) for x in (None, 0.01))
    assert_right(loose.llc(), BOWL.expected(nbeta), 0.1)
    assert_right(tight.llc(), BOWL.expected(nbeta), 0.01)
    assert tight.llc().stderr > 0.005 * tight.llc().llc, "it sampled far more than was asked"
    assert (tight.llc().gaussian_share > 0.5) == led_by_draws


@pytest.mark.heavy
@pytest.mark.parametrize("nbeta", [3, 30])
def test_a_wrong_and_noisy_gradient_leaves_the_chains_exact(nbeta):
    sampler = slt.CorrectedLangevin(nbeta, 1, gaussian_pairs=0)
    options = {"takes_key": True, "exact_loss": BOWL.loss, "steps": 6000}
    chains = slt.sample(skewed_and_noisy, BOWL.centre, sampler, **options)
    assert chains.traces["gradient_batches"][:, -1].any(), "the noisy gradient was not used"
    assert_right(chains.llc(500), BOWL.expected(nbeta), 0.02)


@pytest.mark.heavy
@pytest.mark.parametrize(("nbeta", "exact_gradient"), [(20, False), (1e5, True)])
def test_batches_serve_while_they_are_the_better_buy(nbeta, exact_gradient):
    sampler = slt.CorrectedLangevin(nbeta, 10)
    chains = slt.sample(squared_error, FIT, sampler, data=(X, Y), batch_size=32, tolerance=0.03)
    assert_right(chains.llc(), np.sum(nbeta * CURVATURES / (nbeta * CURVATURES + 10)) / 2, 0.03)
    assert (chains.traces["gradient_batches"][:, -1] == 0).tolist() == [exact_gradient] * 4


def test_all_is_frozen_before_draws_count():
    chains = slt.sample(BOWL.loss, BOWL.centre, slt.CorrectedLangevin(1e4, 1), steps=400)
    result = chains.llc(burn_in=0)
    assert 4 <= result.burn_in <= 200
    for name in ("step_size", "test_interval", "gradient_batches"):
        assert np.ptp(chains.traces[name][:, result.burn_in :], axis=1).max() == 0
    assert 0.6 < result.acceptance < 0.97


@pytest.mark.heavy
def test_the_preconditioner_makes_a_badly_scaled_loss_as_cheap_as_a_round_one():
    problem = known.quadratic(np.geomspace(1, 1e6, 10))
    chains = slt.sample(problem.loss, problem.centre, slt.CorrectedLangevin(100, 1), steps=1000)
    assert_right(chains.llc(), problem.expected(100), 0.03)
    distance = np.sqrt(np.sum(1 / (100 * np.geomspace(1, 1e6, 10) + 1)))
    assert np.sqrt(np.mean(chains.traces["distance"][:, 500:] ** 2)) == pytest.approx(distance, 0.1)


@pytest.mark.heavy
@pytest.mark.parametrize("problem", known.polynomials()[1::3], ids=lambda problem: problem.name)
def test_singular_losses_match_quadrature(problem):
    chains = slt.sample(problem.loss, problem.centre, slt.CorrectedLangevin(1e4, 1), tolerance=0.03)
    assert_right(chains.llc(), problem.expected(1e4), 0.03)


@pytest.mark.heavy
@pytest.mark.parametrize("nbeta", [3, 1e3], ids=["warm", "cold"])
def test_95_percent_intervals_cover_the_answer_about_that_often(nbeta):
    sampler = slt.CorrectedLangevin(nbeta, 1)
    results = [slt.sample(BOWL.loss, BOWL.centre, sampler, seed=seed).llc() for seed in range(40)]
    scores = np.array([(x.llc - BOWL.expected(nbeta)) / x.stderr for x in results])
    assert {x.verdict for x in results} == {"ok"}
    assert (np.abs(scores) < 1.96).sum() >= 34  # A true 95% falls under this 0.3% of the time.
    assert scores.std() > 0.5, "the errors are far too wide"


@pytest.mark.heavy
def test_extended_chains_equal_unbroken_ones_and_a_fifth_chain_leaves_four_alone():
    def sample(**options):
        return slt.sample(BOWL.loss, BOWL.centre, slt.CorrectedLangevin(3, 1), **options)

    whole = sample(steps=100)
    assert str(sample(steps=30).extend(70).llc()) == str(whole.llc())
    more = sample(steps=100, chains=5)
    chex.assert_trees_all_close(more.pairs[:4], whole.pairs, rtol=1e-5)
    chex.assert_trees_all_close(
        more.traces["loss"][:4, :10], whole.traces["loss"][:, :10], rtol=1e-3
    )


@pytest.mark.heavy
def test_an_estimate_of_nothing_gives_up_early():
    """At this slope, what the loss gains by curvature it loses by training."""
    sampler = slt.CorrectedLangevin(1, 1)
    chains = slt.sample(lambda w: w**2 / 2 + np.sqrt(2 / 3) * w, 0.0, sampler)
    assert chains.llc().verdict in ("noise", "trains")
    assert max(chains.length) < 2000


@pytest.mark.heavy
def test_gaussian_draws_on_a_plateau_do_not_outvote_chains_in_the_well():
    def well(w):
        return 1 - jnp.exp(-50 * jnp.sum(w**2))

    result = slt.sample(well, np.zeros(6), slt.CorrectedLangevin(60, 1), tolerance=0.05).llc()
    radius = np.linspace(0, 8, 100_001)
    energy = 60 * (1 - np.exp(-50 * radius**2))
    assert_right(
        result, np.average(energy, weights=radius**5 * np.exp(-energy - radius**2 / 2)), 0.05
    )


def two_layers(w):
    return jnp.mean((jax.nn.relu(X[:64] @ w["first"] + w["bias"]) @ w["second"] - Y[:64]) ** 2)


@pytest.mark.heavy
@pytest.mark.parametrize("sampler", [slt.CorrectedLangevin(2, 50), slt.PSGLD(2, 50, 1e-4)])
def test_a_relative_localization_does_not_see_a_rescaling(sampler):
    rng = np.random.default_rng(1)
    weights = {"first": rng.normal(size=(D, 5)), "bias": np.zeros(5), "second": rng.normal(size=5)}
    rescaled = weights | {"first": 8 * weights["first"], "second": weights["second"] / 8}

    def traces(w, scale):
        options = {"steps": 60, "observables": {"bias": lambda w: w["bias"]}}
        return slt.sample(two_layers, w, sampler, localization_scale=scale, **options).traces

    chex.assert_trees_all_equal(traces(weights, "relative"), traces(rescaled, "relative"))
    assert not traces(weights, "relative")["bias"].any()
    assert not np.allclose(*(traces(w, "absolute")["loss"] for w in (weights, rescaled)), rtol=0.1)


@pytest.mark.heavy
def test_a_relative_localization_has_each_tensors_own_width():
    centre, sampler = [np.full(3, 2.0), np.full(2, 0.1)], slt.CorrectedLangevin(10, 4)

    def loss(w):
        return sum(jnp.sum((x - c) ** 2) for x, c in zip(w, centre, strict=True)) / 2

    chains = slt.sample(loss, centre, sampler, localization_scale="relative", tolerance=0.02)
    assert_right(chains.llc(), 3 / 2 * 10 / (10 + 4 / 2**2) + 10 / (10 + 4 / 0.1**2), 0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"localization_scale": "relative"}, "each tensor is all zeros"),
        ({"localization_scale": "relatve"}, "did you mean relative"),
        ({"loss": skewed_and_noisy, "takes_key": True}, "give exact_loss"),
        ({"sampler": slt.SGLD(1, 1, 1), "exact_loss": BOWL.loss}, "only CorrectedLangevin"),
        ({"exact_loss": squared_error}, r"must take \(params\)"),
        ({"sampler": slt.CorrectedLangevin(1, 1, max_interval=2.5)}, "a whole number over 0"),
        ({"steps": 10, "tolerance": 0.1}, "not both"),
        ({"tolerance": 0}, "tolerance must be over 0"),
    ],
)
def test_a_mistake_is_named(options, message):
    usual = {"loss": BOWL.loss, "params": BOWL.centre, "sampler": slt.CorrectedLangevin(1, 1)}
    with pytest.raises(UserError, match=message):
        slt.sample(**usual | options)
