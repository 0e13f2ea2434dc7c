"""Figure 2: two states, and what the network sees of each."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from citc_jax.analysis.arrows import middle_cell
from citc_jax.analysis.plots import Plot
from citc_jax.analysis.results import Results
from citc_jax.analysis.style import BLUE, CHEESE_COLOUR, add_legend, panel_title, panels
from citc_jax.world.grid import CORNER, World

CHANNELS = {"wall": "#555555", "mouse": BLUE, "cheese": CHEESE_COLOUR}


def state_plots(results: Results) -> Iterator[Plot]:
    world = World(results.ranked()[0].settings.grid_size)
    side, last = world.size - 2, world.num_cells - 1
    states = {
        "cheese in the corner": observation(world, mouse=last - 1, cheese=CORNER),
        "cheese elsewhere": observation(world, mouse=side - 1, cheese=middle_cell(world) + side),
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
            panel.set(xticks=[], yticks=[], aspect="equal", ylim=(world.size, 0))
            panel_title(panel, title)
        row, column = np.indices(world.walls.shape).reshape(2, -1)
        squares = pd.DataFrame({"state": name, "row": row, "column": column})
        tables.append(squares.join(pd.DataFrame(planes[row, column], columns=list(CHANNELS))))
    add_legend(figure, [Patch(color=colour, label=name) for name, colour in CHANNELS.items()])
    caption = "Each state (left) reaches the network as three planes, of 1 where coloured."
    yield Plot(figure, pd.concat(tables), caption)


def observation(world: World, mouse: int, cheese: int) -> np.ndarray:
    """`World.observe` with the mouse and the cheese in these cells, but with no JAX back end."""
    squares = np.arange(world.size**2).reshape(world.walls.shape)
    planes = [world.walls, *(squares == world.positions[cell] for cell in (mouse, cheese))]
    return np.stack(planes, axis=-1).astype(int)
