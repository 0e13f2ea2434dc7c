"""The command that draws saved results."""

import citc_jax
from citc_jax.cli.common import RUN, require
from citc_jax.cli.flags import Command, Options


def report(options: Options) -> None:
    require(options, "run_dir")
    page = citc_jax.report(options["run_dir"])
    print(f"figure: {page.parent / 'figures' / 'staircase.png'}\nreport: {page}")


COMMANDS = {
    "report": Command(report, "Draw a run's figures and report.html from saved results.", RUN),
}
