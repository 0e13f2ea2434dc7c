"""The commands that work on many runs."""

import functools
from typing import Any

import citc_jax
from citc_jax.cli.common import CHECKPOINTS, DEVICE, PRESET, print_table, require
from citc_jax.cli.driver import run_program
from citc_jax.cli.flags import Command, Flag, Options, words
from citc_jax.config import scopes
from citc_jax.errors import UserError, require_known
from citc_jax.sweeps import slurm

STAGES = ("train", "estimate", "report")
SLURM = {
    "slurm_jobs": Flag(int, "Submit the sweep as an array of this many jobs, and return."),
    "slurm_minutes": Flag(int, "A job's time limit, at which it saves and is requeued. [240]"),
    "slurm_cpus": Flag(int, "Cores for each job. [4]"),
    "slurm_gpus": Flag(int, "GPUs for each job. [0]"),
    "slurm_mem_gb": Flag(int, "Memory for each job. [8]"),
    **dict.fromkeys(
        ["slurm_partition", "slurm_account", "slurm_qos", "slurm_constraint"],
        Flag(str, "As for sbatch."),
    ),
}


def sweep(options: Options) -> None:
    options.setdefault("run_dir", f"runs/{options.get('preset', 'paper')}_sweep")
    if options.keys() & SLURM:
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
    asked = {name: x for name, x in keywords(options).items() if name not in of_jobs}
    plan = make_plan(**asked, runs_here=False)
    logs = slurm.log_folder(plan.path)
    shares = sorted({index % count for index, run in enumerate(plan.runs) if run.has_work})
    print(*describe(plan), f"slurm: {counted(len(shares), 'job')} with work left", sep="\n")
    if shares and not dry_run:
        plan.record()
        jobs = [options | {"share": f"{share}/{count}"} for share in shares]
        array = slurm.submit(_job_program, logs, parameters, jobs)
        print(f"submitted as job {array}, with logs in {logs}")


def _job_program(arguments: list[str]) -> int:
    return run_program(COMMANDS, arguments)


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
            **SLURM,
        },
        scopes.TRAINING,
        elsewhere="slurm_jobs",
    ),
    "status": Command(
        status,
        "Show what is done, running, failed or left.",
        {"run_dir": Flag(str, "A run or a sweep.")},
    ),
}
