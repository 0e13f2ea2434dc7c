"""What a section of the report yields, and the files that a figure becomes."""

import io
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from citc_jax.analysis.results import Results

DPI = 130


class Plot(NamedTuple):
    figure: Figure
    data: pd.DataFrame  # what the figure shows, saved as NAME.csv
    caption: str
    tables: Mapping[str, pd.DataFrame] = MappingProxyType({})  # shown, and saved as NAME_KEY.csv
    number: int = 1  # among the plots of its section: NAME, then NAME_2 and so on


class Missing(NamedTuple):
    """Stands in for a figure that lacks data."""

    reason: str
    command: str  # that would make the data


class Section(NamedTuple):
    name: str  # of its files
    title: str
    draw: Callable[[Results], Iterable[Plot | Missing]]
    needs_all_phases: bool = False


def plot_files(plot: Plot, name: str) -> dict[str, bytes]:
    """The plot as PNG and PDF, and its data as CSV, by the names of their files."""
    name += f"_{plot.number}" if plot.number > 1 else ""
    if runner := plot.figure.get_layout_engine():  # Else each format would be laid out anew.
        runner.execute(plot.figure)
        plot.figure.set_layout_engine(None)
    return {
        f"{name}.png": _image(plot.figure, "png", {}),
        f"{name}.pdf": _image(plot.figure, "pdf", {"CreationDate": None}),
        f"{name}.csv": csv_bytes(plot.data),
    } | {f"{name}_{key}.csv": csv_bytes(table) for key, table in plot.tables.items()}


def csv_bytes(table: pd.DataFrame) -> bytes:
    """CSV in which no text, such as a folder's name, is a formula to a spreadsheet."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    return safe.to_csv(index=False, lineterminator="\n").encode(errors="replace")


def _image(figure: Figure, kind: str, metadata: dict[str, None]) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, dpi=DPI, format=kind, metadata=metadata)
    return image.getvalue()
