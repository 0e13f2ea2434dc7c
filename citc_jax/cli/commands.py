"""What each command does. Heavy modules are imported late, so that `--help` is instant."""

import json
import math
from pathlib import Path
from typing import Any

import citc_jax
from citc_jax.cli.flags import Command, Flag, Options, parse_checkpoints
from citc_jax.errors import UserError
from citc_jax.runs.settings import COMPUTE, PRESETS, SAMPLING, TRAINING, WORLD

ALL_GROUPS = (WORLD, TRAINING, SAMPLING, COMPUTE)


def run(options: Options) -> None:
    from citc_jax.runs.schedule import check_choice

    checkpoints = parse_checkpoints(options.pop("checkpoints", "phases"))
    check_choice(checkpoints)
    run_dir = _train(options, default_preset="demo")
    _print_estimates(run_dir, citc_jax.estimate(run_dir, checkpoints))
    report({"run_dir": run_dir})


def train(options: Options) -> None:
    _train(options, default_preset="paper")


def estimate(options: Options) -> None:
    if _reads_weights(options, with_run="checkpoints", with_weights="chains_dir"):
        _print_json(citc_jax.estimate_weights(options.pop("weights"), **options))
    else:
        options["checkpoints"] = parse_checkpoints(options.get("checkpoints", "phases"))
        _print_estimates(options["run_dir"], citc_jax.estimate(**options))


def evaluate(options: Options) -> None:
    if _reads_weights(options, with_run="step"):
        _print_json(citc_jax.evaluate_weights(options.pop("weights"), **options))
    else:
        _print_json(citc_jax.evaluate(**options))


def export(options: Options) -> None:
    _require(options, "run_dir", "out")
    print(f"wrote the weights of step {citc_jax.export(**options)} to {options['out']}")


def report(options: Options) -> None:
    _require(options, "run_dir")
    page = citc_jax.report(options["run_dir"])
    print(f"figure: {page.parent / 'figures' / 'staircase.png'}\nreport: {page}")


def bench(options: Options) -> None:
    from citc_jax.bench.table import benchmark

    weights = [name for name in options.pop("weights", "").split(",") if name]
    for line in benchmark(weights, **options):
        print(line, flush=True)


def _train(options: Options, default_preset: str) -> Path:
    from citc_jax.analysis.summary import phase_table
    from citc_jax.runs.folder import RunFolder

    folder = RunFolder(options.pop("run_dir", f"runs/{options.get('preset', default_preset)}"))
    if not folder.config_file.exists():
        options.setdefault("preset", default_preset)
    metrics = citc_jax.train(folder.path, **options)
    last = metrics.iloc[-1]
    print(f"{folder.path}: regret {last['regret']:.4f} after {last['step']} updates")
    _print_table(phase_table(metrics))
    return folder.path


def _reads_weights(options: Options, with_run: str, with_weights: str = "") -> bool:
    """Whether the source is a weights file, not a run. Refuses a flag meant for the other."""
    if ("weights" in options) == ("run_dir" in options):
        raise UserError("give either --run_dir or --weights")
    source, misplaced = ("weights", with_run) if "weights" in options else ("run_dir", with_weights)
    if misplaced in options:
        raise UserError(f"--{misplaced} does not go with --{source}")
    return source == "weights"


def _require(options: Options, *names: str) -> None:
    for name in names:
        if name not in options:
            raise UserError(f"--{name} is required")


def _print_estimates(run_dir: Path, estimates: Any) -> None:
    from citc_jax.analysis.summary import estimate_table
    from citc_jax.runs.folder import RunFolder

    table = estimate_table(estimates, RunFolder(run_dir).metrics())
    _print_table(table.drop(columns="note"))
    for step, note in zip(table["step"], table["note"], strict=True):
        if note:
            print(f"update {step}: {note}")


def _print_table(table: Any) -> None:
    print(table.to_string(index=False, float_format="{:.4g}".format), flush=True)


def _print_json(result: dict[str, Any]) -> None:
    """JSON has no NaN, so a figure that does not exist is null."""
    missing = [k for k, v in result.items() if isinstance(v, float) and not math.isfinite(v)]
    print(json.dumps(result | dict.fromkeys(missing)))


_DEVICE = {
    "device": Flag(str, "One of: auto, cpu, gpu, tpu. One that is missing is an error. [auto]"),
    "deterministic": Flag(bool, "Repeat results bit for bit on a GPU too, at a cost in speed."),
}
_PRESET = {"preset": Flag(str, f"One of: {', '.join(PRESETS)}. Other flags override it.")}
_NEW_RUN = {"run_dir": Flag(str, "The run folder. [runs/PRESET]"), **_PRESET}
_RUN = {"run_dir": Flag(str, "The run folder, whose settings are used.")}
_SOURCE = {**_RUN, "weights": Flag(str, "A weights file, in place of a run."), **_PRESET}
_STEP = {"step": Flag(int, "The checkpoint. [the latest]")}
_CHECKPOINTS = {
    "checkpoints": Flag(str, "`phases` for two in each, `all`, or steps such as 100,200. [phases]")
}

COMMANDS = {
    "run": Command(
        run,
        "Train, estimate and report. The default preset is demo.",
        _NEW_RUN | _CHECKPOINTS | _DEVICE,
        ALL_GROUPS,
    ),
    "train": Command(
        train,
        "Train a run. The same command resumes it, and a larger --steps extends it.",
        _NEW_RUN | _DEVICE,
        ALL_GROUPS,
    ),
    "estimate": Command(
        estimate,
        "Estimate the LLC at checkpoints of a run, or at a weights file.",
        _SOURCE
        | _CHECKPOINTS
        | {"chains_dir": Flag(str, "With --weights: a folder to keep and resume chains in.")}
        | _DEVICE,
        (WORLD, SAMPLING, COMPUTE),
    ),
    "evaluate": Command(
        evaluate,
        "Print the exact regret, distances and phase of a checkpoint or a weights file.",
        _SOURCE | _STEP | _DEVICE,
        (WORLD,),
    ),
    "export": Command(
        export,
        "Write the weights of a checkpoint to a file.",
        _RUN | _STEP | {"out": Flag(str, "The .npz file to write.")},
    ),
    "report": Command(report, "Draw a run's figures and report.html from saved results.", _RUN),
    "bench": Command(
        bench,
        "Time updates and chain steps on this machine, beside the per-step baseline.",
        {
            "weights": Flag(str, "Weights files to time from, with commas. [fresh weights]"),
            "whole_baseline": Flag(bool, "Time the baseline on every environment, not a share."),
        }
        | _PRESET
        | _DEVICE,
        ALL_GROUPS,
    ),
}
