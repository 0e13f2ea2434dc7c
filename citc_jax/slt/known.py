"""Losses whose learning coefficient is known, against which to check a sampler or its settings."""

import functools
import itertools
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.errors import UserError
from citc_jax.slt.target import Pytree

REACH = 8.0
"""Quadrature stops this many of the localization's standard deviations from the origin."""
PANEL_EDGES = np.geomspace(1e-6, 2 * REACH, 19)
"""Distances from a valley's floor, in the same unit. Each panel gets a Gauss–Legendre rule."""
NODES = {2: 12, 3: 5}
"""That rule's order, by the number of dimensions."""

Floors = Callable[..., Sequence[Any]]
"""From the earlier coordinates, the values of the next one at which the posterior can be narrow."""


class Problem(NamedTuple):
    name: str
    loss: Callable[[Pytree], jax.Array]  # Its minimum is 0, at the centre.
    centre: Pytree
    llc: float  # λ
    multiplicity: int
    localization: float  # one over the square of a weight's natural size
    # From nβ to the posterior mean of nβ L at that localization: what a perfect sampler would give.
    expected: Callable[[float], float] | None

    @property
    def size(self) -> int:
        return sum(np.size(x) for x in jax.tree.leaves(self.centre))


def quadratic(curvatures: np.ndarray) -> Problem:
    """Σ h w² / 2, which is regular."""

    def loss(w: jax.Array) -> jax.Array:
        return jnp.sum(curvatures * w**2) / 2

    def expected(nbeta: float) -> float:
        return float(np.sum(nbeta * curvatures / (nbeta * curvatures + 1)) / 2)

    size = len(curvatures)
    return Problem(f"quadratic in {size:,}", loss, np.zeros(size), size / 2, 1, 1.0, expected)


def polynomial(
    name: str, function: Callable[..., Any], llc: float, multiplicity: int, *floors: Floors
) -> Problem:
    """A function of two or three numbers, with `floors` for each but the first."""
    expected = functools.partial(_integrate, function, (lambda: [0], *floors))
    centre = np.zeros(1 + len(floors))
    return Problem(name, lambda w: function(*w), centre, llc, multiplicity, 1.0, expected)


def polynomials() -> list[Problem]:
    """A monomial's λ is one over its largest power, and m counts the variables with that power.

    A sum in separate variables adds their λs. A Morse–Bott valley has half its codimension. For the
    three lines, the blow-up y = xt gives x⁶ t² (1 + t)² with Jacobian x: the divisor x = 0 has
    (1 + 1) / 6 and each line 1/2, so the least is reached once.
    """

    def axis(x: Any) -> list[Any]:
        return [0]

    def valley(x: Any, y: Any, z: Any) -> Any:
        return (y - x**2) ** 2 + (z - x * y) ** 2

    return [
        polynomial("x² + y⁴", lambda x, y: x**2 + y**4, 3 / 4, 1, axis),
        polynomial("x²y⁴", lambda x, y: x**2 * y**4, 1 / 4, 1, axis),
        polynomial("x²y²", lambda x, y: (x * y) ** 2, 1 / 2, 2, axis),
        polynomial("(y − x²)² + (z − xy)²", valley, 1, 1, lambda x: [x**2], lambda x, y: [x * y]),
        polynomial(
            "x²y²(x + y)²", lambda x, y: (x * y * (x + y)) ** 2, 1 / 3, 1, lambda x: [0, -x]
        ),
    ]


def _integrate(function: Callable[..., Any], floors: Sequence[Floors], nbeta: float) -> float:
    """E[nβ L] under exp(−nβ L − ‖w‖² / 2), in float64, on panels that shrink towards each floor."""
    unit_nodes, weights = np.polynomial.legendre.leggauss(NODES[len(floors)])
    points: list[np.ndarray] = []
    mass = np.ones(1)
    offsets = np.concatenate([-PANEL_EDGES, PANEL_EDGES])
    for next_floors in floors:
        around = [(np.zeros_like(mass) + x)[:, None] + offsets for x in next_floors(*points)]
        edges = np.sort(np.hstack(around)).clip(-REACH, REACH)
        half = np.diff(edges)[..., None] / 2
        nodes = edges[:, :-1, None] + half * (1 + unit_nodes)
        points = [*(np.repeat(x, nodes[0].size) for x in points), nodes.ravel()]
        mass = (mass[:, None, None] * half * weights * np.exp(-(nodes**2) / 2)).ravel()
    energy = nbeta * function(*points)
    return float(np.average(energy, weights=mass * np.exp(-energy)))


def deep_linear(widths: Sequence[int], rank: int) -> Problem:
    """‖W_L … W_1 − A‖², where A has `rank` singular values of 1.

    At the centre every layer has that rank too. It is the most singular minimum, so its local λ is
    the global one that Aoyagi's formula gives.
    """
    llc, multiplicity = aoyagi(widths, rank)

    def projection(inputs: int, outputs: int) -> np.ndarray:
        return np.eye(outputs, inputs) * (np.arange(inputs) < rank)

    def loss(layers: list[jax.Array]) -> jax.Array:
        product = functools.reduce(functools.partial(jnp.matmul, precision="highest"), layers[::-1])
        return jnp.sum((product - projection(widths[0], widths[-1])) ** 2)

    name = f"linear {'-'.join(map(str, widths))}, rank {rank}"
    centre = [projection(*shape) for shape in itertools.pairwise(widths)]
    return Problem(name, loss, centre, llc, multiplicity, float(np.mean(widths)), None)


def aoyagi(widths: Sequence[int], rank: int) -> tuple[float, int]:
    """λ and its multiplicity for a deep linear network whose true map has `rank` (Aoyagi 2024).

    `widths` includes the input's and the output's. Only the ℓ + 1 narrowest layers matter: as many
    as keep each one's spare width Δ = width − rank within Σ Δ / ℓ.
    """
    if len(widths) < 2 or not 0 <= rank <= min(widths):
        raise UserError("a linear network needs two widths or more, and a rank from 0 to the least")
    spare = sorted(width - rank for width in widths)
    ell = max(k for k in range(1, len(spare)) if k * spare[k] <= sum(spare[: k + 1]))
    narrow = spare[: ell + 1]
    a = (sum(narrow) - 1) % ell + 1
    llc = (
        Fraction(rank * (widths[0] + widths[-1] - rank), 2)
        + Fraction(a * (ell - a) - (ell - 1) * sum(narrow) ** 2, 4 * ell)
        + Fraction(sum(x * y for x, y in itertools.combinations(narrow, 2)), 2)
    )
    return float(llc), a * (ell - a) + 1
