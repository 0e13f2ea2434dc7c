"""A sweep as a Slurm job array. Each job is `citc sweep --share=K/N`, which resumes by itself."""

import contextlib
import importlib.util
import io
import shutil
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

from citc_jax.errors import UserError, first_line
from citc_jax.pacing import STOP_SIGNALS

Options = dict[str, Any]
Program = Callable[[list[str]], int]
"""From a command line to its exit status."""
MAX_JOBS = 10_000
MAX_TIMEOUTS = 100
"""How often one job may requeue itself at its time limit."""

# For each number: its name in submitit, its default and its least value.
_NUMBERS = {
    "minutes": ("time", 240, 5),
    "cpus": ("cpus_per_task", 4, 1),
    "gpus": ("gpus_per_node", 0, 0),
    "mem_gb": ("mem", 8, 1),
}


class Job:
    """A `citc` command line. It travels in submitit's own file, and no shell reads it."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def __call__(self, arguments: list[str]) -> None:
        import submitit

        # A stage saves at Slurm's warning, then passes it on to submitit, which requeues.
        STOP_SIGNALS.add(signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"])
        if status := self._program(arguments):
            raise SystemExit(status)

    def checkpoint(self, arguments: list[str]) -> Any:
        """What submitit is to requeue."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, arguments)


def take_request(options: Options) -> tuple[int, dict[str, Any]]:
    """Takes Slurm's flags out of `options`. Gives the number of jobs, and submitit's parameters."""
    names = [name for name in options if name.startswith("slurm_")]
    given = {name.removeprefix("slurm_"): options.pop(name) for name in names}
    if "jobs" not in given:
        raise UserError(f"--slurm_{next(iter(given))} needs --slurm_jobs")
    if "share" in options:
        raise UserError("--share does not go with --slurm_jobs, which gives each job its share")
    if not 1 <= (jobs := given.pop("jobs")) <= MAX_JOBS:
        raise UserError(f"slurm_jobs must be from 1 to {MAX_JOBS:,}, not {jobs}")
    numbers = {}
    for name, (parameter, default, least) in _NUMBERS.items():
        if (value := given.pop(name, default)) < least:
            raise UserError(f"slurm_{name} must be at least {least}, not {value}")
        numbers[parameter] = value or None
    for name, text in given.items():
        _require_one_line(f"slurm_{name}", text)
    return jobs, given | numbers | {"mem": f"{numbers['mem']}G"}


def log_folder(sweep: Path) -> Path:
    """Where the jobs' scripts and logs go. Refuses if they could not be submitted from here."""
    folder = sweep.absolute() / "slurm"
    _require_one_line("run_dir", str(folder))
    if "%" in str(folder) or "\\" in str(folder):
        raise UserError(f"Slurm reads % and \\ as patterns: choose a run_dir other than {sweep}")
    if not importlib.util.find_spec("submitit"):
        raise UserError("--slurm_jobs needs submitit: install the slurm extra")
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("sbatch and srun were not found: submit from a cluster's login node")
    return folder


def submit(program: Program, folder: Path, parameters: dict[str, Any], jobs: list[Options]) -> str:
    """Submits `citc sweep` with each of these sets of flags, and returns the array's id."""
    import submitit

    executor = submitit.SlurmExecutor(folder, max_num_timeout=MAX_TIMEOUTS)
    executor.update_parameters(
        job_name="citc",
        ntasks_per_node=1,
        array_parallelism=len(jobs),
        stderr_to_stdout=True,
        srun_args=[f"--cpus-per-task={parameters['cpus_per_task']}"],  # Not always inherited.
        additional_parameters={"requeue": True},
        **parameters,
    )
    lines = [
        ["sweep", *(f"--{name}={_as_typed(value)}" for name, value in job.items())] for job in jobs
    ]
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # It prints what it then raises.
            return executor.map_array(Job(program), lines)[0].job_id.split("_")[0]
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused the jobs: {first_line(error)}") from error


def _as_typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _require_one_line(name: str, text: str) -> None:
    """Quoting keeps all else as text, but a line break would end a comment in the job's script."""
    if not text.isprintable():
        raise UserError(f"{name} cannot hold a line break or a control character: {text!r}")
