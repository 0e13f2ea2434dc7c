"""What the agent is asked to do: the world, where episodes start, the discount and the horizon."""

import hashlib
from dataclasses import dataclass
from typing import Any

from citc_jax.config import fields
from citc_jax.config.fields import UNIT, Group, setting
from citc_jax.errors import UserError
from citc_jax.world.layout import MAX_SIDE, Square, empty_layout, favoured_square, side_of

ROOM = "room"
"""The name of the paper's world."""
DENSITY = (0, 0.6)
MAX_MAZE_SQUARES = 2**21
"""Of all held-out levels together, each of which is a row of the policy table."""


@dataclass(frozen=True, kw_only=True)
class TaskSettings(Group):
    """The world and the task."""

    grid_size: int = setting(13, "The side of the grid, walls included.", limits=(4, MAX_SIDE))
    alpha: float = setting(
        0.68, "The chance that the cheese is anywhere, and not at the favoured goal.", limits=UNIT
    )
    gamma: float = setting(0.975, "The discount factor.", limits=UNIT)
    horizon: int = setting(64, "The most steps in an episode.", limits=(1, 4096))
    layout: str | None = setting(
        None, "A text file that draws walls as # and floor as a dot.", kind=str, read=fields.layout
    )
    favoured: str | None = setting(
        None,
        "The favoured goal's row,column. By default it is the layout's C, or else 1,1.",
        kind=str,
        read=fields.square,
    )
    wall_density: float = setting(
        0.0, "Above 0, each episode has a new maze with this share of wall.", limits=DENSITY
    )
    levels: int = setting(256, "The held-out mazes that regret is measured on.", limits=(2, 4096))
    slip: float = setting(
        0.0, "The chance that a move is one of all four at random, as on ice.", limits=UNIT
    )
    world: Any = setting(None, "A world of your own.", kind=object, takes_own=True)
    starts: Any = setting(
        None, "A function from a state to its weight as a start.", kind=object, takes_own=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.world is not None and (self.layout or self.favoured or self.wall_density):
            raise UserError("layout, favoured and wall_density do not apply to a world of your own")
        if self.world is not None and self.slip:
            raise UserError("slip does not apply to a world of your own: give it `outcomes`")
        if self.wall_density and self.starts is not None:
            raise UserError("random mazes draw their own starts: give starts or wall_density")
        if self.layout and (side := side_of(self.layout)) != self.grid_size:
            raise UserError(f"the layout needs grid_size={side}, not {self.grid_size}")
        if self.layout or self.favoured:
            favoured_square(self.layout or empty_layout(self.grid_size), self.favoured_square)
        if self.wall_density and self.levels * self.grid_size**2 > MAX_MAZE_SQUARES:
            raise UserError(f"levels × grid_size² must be at most {MAX_MAZE_SQUARES:,}")

    @property
    def favoured_square(self) -> Square | None:
        if self.favoured is None:
            return None
        row, column = map(int, self.favoured.split(","))
        return row, column

    @property
    def world_name(self) -> str:
        """What sets the world and its starts apart from the paper's, α and size aside."""
        parts = [
            self.world,
            self.layout and f"layout {hashlib.sha256(self.layout.encode()).hexdigest()[:6]}",
            self.favoured and f"goal at {self.favoured}",
            self.wall_density and f"{self.levels} mazes of density {self.wall_density}",
            self.slip and f"slip {self.slip}",
            self.starts and f"starts {self.starts}",
        ]
        return " + ".join(str(part) for part in parts if part) or ROOM
