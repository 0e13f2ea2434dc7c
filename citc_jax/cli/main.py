"""The `citc` program."""

import sys

from citc_jax.cli import bench, estimation, reports, sweeps, training
from citc_jax.cli.driver import run_line, run_program

COMMANDS = {
    **training.COMMANDS,
    **estimation.COMMANDS,
    **reports.COMMANDS,
    **sweeps.COMMANDS,
    **bench.COMMANDS,
}


def main() -> int:
    return run_program(COMMANDS, sys.argv[1:])


def execute(arguments: list[str]) -> int:
    """Runs one command line within this process, and returns its exit status."""
    return run_line(COMMANDS, arguments)
