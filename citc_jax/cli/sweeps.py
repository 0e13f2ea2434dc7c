"""The commands that work on many runs."""

import functools
from typing import Any

import citc_jax
from citc_jax.cli import slurm
from citc_jax.cli.common import ALL_GROUPS, CHECKPOINTS, DEVICE, PRESET, print_table, require
from citc_jax.cli.flags import Command, Flag, Options, words
from citc_jax.errors import UserError, require_known

STAGES = ("train", "estimate", "report")


def sweep(options: Options) -> None:
    options.setdefault("run_dir", f"runs/{options.get('preset', 'paper')}_sweep")
    if options.keys() & slurm.FLAGS:
        _submit(options)
        return
    table = citc_jax.sweep(**keywords(options), show=functools.partial(print, flush=True))
    if table is None:
        return
    _print_summary(table)
    if "report" in _stages(options) and "share" not in options:
        print(f"report: {citc_jax.report(options['run_dir'])}")
    if failed := (table["state"] == "failed").sum():
        raise UserError(f"{failed} of {len(table)} runs failed, for the reasons above")


def status(options: Options) -> None:
    require(options, "run_dir")
    table = citc_jax.status(options["run_dir"])
    shown = table.drop(columns=["alpha", "gamma", "seed", "note"]).round(4)
    print_table(shown.astype(object).fillna("-"))
    _print_summary(table)


def keywords(options: Options) -> dict[str, Any]:
    """The flags of `citc sweep`, as `citc_jax.sweep` takes them."""
    return options | {"stages": [stage for stage in _stages(options) if stage != "report"]}


def _stages(options: Options) -> list[str]:
    stages = options.get("stages", list(STAGES))
    for stage in stages:
        require_known("stage", stage, STAGES)
    return stages


def _submit(options: Options) -> None:
    from citc_jax.sweeps.boards import require_tensorboard
    from citc_jax.sweeps.forecast import counted, describe
    from citc_jax.sweeps.plan import make_plan

    count, parameters = slurm.take_request(options)
    dry_run = options.pop("dry_run", False)
    if options.get("tensorboard"):
        require_tensorboard()
    of_jobs = {"tensorboard", *DEVICE}
    plan = make_plan(**{k: v for k, v in keywords(options).items() if k not in of_jobs})
    logs = slurm.log_folder(plan.path)
    shares = sorted({index % count for index, run in enumerate(plan.runs) if run.has_work})
    print(*describe(plan), f"slurm: {counted(len(shares), 'job')} with work left", sep="\n")
    if shares and not dry_run:
        plan.record()
        jobs = [options | {"share": f"{share}/{count}"} for share in shares]
        print(f"submitted as job {slurm.submit(logs, parameters, jobs)}, with logs in {logs}")


def _print_summary(table: Any) -> None:
    for run, note in zip(table["run"], table["note"], strict=True):
        if note:
            print(f"{run}: {note}")
    counts = table["state"].value_counts()
    print("runs: " + (", ".join(f"{n:,} {state}" for state, n in counts.items()) or "none"))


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
            "stages": Flag(str, f"Some of: {', '.join(STAGES)}. [all]", words),
            **CHECKPOINTS,
            "dry_run": Flag(bool, "Print the plan and its time, and write nothing."),
            "share": Flag(str, "K/N: be process K of N, from 0, and take every Nth run."),
            "tensorboard": Flag(bool, "Log each run under RUN_DIR/tensorboard."),
            **DEVICE,
            **slurm.FLAGS,
        },
        ALL_GROUPS,
        elsewhere="slurm_jobs",
    ),
    "status": Command(
        status,
        "Show what is done, running, failed or left.",
        {"run_dir": Flag(str, "A run or a sweep.")},
    ),
}
