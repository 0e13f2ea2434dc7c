"""The trace plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""
MAX_POINTS = 500


def thin(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Steps, and means [chain, point] of consecutive `draws` [chain, draw], few enough to draw."""
    steps = np.arange(0, draws.shape[1], -(-draws.shape[1] // MAX_POINTS))
    counts = np.diff(steps, append=draws.shape[1])
    return steps, np.add.reduceat(np.float64(draws), steps, axis=1) / counts


def draw_traces(
    axes: Axes, draws: np.ndarray, burn_in: int, result: Mapping[str, Any], name: str = "LLC"
) -> None:
    """Each chain's nβ (L − L(w*)) [chain, draw]. `result` has the fields of an `LLC`."""
    steps, means = thin(draws)
    axes.set_prop_cycle(color=PALETTE)
    axes.plot(steps, np.where(np.abs(means) < 1e30, means, np.nan).T, lw=0.7)
    axes.axvspan(0, burn_in, color="0.5", alpha=0.15, lw=0)
    axes.axhline(0, color="0.4", lw=0.6)
    axes.plot([burn_in, draws.shape[1]], [result["llc"]] * 2, color="black", lw=1.5)
    if result["ceiling"] < 1.3 * axes.get_ylim()[1]:
        axes.axhline(result["ceiling"], color="0.3", ls="--", lw=1)
    axes.set(xlim=(0, draws.shape[1]), xlabel="step (burn-in shaded)", ylabel="nβ (L − L(w*))")
    figures = "{llc:.4g} ± {stderr:.2g}, {verdict}\nR-hat {r_hat:.2f}, ESS {ess:.0f}, "
    figures += "drift {drift:+.2g}, distance {distance:.3g}"
    axes.set_title(f"{name}: {figures.format_map(result)}", size="small", y=1)
