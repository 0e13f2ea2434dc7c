"""The learning coefficient from the volume of sublevel sets: a check that needs no sampler.

The share of a box where the loss is within ε of its minimum is V(ε) ~ ε^λ (log 1/ε)^(m−1). The
slope of log V against log ε is therefore too low when m > 1, by about (m − 1) / log(1/V) of λ: 10%
for x²y² at any volume that sampling can reach. So V is fitted as Q(m, λ log(ε₀/ε)), where Q is the
upper tail of the gamma distribution. That has the right asymptotics, is the plain slope at m = 1,
and is exact for a product of m equal powers.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.special import gammainccinv
from scipy.stats import qmc

from citc_jax.errors import UserError
from citc_jax.parallel import without_global_mesh
from citc_jax.slt.adapters.arrays import widened
from citc_jax.slt.adapters.functions import ModelLoss
from citc_jax.slt.adapters.model import take_apart

MAX_DIMENSION = 12
MIN_SAMPLES, MAX_SAMPLES = 2**16, 2**26
REPLICATES = 16
"""Independent scramblings of Sobol's sequence. Their spread gives the standard error."""
LARGEST_SHARE, FEWEST_POINTS = 1 / 32, 256
"""The fit spans sublevel sets from this share of the box, down to this many points."""
LEVELS, FEWEST_LEVELS = 16, 8
ROUNDING_MARGIN = 64
"""A level counts when it is this many times the loss's rounding error."""
RESAMPLES = 200


class VolumeScaling(NamedTuple):
    llc: float
    error: float  # `stderr` and `drift` in quadrature
    stderr: float  # from sampling, the choice of multiplicity included
    drift: float  # λ from the lower half of the levels less λ from the upper: a gauge of bias
    multiplicity: int  # as given, or the best fit
    levels: np.ndarray  # [level]: ε, rising
    volumes: np.ndarray  # [level]: V(ε), as a share of the box


def volume_scaling(
    loss: Callable[[Any], jax.Array],
    centre: Any,
    *,
    mask: Any = None,
    radius: float = 1.0,
    multiplicity: int | None = None,
    samples: int = 2**22,
    seed: int = 0,
) -> VolumeScaling:
    """λ of `loss` on the box that reaches `radius` from the minimum `centre` in each parameter.

    It comes from the volumes of sublevel sets, with no chains, for up to 12 weights.

    Args:
        loss: `loss(params)` gives a scalar.
        centre: As `params` is for `sample`.
        mask: As for `sample`.
        radius: It must leave out other basins, since λ is the least of any minimum in the box.
        multiplicity: Give it if you know it. A fitted one rests on a slight curvature, so it can
            be wrong, which moves λ by about 10% and widens the error.
        samples: The number of points, which is rounded up to a power of 2.
        seed: Of those points.
    """
    if not 0 < radius < math.inf:
        raise UserError(f"the radius must be positive and finite, not {radius}")
    if not MIN_SAMPLES <= samples <= MAX_SAMPLES:
        raise UserError(f"samples must be from {MIN_SAMPLES:,} to {MAX_SAMPLES:,}, not {samples}")
    with without_global_mesh() as mesh:
        model = take_apart(centre, mask, takes_integers=True)
        size = int(model.free.sum())
        if size > MAX_DIMENSION:
            raise UserError(f"volume scaling takes 1 to {MAX_DIMENSION} parameters, not {size}")
        candidates = range(1, size + 1)
        if multiplicity is not None and multiplicity not in candidates:
            raise UserError(f"the multiplicity must be from 1 to {size}, not {multiplicity}")
        rng = np.random.default_rng(seed)
        power = math.ceil(math.log2(samples / REPLICATES))
        points = (qmc.Sobol(size, seed=rng).random_base2(power) for _ in range(REPLICATES))
        offsets = (radius * (2 * unit - 1) for unit in points)
        excess, least = _excess_losses(ModelLoss(loss, model, mesh), offsets)

    levels = _choose_levels(excess, least)
    shares = np.stack([np.mean(excess <= level, axis=1) for level in levels], axis=1)
    volumes = shares.mean(axis=0)
    choices = [multiplicity] if multiplicity else list(candidates)
    llc, chosen = _fit(levels, volumes, choices)
    resampled = rng.choice(shares, (RESAMPLES, REPLICATES)).mean(axis=1)
    stderr = float(np.std([_fit(levels, each, choices)[0] for each in resampled], ddof=1))
    halves = np.array_split(np.arange(len(levels)), 2)
    lower, upper = (_fit(levels[half], volumes[half], [chosen])[0] for half in halves)
    drift = lower - upper
    return VolumeScaling(llc, math.hypot(stderr, drift), stderr, drift, chosen, levels, volumes)


def _excess_losses(loss: ModelLoss, offsets: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """[replicate, point] for `offsets` [point, free weight], and the loss at the centre."""
    model, value = loss.model, loss.value()
    origin, unravel = ravel_pytree(jax.tree.map(widened, model.weights))

    def at(offset: jax.Array) -> jax.Array:
        return value(unravel(origin.at[np.flatnonzero(model.free)].add(offset)), model.buffers)

    least = np.asarray(value(unravel(origin), model.buffers))
    if not np.isfinite(least):
        raise UserError("the loss at the centre must be one finite number")
    losses = jax.jit(lambda each: jax.lax.map(at, each, batch_size=4096))
    return np.stack([losses(each.astype(origin.dtype)) for each in offsets]) - least, least


def _choose_levels(excess: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Values of ε at evenly spaced log volumes, less those that rounding would distort."""
    if np.isnan(excess).any():
        raise UserError("the loss is NaN somewhere in the box: try a smaller radius")
    shares = np.geomspace(FEWEST_POINTS / excess.size, LARGEST_SHARE, LEVELS)
    levels = np.quantile(excess, shares, method="lower").astype(np.float64)
    precision = np.finfo(excess.dtype)
    rounding = max(float(precision.eps * abs(least)), float(precision.tiny))
    undershoot = -float(excess.min())
    levels = levels[levels > ROUNDING_MARGIN * max(rounding, undershoot)]
    if len(np.unique(levels)) >= FEWEST_LEVELS:
        return levels
    if undershoot > ROUNDING_MARGIN * rounding:
        raise UserError(f"the centre is not the box's minimum: the loss falls by {undershoot:.3g}")
    raise UserError(
        f"the loss is too flat to measure in {excess.dtype}: try a larger radius, fewer samples "
        "or float64"
    )


def _fit(levels: np.ndarray, volumes: np.ndarray, multiplicities: list[int]) -> tuple[float, int]:
    """λ and m, from the m that makes Q⁻¹(m, V) most nearly a straight line in log ε."""
    depths = gammainccinv(np.array(multiplicities), volumes[:, None])
    (slopes, _), residuals, *_ = np.polyfit(-np.log(levels), depths, 1, full=True)
    best = np.argmin(residuals / slopes**2)
    return float(slopes[best]), multiplicities[best]
