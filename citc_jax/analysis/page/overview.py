"""The parts of the report that are not figures: what was run, the verdicts and the settings."""

import pandas as pd

from citc_jax.analysis.page import markup
from citc_jax.analysis.results import Results
from citc_jax.analysis.stats.survival import ENTERED
from citc_jax.analysis.summary import estimate_columns, phase_table


def runs(results: Results) -> list[str]:
    table = results.runs
    detection = markup.paragraph(f"Phases are detected at δ={results.delta:g}.")
    if results.is_sweep:
        counts = {
            "trained to the end": table["finished"].sum(),
            "stopped early or still training": len(results.trained) - table["finished"].sum(),
            "left out for want of metrics": len(table) - len(results.trained),
        }
        state = "Runs: " + ", ".join(f"{n:,} {what}" for what, n in counts.items() if n) + "."
        entries = results.transitions
        words = entries["step"].astype(str).where(entries["outcome"] == ENTERED, entries["outcome"])
        when = entries.assign(word=words).pivot(index="run", columns="phase", values="word")
        listed = table[["run", "condition", "seed", "last_step", "steps"]]
        summary = listed.join(when.add_prefix("enters "), on="run")
    else:
        (run,) = results.members
        done, planned = table["last_step"].item(), run.settings.training.steps
        state = f"{run.title}: {done:,} of {planned:,} updates."
        summary = phase_table(run.metrics)
    notes = [f"{run.name}: {run.note}" for run in results.members if run.note]
    problems = map(markup.problem, [*results.problems, *notes])
    return [markup.paragraph(state), *problems, detection, markup.table(summary)]


def verdicts(results: Results) -> list[str]:
    estimates = results.estimates
    if estimates.empty:
        return [markup.paragraph("There are no estimates yet.")]
    counts = (
        estimates.groupby("setting", sort=False)["verdict"].value_counts().unstack(fill_value=0)
    )
    pieces = [markup.table(counts.rename_axis(columns=None).reset_index())]
    if len(doubtful := estimates[estimates["verdict"] != "ok"]):
        pieces.append(markup.paragraph("These estimates are in doubt. Figures mark them hollow."))
        pieces.append(markup.table(doubtful[["run", "setting", *estimate_columns(doubtful)]]))
    return pieces


def settings(results: Results) -> list[str]:
    pieces = []
    if results.estimations:
        columns = {
            f"{found.number}: {found.label}": {k: str(v) for k, v in found.sampling.items()}
            for found in results.estimations
        }
        pieces.append(
            markup.paragraph("The estimation settings, numbered as in the figures' names:")
        )
        pieces.append(markup.table(pd.DataFrame(columns).reset_index(names="setting")))
    values: dict[str, dict[str, None]] = {}
    for run in results.members:
        for name, value in run.config.items():
            values.setdefault(name, {})[str(value)] = None
    rows = [(name, ", ".join(found)) for name, found in values.items()]
    pieces.append(markup.paragraph("The values in config.json:"))
    return [*pieces, markup.table(pd.DataFrame(rows, columns=["setting", "values"]))]
