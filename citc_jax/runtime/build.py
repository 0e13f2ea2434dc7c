"""The world and the task that settings describe."""

from citc_jax.config.settings import Settings
from citc_jax.world.grid import World
from citc_jax.world.indexed import IndexedWorld
from citc_jax.world.mazes import Mazes
from citc_jax.world.task import Task, make_task


def room_of(settings: Settings) -> World:
    """The grid, without any random walls."""
    return World(settings.grid_size, settings.layout, settings.favoured_square)


def world_of(settings: Settings) -> IndexedWorld:
    if settings.world:
        return settings.own("world")
    room = room_of(settings)
    if not settings.wall_density:
        return room
    return Mazes(
        room.size, room.layout, room.favoured, density=settings.wall_density, levels=settings.levels
    )


def task_of(settings: Settings) -> Task:
    return make_task(
        world_of(settings),
        alpha=settings.alpha,
        gamma=settings.gamma,
        horizon=settings.horizon,
        starts=settings.starts and settings.own("starts"),
    )
