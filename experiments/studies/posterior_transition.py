"""Integrates the posterior exp(−n G_n) of a small policy, and finds where its mass moves.

python experiments/studies/posterior_transition.py FIGURE.png [--datasets=200] > TABLE.csv
"""

import argparse
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import two_solutions as toy
from matplotlib.figure import Figure
from numpy.polynomial.chebyshev import chebvander
from scipy.special import expit
from scipy.stats import bootstrap

from citc_jax.agent.importance import Trajectories, collect, importance_regret, join
from citc_jax.analysis.figures.style import LLC_COLOUR, REGRET_COLOUR

BEHAVIOURS = [np.array([a, 0.25, 0.25]) for a in (0.3, 0.4, 0.5, 0.6)]
SIZES = np.geomspace(10, 10_000, 37).round().astype(int)
GRID = (128, 40, 40)
"""Points of the midpoint rule, which converges exponentially: the integrand is smooth, periodic."""


def midpoints(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


def mesh(shape: tuple[int, ...]) -> np.ndarray:
    """[point, 3]: the midpoints of a grid over the unit cube."""
    return np.stack(np.meshgrid(*map(midpoints, shape), indexing="ij"), axis=-1).reshape(-1, 3)


NODE_SHAPE = tuple(degree + 1 for degree in toy.DEGREES)
NODES = mesh(NODE_SHAPE)


def refine(at_nodes: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """G or G_n on `grid`. Each is a polynomial in cos πw, so its values at `NODES` determine it."""
    values = at_nodes.reshape(NODE_SHAPE)
    for degree, count in zip(toy.DEGREES, grid, strict=True):
        coarse, fine = (
            chebvander(np.cos(np.pi * midpoints(k)), degree) for k in (degree + 1, count)
        )
        values = np.tensordot(values, fine @ np.linalg.inv(coarse), axes=(0, 1))
    return values


def marginals(energies: np.ndarray, grid: tuple[int, ...] = GRID) -> np.ndarray:
    """[size, a]: the posterior's mass in each slice of a, from n G_n [size, node]."""
    masses = []
    for energy in energies:
        fine = refine(energy, grid)
        masses.append(np.exp(fine.min() - fine).sum(axis=(1, 2)))
    return np.array(masses) / np.sum(masses, axis=1, keepdims=True)


def log_odds(marginal: np.ndarray) -> np.ndarray:
    """F_habit − F_sight: the log odds of a > ½, from masses [..., a]."""
    habit, sight = (half.sum(axis=-1) for half in np.split(marginal, 2, axis=-1))
    return np.log(sight) - np.log(habit)


def crossing(odds: np.ndarray) -> float:
    """The n after which sight stays ahead, from log odds [size]. NaN if `SIZES` shows none."""
    behind = np.flatnonzero(odds < 0)
    if not len(behind) or behind[-1] == len(odds) - 1:
        return np.nan
    around = slice(behind[-1], behind[-1] + 2)
    return float(np.interp(0, odds[around], SIZES[around]))


@jax.jit
def terms_at_nodes(data: Trajectories) -> jax.Array:
    return jax.lax.map(lambda w: importance_regret(data, toy.policy(w)).terms, NODES)


def sampled_energies(seed: int) -> np.ndarray:
    """[size, node]: n G_n over the first n episodes of one dataset, whose behaviours take turns."""
    keys = jax.random.split(jax.random.key(seed), len(BEHAVIOURS))
    task, each = toy.toy_task(), int(SIZES[-1]) // len(BEHAVIOURS)
    parts = [collect(k, task, toy.policy(w), each) for k, w in zip(keys, BEHAVIOURS, strict=True)]
    terms = np.asarray(terms_at_nodes(join(*parts)), np.float64)
    in_turn = terms.reshape(len(NODES), len(BEHAVIOURS), each).T.reshape(-1, len(NODES))
    return in_turn.cumsum(axis=0)[SIZES - 1]


def exact_energies() -> np.ndarray:
    """[size, node]: n G, which gives the annealed posterior."""
    regrets = jax.vmap(toy.regret, (None, 0))(toy.toy_task(), NODES)
    return np.outer(SIZES, np.asarray(regrets, np.float64))


def results(sampled: np.ndarray, annealed: np.ndarray, volume_samples: int) -> pd.Series:
    """The table, from marginals [dataset, size, a] and [size, a]."""
    crossings = pd.Series(map(crossing, log_odds(sampled)))
    median = bootstrap([crossings], np.nanmedian, random_state=0, method="percentile")
    constant = toy.constant_term()
    rows = {"delta_regret": toy.DELTA_REGRET, "constant": constant}
    for name, centre in {"habit": toy.HABIT, "sight": toy.SIGHT}.items():
        volume = toy.measure_llc(centre, volume_samples)
        rows |= {f"{name}_llc": volume.llc, f"{name}_llc_error": volume.error}
    rows |= {
        "n_predicted": toy.predicted_size(),
        "n_with_constant": toy.predicted_size(constant),
        "n_annealed": crossing(log_odds(annealed)),
        **{f"n_sampled_{q:.0%}": crossings.quantile(q) for q in (0.1, 0.25, 0.5, 0.75, 0.9)},
        "n_sampled_50%_stderr": median.standard_error,
        "datasets": len(crossings),
        "datasets_without_crossing": crossings.isna().sum(),
    }
    return pd.Series(rows, name="value").rename_axis("quantity")


def draw(sampled: np.ndarray, annealed: np.ndarray, table: pd.Series) -> Figure:
    figure = Figure(figsize=(8, 7), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(1, 1.4))
    slices = sampled.shape[-1]
    density = slices * sampled.mean(axis=0).T
    image = top.pcolormesh(SIZES, midpoints(slices), density, cmap="Greys", norm="log", vmin=0.1)
    figure.colorbar(image, label="posterior density, mean of datasets")
    top.set(xscale="log", xlim=SIZES[[0, -1]], ylabel="parameter a")
    top.set_title("The posterior leaves a simple, worse policy for a complex, better one")
    top.set_yticks([0, 0.5, 1], ["habit: 0", "½", "sight: 1"])

    mass = expit(log_odds(sampled))
    low, median, high = np.quantile(mass, [0.25, 0.5, 0.75], axis=0)
    bottom.plot(SIZES, mass[:10].T, color=LLC_COLOUR, lw=0.5, alpha=0.35)
    bottom.lines[0].set_label("single datasets")
    bottom.fill_between(SIZES, low, high, color=LLC_COLOUR, alpha=0.2, lw=0)
    bottom.plot(SIZES, median, color=LLC_COLOUR, lw=2, label=f"median and quartiles of {len(mass)}")
    bottom.plot(SIZES, expit(log_odds(annealed)), "k", label="exact regret in place of $G_n$")
    lines = [("n_predicted", "predicted n*", "-"), ("n_with_constant", "with the constant", "--")]
    for row, name, style in lines:
        for axes in top, bottom:
            axes.axvline(table[row], c=REGRET_COLOUR, ls=style, label=f"{name}: {table[row]:,.0f}")
    bottom.axhline(0.5, color="0.7", lw=0.8, zorder=0)
    bottom.set(xlabel="trajectories n", ylabel="posterior mass on sight (a > ½)", ylim=(0, 1.02))
    figure.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", type=Path)
    parser.add_argument("--datasets", type=int, default=200)
    parser.add_argument("--volume_samples", type=int, default=2**20)
    options = parser.parse_args(arguments)
    if options.datasets < 2:
        parser.error("--datasets must be at least 2")
    if not options.figure.parent.is_dir():
        parser.error(f"there is no folder {options.figure.parent}")

    sampled = np.stack([marginals(sampled_energies(seed)) for seed in range(options.datasets)])
    annealed = marginals(exact_energies())
    table = results(sampled, annealed, options.volume_samples)
    table.to_csv(sys.stdout, float_format="%.4g")
    draw(sampled, annealed, table).savefig(options.figure, dpi=110)


if __name__ == "__main__":
    main()
