"""The Toom-Cook (Winograd) form of a three-tap convolution.

Convolving is multiplying polynomials. So evaluate the signal and the taps at n + 2 points,
multiply point by point, and interpolate: n + 2 products in place of 3n. In two dimensions a 7 × 7
map then mixes its channels 81 times, not 441.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

MAX_TILE = 8
"""Longer signals are cut into tiles, because interpolation loses accuracy as it grows."""


class ToomCook(NamedTuple):
    """Matrices with `convolve(x, k) == interpolate @ ((signal @ x) * (taps @ k))`."""

    signal: np.ndarray  # float32 [point, n]
    taps: np.ndarray  # float32 [point, 3]
    interpolate: np.ndarray  # float32 [n, point]


@functools.cache
def toom_cook(n: int) -> ToomCook:
    """The matrices for y_i = Σ_t k_t x_(i+t−1), on a signal of length `n` padded with zeros."""
    signal, taps, interpolate = [], [], []
    for tile in np.array_split(np.arange(n), math.ceil(n / MAX_TILE)):
        points = len(tile) + 2
        signal.append(_evaluation(points, len(tile)) @ np.eye(n)[tile])
        taps.append(_evaluation(points, 3)[:, ::-1])
        placement = np.eye(n, points, k=1 - tile[0])  # A tile's product spills one step each way.
        interpolate.append(placement @ np.linalg.inv(_evaluation(points, points)))
    matrices = np.vstack(signal), np.vstack(taps), np.hstack(interpolate)
    return ToomCook(*(matrix.astype(np.float32) for matrix in matrices))


def _evaluation(points: int, coefficients: int) -> np.ndarray:
    """Evaluates a polynomial at points evenly spread round the projective line.

    These points keep float32 errors near 1e-6, where the usual 0, ±1, ±2, … would not.
    """
    angle = np.pi * np.arange(points)[:, None] / points
    power = np.arange(coefficients)
    return np.sin(angle) ** power * np.cos(angle) ** power[::-1]
