import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate

from citc_jax import UserError, slt
from citc_jax.slt import known
from experiments.studies import generalisation
from experiments.studies.known_answers import measure

POLYNOMIALS = {problem.name: problem for problem in known.polynomials()}
SAMPLED = ("x²y⁴", "(y − x²)² + (z − xy)²", "x²y²(x + y)²")


@pytest.mark.parametrize(
    ("widths", "rank", "llc"),
    [
        ((2, 2, 2), 0, 1.5),
        ((5, 3, 3), 1, 5.5),
        ((4, 4, 4, 4), 1, 6.5),
        ((6, 5, 4, 5, 6), 2, 12.5),
        ((10, 10, 10, 10), 3, 42),
        ((32, 16, 32), 1, 236),
    ],
)
def test_aoyagis_formula_gives_the_reference_values(widths, rank, llc):
    assert known.aoyagi(widths, rank)[0] == llc


@functools.cache
def codimension_of_zero_product(rank, widths):
    """The fewest conditions that take a map of `rank` to 0, layer by layer.

    A matrix of a × b has rank r under (a − r)(b − r) conditions.
    """
    if not widths:
        return np.inf if rank else 0
    return min(
        (rank - r) * (widths[0] - r) + codimension_of_zero_product(r, widths[1:])
        for r in range(min(rank, widths[0]) + 1)
    )


@given(st.lists(st.integers(0, 12), min_size=2, max_size=7), st.integers(0, 4))
def test_aoyagis_formula_is_half_the_codimension_of_the_minima(spare, rank):
    widths = [rank + width for width in spare]
    regular = rank * (widths[0] + widths[-1] - rank)
    codimension = regular + codimension_of_zero_product(spare[0], tuple(spare[1:]))
    assert known.aoyagi(widths, rank)[0] == codimension / 2


def test_a_network_of_single_weights_is_a_monomial():
    assert [known.aoyagi([1] * (n + 1), 0) for n in (1, 2, 3)] == [(0.5, 1), (0.5, 2), (0.5, 3)]
    with pytest.raises(UserError, match="rank"):
        known.aoyagi([3, 1, 3], 2)


@pytest.mark.parametrize("nbeta", [10, 1e6])
def test_quadrature_matches_integrals_done_by_other_means(nbeta):
    def slanted(x, y, z):
        return ((y - x) ** 2 + (z - y) ** 2) / 2  # Its curvatures are 0, 1 and 3.

    valley = known.polynomial("", slanted, 1, 1, lambda x: [x], lambda x, y: [y])
    closed_form = known.quadratic(np.array([0, 1, 3])).expected(nbeta)
    assert valley.expected(nbeta) == pytest.approx(closed_form, rel=1e-3)

    def moment(power):
        """Of x²y⁴, whose x is Gaussian with the precision 1 + 2 nβ y⁴."""

        def density(y):
            return np.exp(-(y**2) / 2) * (1 + 2 * nbeta * y**4) ** -power

        return integrate.quad(density, 0, 10, points=[0.01, 0.1, 1])[0]

    by_hand = (1 - moment(3 / 2) / moment(1 / 2)) / 2
    assert POLYNOMIALS["x²y⁴"].expected(nbeta) == pytest.approx(by_hand, rel=1e-3)


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_quadrature_tends_to_the_stated_llc_as_the_multiplicity_predicts(name):
    problem, nbeta = POLYNOMIALS[name], 1e10
    limit = problem.llc - (problem.multiplicity - 1) / np.log(nbeta)
    assert problem.expected(nbeta) == pytest.approx(limit, rel=0.02)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "problem",
    [known.quadratic(np.geomspace(1e-3, 1, 20)), *map(POLYNOMIALS.get, SAMPLED)],
    ids=lambda problem: problem.name,
)
def test_chains_give_the_exact_value_at_a_finite_nbeta(problem):
    row = measure(problem, ratio=100)
    assert row["verdict"] == "ok"
    assert abs(row["llc"] - problem.expected(100)) < 4 * row["stderr"] < 0.1 * row["llc"]


@pytest.mark.heavy
def test_a_deep_linear_network_is_within_a_tenth_of_aoyagis_formula():
    problem = known.deep_linear((6, 5, 4, 5, 6), 2)
    row = measure(problem, ratio=10_000)
    assert (row["llc"], row["verdict"]) == (pytest.approx(problem.llc, rel=0.1), "ok")


def test_the_generalisation_error_of_one_map_is_half_its_square():
    matrix, rng = np.full((1, 6, 3), 0.02), np.random.default_rng(0)
    errors = [generalisation.generalisation_error(matrix, rng) for _ in range(100)]
    assert np.mean(errors) == pytest.approx(np.sum(matrix**2) / 2, rel=0.03)


@pytest.mark.heavy
def test_the_generalisation_error_is_the_llc_over_n_and_not_half_the_weights():
    row = generalisation.measure(n=300, data_sets=25)
    assert abs(row["n_times_error"] - 3 / 2) < 3 * row["stderr"] < 9 / 2 - row["n_times_error"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("widths", "rank", "steps"), [((6, 5, 4, 5, 6), 2, 50_000), ((10, 10, 10, 10), 3, 33_333)]
)
def test_chains_that_have_not_left_the_singular_point_are_not_ok(widths, rank, steps):
    problem = known.deep_linear(widths, rank)
    nbeta = 1e6 * problem.localization
    sampler = slt.Metropolis(nbeta, problem.localization, 1 / nbeta, steps // 4, acceptance=0.99)
    result = slt.sample(problem.loss, problem.centre, sampler, steps=steps, chains=8).llc()
    assert result.llc < 0.95 * problem.llc
    assert result.verdict == "unconverged"
