"""What each command does. Heavy modules are imported late, so that `--help` is instant."""

from pathlib import Path

import citc_jax
from citc_jax.cli import chains, reports, sweeps
from citc_jax.cli.common import (
    ALL_GROUPS,
    CHAINS_DIR,
    CHECKPOINTS,
    DEVICE,
    NEW_RUN,
    PRESET,
    RUN,
    SOURCE,
    STEP,
    print_estimates,
    print_json,
    print_table,
    reads_weights,
    require,
)
from citc_jax.cli.flags import Command, Flag, Options, words
from citc_jax.config.fields import COMPUTE, SAMPLING, WORLD


def run(options: Options) -> None:
    from citc_jax.training.schedule import check_choice

    checkpoints = options.pop("checkpoints", "staircase")
    check_choice(checkpoints)
    run_dir = _train(options, default_preset="demo")
    print_estimates(run_dir, citc_jax.estimate(run_dir, checkpoints))
    reports.report({"run_dir": run_dir})


def train(options: Options) -> None:
    _train(options, default_preset="paper")


def estimate(options: Options) -> None:
    if reads_weights(options, with_run="checkpoints", with_weights="chains_dir"):
        print_json(citc_jax.estimate_weights(options.pop("weights"), **options))
    else:
        print_estimates(options["run_dir"], citc_jax.estimate(**options))


def evaluate(options: Options) -> None:
    if reads_weights(options, with_run="step"):
        print_json(citc_jax.evaluate_weights(options.pop("weights"), **options))
    else:
        print_json(citc_jax.evaluate(**options))


def export(options: Options) -> None:
    require(options, "run_dir", "out")
    print(f"wrote the weights of step {citc_jax.export(**options)} to {options['out']}")


def bench(options: Options) -> None:
    from citc_jax.bench.table import benchmark

    for line in benchmark(**options):
        print(line, flush=True)


def _train(options: Options, default_preset: str) -> Path:
    from citc_jax.analysis.summary import phase_table
    from citc_jax.store.folder import RunFolder

    folder = RunFolder(options.pop("run_dir", f"runs/{options.get('preset', default_preset)}"))
    if not folder.config_file.exists():
        options.setdefault("preset", default_preset)
    metrics = citc_jax.train(folder.path, **options)
    last = metrics.iloc[-1]
    print(f"{folder.path}: regret {last['regret']:.4f} after {last['step']} updates")
    print_table(phase_table(metrics))
    return folder.path


COMMANDS = {
    "run": Command(
        run,
        "Train, estimate and report. The default preset is demo.",
        NEW_RUN | CHECKPOINTS | DEVICE,
        ALL_GROUPS,
    ),
    "train": Command(
        train,
        "Train a run. The same command resumes it, and a larger --steps extends it.",
        NEW_RUN | DEVICE,
        ALL_GROUPS,
    ),
    "estimate": Command(
        estimate,
        "Estimate the LLC at checkpoints of a run, or at a weights file.",
        SOURCE | CHECKPOINTS | CHAINS_DIR | DEVICE,
        (WORLD, SAMPLING, COMPUTE),
    ),
    "evaluate": Command(
        evaluate,
        "Print the exact regret, distances and phase of a checkpoint or a weights file.",
        SOURCE | STEP | DEVICE,
        (WORLD,),
    ),
    "export": Command(
        export,
        "Write the weights of a checkpoint to a file.",
        RUN | STEP | {"out": Flag(str, "The .npz file to write.")},
    ),
    **reports.COMMANDS,
    **sweeps.COMMANDS,
    **chains.COMMANDS,
    "bench": Command(
        bench,
        "Time updates, chain steps and estimates on this machine, beside the per-step baseline.",
        {
            "weights": Flag(str, "Weights files to time from, with commas. [fresh weights]", words),
            "whole_baseline": Flag(bool, "Time the baseline on every environment, not a share."),
        }
        | PRESET
        | DEVICE,
        ALL_GROUPS,
    ),
}
