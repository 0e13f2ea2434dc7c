"""The command that times this machine."""

from citc_jax.cli.common import DEVICE, PRESET
from citc_jax.cli.flags import Command, Flag, Options, words
from citc_jax.config import scopes


def bench(options: Options) -> None:
    from citc_jax.bench.table import benchmark

    for line in benchmark(**options):
        print(line, flush=True)


COMMANDS = {
    "bench": Command(
        bench,
        "Time updates, chain steps and estimates on this machine, beside the per-step baseline.",
        {
            "weights": Flag(str, "Weights files to time from, with commas. [fresh weights]", words),
            "whole_baseline": Flag(bool, "Time the baseline on every environment, not a share."),
            **PRESET,
            **DEVICE,
        },
        scopes.BENCHMARK,
    ),
}
