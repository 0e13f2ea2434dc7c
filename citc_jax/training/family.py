"""A run and its branches, whose regrets are compared on one common task."""

from dataclasses import replace

import pandas as pd

from citc_jax.config.settings import Settings
from citc_jax.config.task import TaskSettings
from citc_jax.runtime.worlds import task_of
from citc_jax.store.folder import COMMON_REGRET, RunFolder
from citc_jax.world.task import Task


def common_task(folder: RunFolder) -> TaskSettings:
    """The first ancestor's task. Own starts cannot be stored, so uniform ones replace them."""
    if parent := folder.parent():
        return TaskSettings(**parent.common_task)
    task = folder.settings().task
    return replace(task, starts=None, alpha=1.0) if task.starts else task


def playable(common: TaskSettings, settings: Settings) -> Task:
    """With the researcher's own world from `settings`, if the family has one."""
    return task_of(replace(common, world=settings.task.world))


def other_common_task(folder: RunFolder, settings: Settings) -> Task | None:
    """The common task of a branch that trains on another one."""
    is_other = folder.has_begun and folder.parent() and common_task(folder) != settings.task
    return playable(common_task(folder), settings) if is_other else None


def common_curve(folder: RunFolder) -> pd.Series | None:
    """The run's regret on the common task by step, from the start, if it is stored."""
    metrics, parent = folder.metrics().set_index("step"), folder.parent()
    column = "regret" if common_task(folder) == folder.settings().task else COMMON_REGRET
    if parent is None:
        return metrics.get(column)
    own = metrics.get(column, pd.Series(dtype=float)).dropna()
    earlier = folder.parent_curve()
    return pd.concat([earlier[earlier.index <= parent.step], own[own.index > parent.step]])
