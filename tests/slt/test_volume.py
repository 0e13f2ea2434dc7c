import chex
import jax.numpy as jnp
import numpy as np
import pytest

from citc_jax.errors import UserError
from citc_jax.slt.volume import volume_scaling

# Three lines: one blow-up, y = xt, gives x⁶ t² (1 + t)² with Jacobian x. The exceptional divisor
# has (1 + 1) / 6 and each line 1/2, so λ = 1/3 is reached once: m = 1.
# The valley is a curve in three dimensions, and λ is half its codimension.
KNOWN = {
    "x²y⁴": (lambda x, y: x**2 * y**4, 1 / 4, 1),
    "x²y²": (lambda x, y: (x * y) ** 2, 1 / 2, 2),
    "x²y²z²": (lambda x, y, z: (x * y * z) ** 2, 1 / 2, 3),
    "x² + y⁴": (lambda x, y: x**2 + y**4, 3 / 4, 1),
    "valley": (lambda x, y, z: (y - x**2) ** 2 + (z - jnp.sin(x)) ** 2, 1, 1),
    "three lines": (lambda x, y: (x * y * (x + y)) ** 2, 1 / 3, 1),
}


def bowl(w):
    return jnp.sum(w**2)


@pytest.mark.parametrize("name", KNOWN)
def test_known_coefficients(name):
    loss, llc, multiplicity = KNOWN[name]
    centre = np.zeros(loss.__code__.co_argcount)
    result = volume_scaling(lambda w: loss(*w), centre, multiplicity=multiplicity, samples=2**20)
    assert result.llc == pytest.approx(llc, rel=0.03)
    assert abs(result.llc - llc) < 3 * result.error < 0.2 * llc


def test_a_fitted_multiplicity_removes_the_bias_of_a_plain_slope_at_a_crossing():
    result = volume_scaling(lambda w: jnp.prod(w) ** 2, np.zeros(2))
    assert np.polyfit(np.log(result.levels), np.log(result.volumes), 1)[0] < 0.46
    assert (result.llc, result.multiplicity) == (pytest.approx(0.5, rel=0.02), 2)


def test_three_lines_have_no_logarithm():
    result = volume_scaling(lambda w: KNOWN["three lines"][0](*w), np.zeros(2))
    assert (result.llc, result.multiplicity) == (pytest.approx(1 / 3, rel=0.02), 1)


def test_volumes_are_those_of_discs_around_a_shifted_minimum_of_a_pytree():
    def loss(w):
        return 0.5 + (w["a"] - 3) ** 2 + (w["b"][0, 0] + 1) ** 2

    result = volume_scaling(loss, {"a": 3, "b": -np.ones((1, 1))}, radius=2, samples=2**18)
    chex.assert_trees_all_close(result.volumes, np.pi * result.levels / 16, rtol=0.1)
    assert result.llc == pytest.approx(1, rel=0.03)


def test_the_standard_error_matches_the_spread_over_seeds():
    options = {"multiplicity": 1, "samples": 2**16}
    results = [volume_scaling(bowl, np.zeros(3), seed=seed, **options) for seed in range(8)]
    spread = np.std([result.llc for result in results], ddof=1)
    assert 0.5 < spread / np.mean([result.stderr for result in results]) < 2


@pytest.mark.parametrize(
    ("loss", "centre", "options", "message"),
    [
        (bowl, np.zeros(13), {}, "1 to 12 parameters"),
        (bowl, np.zeros(2), {"radius": 0}, "radius"),
        (bowl, np.zeros(2), {"samples": 10**9}, "samples"),
        (bowl, np.zeros(2), {"multiplicity": 3}, "multiplicity"),
        (jnp.square, np.zeros(2), {}, "one floating-point JAX number"),
        (bowl, np.full(2, 0.5), {}, "not the box's minimum"),
        (lambda w: jnp.sqrt(w[0]), np.zeros(2), {}, "NaN"),
        (lambda w: 1 + 1e-6 * bowl(w), np.zeros(2), {}, "too flat"),
    ],
)
def test_what_cannot_be_measured_is_refused(loss, centre, options, message):
    with pytest.raises(UserError, match=message):
        volume_scaling(loss, centre, **{"samples": 2**16} | options)
