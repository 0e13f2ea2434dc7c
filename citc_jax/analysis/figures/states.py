"""Figure 2: two states, and what the network sees of each."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from citc_jax.analysis.figures.plots import Plot
from citc_jax.analysis.figures.style import (
    BLUE,
    CHEESE_COLOUR,
    WALL_COLOUR,
    add_legend,
    panel_title,
    panels,
)
from citc_jax.analysis.results import Results
from citc_jax.analysis.scenes import Scenes

CHANNELS = {"wall": WALL_COLOUR, "mouse": BLUE, "cheese": CHEESE_COLOUR}


def state_plots(results: Results) -> Iterator[Plot]:
    if not (scenes := results.ranked()[0].scenes):
        return
    goals = {"the favoured goal": scenes.favoured, "cheese elsewhere": scenes.middle}
    states = {
        name: observation(scenes, goal, cell=scenes.mouse_cells(goal)[-1])
        for name, goal in goals.items()
    }
    figure, axes = panels("States and observations", count=8, columns=4, height=2)
    colours = ListedColormap(["white", *CHANNELS.values()])
    places, tables = iter(axes), []
    for name, planes in states.items():
        coloured = planes * np.arange(1, len(CHANNELS) + 1)
        images = {f"{channel} channel": coloured[..., i] for i, channel in enumerate(CHANNELS)}
        for title, image in ({name: coloured.sum(axis=-1)} | images).items():
            panel = next(places)
            panel.pcolormesh(image, cmap=colours, vmin=0, vmax=3, edgecolors="0.85", lw=0.3)
            panel.set(xticks=[], yticks=[], aspect="equal", ylim=(len(planes), 0))
            panel_title(panel, title)
        row, column = np.indices(planes.shape[:2]).reshape(2, -1)
        squares = pd.DataFrame({"state": name, "row": row, "column": column})
        tables.append(squares.join(pd.DataFrame(planes[row, column], columns=list(CHANNELS))))
    add_legend(figure, [Patch(color=colour, label=name) for name, colour in CHANNELS.items()])
    caption = "Each state (left) reaches the network as three planes, of 1 where coloured."
    yield Plot(figure, pd.concat(tables), caption)


def observation(scenes: Scenes, goal: int, cell: int) -> np.ndarray:
    """`World.observe` of the state at this goal and cell, but with no JAX back end."""
    planes = np.zeros((*scenes.walls[goal].shape, len(CHANNELS)), int)
    planes[..., 0] = scenes.walls[goal]
    planes[*scenes.squares[cell], 1] = planes[*scenes.squares[scenes.cheese[goal]], 2] = 1
    return planes
