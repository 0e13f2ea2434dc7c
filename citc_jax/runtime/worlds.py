"""The world and the task that the task settings describe."""

from citc_jax.config.task import TaskSettings
from citc_jax.pacing import under_way
from citc_jax.world.grid import World
from citc_jax.world.indexed import IndexedWorld
from citc_jax.world.mazes import Mazes
from citc_jax.world.task import Task, make_task


def world_of(task: TaskSettings) -> IndexedWorld:
    if task.world:
        return task.own("world")
    room = task.grid_size, task.layout, task.favoured_square
    if task.wall_density:
        return Mazes(*room, density=task.wall_density, levels=task.levels)
    return World(*room)


def task_of(task: TaskSettings) -> Task:
    with under_way("finding the best return from every state"):
        return make_task(
            world_of(task),
            alpha=task.alpha,
            gamma=task.gamma,
            horizon=task.horizon,
            starts=task.starts and task.own("starts"),
        )
