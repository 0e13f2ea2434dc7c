"""The commands that study chains: annealing, calibration, parts and susceptibilities."""

from collections.abc import Iterable
from typing import Any

import citc_jax
from citc_jax.cli.common import (
    CHAINS_DIR,
    CHECKPOINTS,
    DEVICE,
    PRESET,
    RUN,
    SOURCE,
    print_estimates,
    print_json,
    print_table,
    reads_weights,
    require,
)
from citc_jax.cli.flags import Command, Flag, Options, steps_or_word, words
from citc_jax.config.fields import COMPUTE, SAMPLING, WORLD
from citc_jax.config.settings import AXES

GROUPS = (WORLD, SAMPLING, COMPUTE)
ONE_IN_EACH = {
    "checkpoints": Flag(
        str, "`phases` for one in each, `staircase`, `all`, or steps. [phases]", steps_or_word
    )
}


def anneal(options: Options) -> None:
    from citc_jax.analysis.figures.annealing import annealing_plots
    from citc_jax.config.axes import read_axis

    if "nbetas" in options:
        options["nbetas"] = read_axis("nbeta", options["nbetas"])
    if reads_weights(options, with_run="checkpoints", with_weights="chains_dir"):
        print_json(citc_jax.anneal_weights(options.pop("weights"), **options).to_dict("records"))
        return
    table, run_dir = citc_jax.anneal(**options), options["run_dir"]
    figures = ["llc", "llc_stderr", "free_energy", "free_energy_stderr", "verdict", "note"]
    print_table(table[["step", "nbeta", "localization", *figures]])
    plots = list(annealing_plots(citc_jax.load(run_dir)))
    print(*(plot.caption for plot in plots), sep="\n")
    _draw(plots, run_dir, "annealing")


def calibrate(options: Options) -> None:
    from citc_jax.analysis.figures.calibration import calibration_plot
    from citc_jax.config.axes import read_axis

    options |= {f"{n}s": read_axis(n, options[f"{n}s"]) for n in AXES if f"{n}s" in options}
    if reads_weights(options, with_run="checkpoints", with_weights="out"):
        folder = options.setdefault("out", "runs/calibration")
        table = citc_jax.calibrate_weights(options.pop("weights"), **options)
    else:
        folder, table = options["run_dir"], citc_jax.calibrate(**options)
    cells = table.assign(
        cell=table["llc"].map("{:.3g} ".format)
        + table["llc_stderr"].map("± {:.2g} ".format)
        + table["verdict"]
    ).pivot(index=list(AXES), columns="checkpoint", values="cell")
    print_table(cells[table["checkpoint"].unique()].rename_axis(columns=None).reset_index())
    plot = calibration_plot(table)
    print(plot.caption)
    _draw([plot], folder, "calibration")


def refine(options: Options) -> None:
    from citc_jax.analysis.figures.refined import refined_plots
    from citc_jax.store.folder import RunFolder

    require(options, "run_dir")
    print_estimates(options["run_dir"], citc_jax.refine(**options))
    _draw(refined_plots(RunFolder(options["run_dir"])), options["run_dir"], "refined")


def susceptibility(options: Options) -> None:
    from citc_jax.analysis.figures.refined import susceptibility_plots
    from citc_jax.store.folder import RunFolder

    require(options, "run_dir")
    table, folder = citc_jax.susceptibilities(**options), RunFolder(options["run_dir"])
    print_estimates(folder.path, table[table["perturbation"] == "alpha"])
    figures = ["susceptibility", "susceptibility_stderr", "direct", "response", "verdict"]
    print_table(table[table["perturbation"] != "goal"][["step", "part", "perturbation", *figures]])
    print(f"each goal's: {folder.susceptibilities_file}")
    _draw(susceptibility_plots(folder), folder.path, "susceptibilities")


def _draw(plots: Iterable[Any], run_dir: Any, name: str) -> None:
    from citc_jax.analysis.figures.plots import save_plot
    from citc_jax.store.folder import RunFolder

    figures = RunFolder(run_dir).figures
    for plot in plots:
        print(f"figure: {figures / next(iter(save_plot(plot, figures, name)))}")


def _parts_flag(default: str) -> dict[str, Flag]:
    text = "With commas: `blocks`, `layers`, `all`, or names such as block0 or block1/conv2."
    return {"parts": Flag(str, f"{text} [{default}]", words)}


COMMANDS = {
    "anneal": Command(
        anneal,
        "Estimate the LLC and the local free energy over a range of nβ.",
        SOURCE
        | ONE_IN_EACH
        | {"nbetas": Flag(str, "Values, with commas. [1/64, 1/16, ¼ and 1 times nbeta]")}
        | CHAINS_DIR
        | DEVICE,
        GROUPS,
    ),
    "calibrate": Command(
        calibrate,
        "Try sampler settings over a grid, and recommend one that is healthy at every checkpoint.",
        {
            **RUN,
            **ONE_IN_EACH,
            "weights": Flag(str, "Weights files, with commas, in place of a run.", words),
            "out": Flag(str, "With --weights: the folder for the results. [runs/calibration]"),
            **{f"{n}s": Flag(str, f"Values, with commas. [½, 1 and 2 times {n}]") for n in AXES},
            **PRESET,
            **DEVICE,
        },
        GROUPS,
    ),
    "refine": Command(
        refine,
        "Estimate the LLC of each part of the network, with the rest held still.",
        RUN | CHECKPOINTS | _parts_flag("blocks") | PRESET | DEVICE,
        GROUPS,
    ),
    "susceptibility": Command(
        susceptibility,
        "Estimate the exact protocol's LLC's slope in α, γ and each goal's weight.",
        RUN | CHECKPOINTS | _parts_flag("all") | PRESET | DEVICE,
        GROUPS,
    ),
}
