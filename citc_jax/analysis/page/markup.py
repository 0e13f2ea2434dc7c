"""The pieces of `report.html`. All text passes through here, and is escaped."""

import base64
import json
from collections.abc import Mapping
from html import escape
from importlib import resources
from string import Template
from typing import Any

import pandas as pd

from citc_jax.analysis.figures import style
from citc_jax.analysis.figures.plots import Missing, Plot

FOLDED_ROWS, MAX_ROWS = 24, 500
"""A table with more rows than the first starts folded, and one with more than the second is cut."""


def page(title: str, sections: Mapping[str, list[str]]) -> str:
    """The whole file, from the pieces under each heading."""
    links, body = [], []
    for index, (heading, pieces) in enumerate(sections.items()):
        links.append(f'<a href="#section{index}">{escape(heading)}</a>')
        body += [f'<h2 id="section{index}">{escape(heading)}</h2>', *pieces]
    return Template(_asset("page.html")).substitute(
        title=escape(title), style=_asset("page.css"), contents="".join(links), body="\n".join(body)
    )


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def problem(text: str) -> str:
    return f'<p class="problem">{escape(text)}</p>'


def missing(lack: Missing) -> str:
    return f'<p class="missing">{escape(lack.reason)} Run:<code>{escape(lack.command)}</code></p>'


def table(frame: pd.DataFrame) -> str:
    cells = frame.head(MAX_ROWS).astype(object).map(_cell)
    with pd.option_context("display.max_colwidth", None):
        head, end, body = cells.to_html(index=False, border=0, escape=True).partition("</thead>")
    html = f'<div class="table">{head.replace("_", "_<wbr>")}{end}{body}</div>'
    if len(frame) <= FOLDED_ROWS:
        return html
    cut = f"The first {MAX_ROWS} of " * (len(frame) > MAX_ROWS)
    return f"<details><summary>{cut}{len(frame):,} rows</summary>{html}</details>"


def figure(plot: Plot, files: Mapping[str, bytes]) -> str:
    """A saved plot: its image, its caption with links to its files, and its tables."""
    (png,) = (content for name, content in files.items() if name.endswith(".png"))
    image = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    links = ", ".join(f'<a href="figures/{escape(name)}">{escape(name)}</a>' for name in files)
    return (
        f'<figure><img alt="{escape(plot.figure.get_suptitle())}" src="{image}">'
        f"<figcaption>{escape(plot.caption)} {links}</figcaption></figure>"
    ) + "".join(map(table, plot.tables.values()))


def viewer(runs: list[dict[str, Any]]) -> str:
    colours = {
        "regret": style.REGRET_COLOUR,
        "cheese": style.CHEESE_COLOUR,
        "phases": style.PHASE_COLOURS,
    }
    data = json.dumps({"runs": runs, "colours": colours}).replace("<", "\\u003c")
    return Template(_asset("viewer.html")).substitute(data=data, script=_asset("viewer.js"))


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return str(value)


def _asset(name: str) -> str:
    return (resources.files(__package__) / name).read_text(encoding="utf-8")
