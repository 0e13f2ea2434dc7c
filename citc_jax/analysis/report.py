"""The report stage: figures and `report.html` for a run."""

import base64
import functools
import html
import io
from pathlib import Path

import pandas as pd

from citc_jax.analysis.staircase import draw_staircase
from citc_jax.analysis.summary import estimate_table, phase_table
from citc_jax.runs.files import PathLike, read_arrays, replacing, write_text
from citc_jax.runs.folder import RunFolder, made_with
from citc_jax.runs.settings import Settings

_PAGE = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em }}
img {{ max-width: 100% }} table {{ border-collapse: collapse; margin: 1em 0 }}
td, th {{ padding: .2em .8em; border-bottom: 1px solid #ddd; text-align: left }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def report(run_dir: PathLike) -> Path:
    """Draws a staircase for each estimation setting, and returns the path of `report.html`.

    `staircase.png` shows the run's own setting if it has estimates, and else the first found.
    """
    folder = RunFolder(run_dir)
    settings, metrics = folder.settings(), folder.metrics()
    policies = {
        step: functools.partial(read_arrays, folder.policy_file(step))
        for step in folder.policy_steps()
    }
    title = (
        f"Regret and complexity: {settings.grid_size}×{settings.grid_size} grid, "
        f"α={settings.alpha:g}, γ={settings.gamma:g}, seed {settings.seed}"
    )
    sections = ["<h2>Phases</h2>", _table(phase_table(metrics))]
    for index, estimates in enumerate(_by_setting(folder.estimates(), settings)):
        image = io.BytesIO()
        draw_staircase(metrics, estimates, policies, title).savefig(image, dpi=130, format="png")
        name = f"staircase_{index + 1}.png" if index else "staircase.png"
        with replacing(folder.figures / name) as file:
            file.write(image.getvalue())
        data = base64.b64encode(image.getvalue()).decode()
        sections += [f"<h2>{name}</h2>", f'<img alt="{title}" src="data:image/png;base64,{data}">']
        if not estimates.empty:
            used = ", ".join(f"{name}={estimates[name].iloc[0]}" for name in settings.estimation())
            sections += [f"<p>{html.escape(used)}</p>", _table(estimate_table(estimates, metrics))]
    config = pd.DataFrame(folder.config().items(), columns=["setting", "value"]).map(str)
    sections += ["<h2>Settings</h2>", _table(config)]
    write_text(folder.report_file, _PAGE.format(title=title, body="\n".join(sections)))
    return folder.report_file


def _by_setting(estimates: pd.DataFrame, settings: Settings) -> list[pd.DataFrame]:
    """The rows of each estimation setting, the run's own first. One empty table if none."""
    own = settings.estimation()
    groups = [rows for _, rows in estimates.groupby(list(own), sort=False)]
    return sorted(groups, key=lambda rows: not made_with(rows, own).all()) or [estimates]


def _table(table: pd.DataFrame) -> str:
    return table.to_html(index=False, border=0, float_format="{:.4g}".format, escape=True)
