import inspect
import math
import subprocess
import sys

import chex
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import integrate, special

from citc_jax.errors import UserError
from citc_jax.slt.free_energy import critical_sample_size, free_energy


def test_the_formula_is_within_a_constant_of_a_gaussian_integral():
    n = np.geomspace(100, 1e6, 5)
    exact = 0.3 * n - 3 * np.log(np.sqrt(np.pi / n) * special.erf(np.sqrt(n)))
    gap = exact - free_energy(n, loss=0.3, llc=1.5)
    chex.assert_trees_all_close(gap, np.full(5, -1.5 * math.log(math.pi)), rtol=1e-6)


def test_the_multiplicity_term_is_needed_for_a_normal_crossing():
    def exact(n):  # −log ∫ exp(−n x²y²) over the unit square, where u = −log xy has density u e^−u.
        def integrand(u):
            return u * math.exp(-u - n * math.exp(-2 * u))

        return -math.log(integrate.quad(integrand, 0, 99, points=[math.log(n) / 2], epsabs=0)[0])

    n = np.array([1e10, 1e40])
    rise = exact(n[1]) - exact(n[0])
    assert np.diff(free_energy(n, 0, 0.5, multiplicity=2)) == pytest.approx(rise, abs=0.1)
    assert np.diff(free_energy(n, 0, 0.5)) > rise + 1


@given(st.integers(-100, 100), st.integers(-40, 40))
def test_the_critical_size_is_where_a_search_sees_the_last_change(hundredths, quarters):
    delta_loss, delta_llc = hundredths / 100, quarters / 4
    assume(hundredths or quarters)
    n = np.geomspace(math.e, 1e5, 100_000)
    preferred = np.where(free_energy(n, delta_loss, 0) < free_energy(n, 0, delta_llc), 1, 2)
    changes = n[np.flatnonzero(np.diff(preferred))]
    result = critical_sample_size(delta_loss=delta_loss, delta_llc=delta_llc)
    assert result.winner == preferred[-1]
    assert changes.tolist() == ([] if result.n is None else [pytest.approx(result.n, rel=2e-4)])


@pytest.mark.parametrize("ratio", [math.e * (1 + 1e-12), 2.72, 3, 1e3, 1e15])
def test_the_larger_root_is_chosen(ratio):
    n = critical_sample_size(delta_loss=1, delta_llc=ratio).n
    assert n > math.e
    assert n / math.log(n) == pytest.approx(ratio, rel=1e-9)


@pytest.mark.parametrize(
    ("delta_loss", "delta_llc", "winner", "reason"),
    [
        (0, 0, None, "lower-order terms"),
        (0, 1, 1, "losses are equal"),
        (0, -1, 2, "losses are equal"),
        (0.1, 0, 2, "no more complex"),
        (0.1, -1, 2, "no more complex"),
        (-0.1, 1, 1, "no more complex"),
        (1, 2, 2, "not above e"),
        (-1, -math.e, 1, "not above e"),
    ],
)
def test_each_case_without_a_transition_is_explained(delta_loss, delta_llc, winner, reason):
    result = critical_sample_size(delta_loss=delta_loss, delta_llc=delta_llc)
    assert (result.n, result.winner) == (None, winner)
    assert reason in result.note


def test_bad_input_is_refused():
    with pytest.raises(UserError, match="above 1"):
        free_energy([10, 1], 0.1, 1)
    with pytest.raises(UserError, match="whole number"):
        free_energy(10, 0.1, 1, multiplicity=0)
    with pytest.raises(UserError, match="finite"):
        critical_sample_size(delta_loss=0.1, delta_llc=math.nan)


def test_the_module_itself_needs_no_jax():
    code = "import runpy, sys; runpy.run_path(sys.argv[1]); sys.exit('jax' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", code, inspect.getfile(free_energy)]).returncode == 0
    )
