"""The world and the task that the task settings describe."""

import functools
import logging

from citc_jax.config.task import TaskSettings
from citc_jax.pacing import under_way
from citc_jax.world.grid import World
from citc_jax.world.indexed import IndexedWorld
from citc_jax.world.mazes import Mazes
from citc_jax.world.task import Task, make_task

log = logging.getLogger(__name__)


def world_of(task: TaskSettings) -> IndexedWorld:
    if task.world:
        return task.own("world")
    room = task.grid_size, task.layout, task.favoured_square
    if task.wall_density:
        return Mazes(*room, density=task.wall_density, levels=task.levels, slip=task.slip)
    return World(*room, slip=task.slip)


def task_of(task: TaskSettings) -> Task:
    with under_way("finding the best return from every state"):
        return make_task(
            world_of(task),
            alpha=task.alpha,
            gamma=task.gamma,
            horizon=_horizon(task.horizon, world_of(task).time_limit),
            starts=task.starts and task.own("starts"),
        )


@functools.cache  # So the warning comes once.
def _horizon(asked: int, time_limit: int | None) -> int:
    """An episode ends at the horizon or at the world's own time limit, whichever is sooner."""
    if time_limit and asked < time_limit:
        log.warning(
            "episodes end at horizon=%d, before the world's own limit of %d", asked, time_limit
        )
    return min(asked, time_limit or asked)
