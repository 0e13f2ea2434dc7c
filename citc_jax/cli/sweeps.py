"""The commands that work on many runs."""

import functools
from typing import Any

import citc_jax
from citc_jax.cli.common import ALL_GROUPS, CHECKPOINTS, DEVICE, PRESET, print_table, require
from citc_jax.cli.flags import Command, Flag, Options, parse_checkpoints
from citc_jax.errors import UserError
from citc_jax.runs.settings import require_known

STAGES = ("train", "estimate", "report")


def sweep(options: Options) -> None:
    run_dir = options.setdefault("run_dir", f"runs/{options.get('preset', 'paper')}_sweep")
    stages = [word.strip() for word in options.get("stages", ",".join(STAGES)).split(",")]
    for stage in stages:
        require_known("stage", stage, STAGES)
    options["stages"] = [stage for stage in stages if stage != "report"]
    options["checkpoints"] = parse_checkpoints(options.get("checkpoints", "phases"))
    table = citc_jax.sweep(**options, show=functools.partial(print, flush=True))
    if table is None:
        return
    _print_summary(table)
    if "report" in stages and "share" not in options:
        print(f"report: {citc_jax.report(run_dir)}")
    if failed := (table["state"] == "failed").sum():
        raise UserError(f"{failed} of {len(table)} runs failed, for the reasons above")


def status(options: Options) -> None:
    require(options, "run_dir")
    table = citc_jax.status(options["run_dir"])
    print_table(table.drop(columns=["alpha", "gamma", "seed", "note"]))
    _print_summary(table)


def _print_summary(table: Any) -> None:
    for run, note in zip(table["run"], table["note"], strict=True):
        if note:
            print(f"{run}: {note}")
    counts = table["state"].value_counts()
    print(f"{len(table):,} runs: " + ", ".join(f"{n:,} {state}" for state, n in counts.items()))


COMMANDS = {
    "sweep": Command(
        sweep,
        "`run` over a grid of α, γ and seeds. The same command does only what is left.",
        {
            "run_dir": Flag(str, "The folder that holds a run folder each. [runs/PRESET_sweep]"),
            **PRESET,
            "alphas": Flag(str, "Values of α, with commas. [the sweep's, else the preset's]"),
            "gammas": Flag(str, "Values of γ, likewise."),
            "seeds": Flag(str, "Seeds, likewise. 0-24 is a range."),
            "stages": Flag(str, f"Some of: {', '.join(STAGES)}. [all]"),
            **CHECKPOINTS,
            "dry_run": Flag(bool, "Print the plan and its time, and write nothing."),
            "share": Flag(str, "K/N: be process K of N, from 0, and take every Nth run."),
            **DEVICE,
        },
        ALL_GROUPS,
    ),
    "status": Command(
        status,
        "Show what is done, running, failed or left.",
        {"run_dir": Flag(str, "A run or a sweep.")},
    ),
}
