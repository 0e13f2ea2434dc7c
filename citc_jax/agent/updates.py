"""Many updates of any learner in one dispatch, for one run or for several."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from citc_jax.agent.estimator import Estimator
from citc_jax.agent.learners import Learner
from citc_jax.agent.metrics import METRICS, Metrics, table_metrics
from citc_jax.agent.network import Params
from citc_jax.parallel import Layout, map_jobs
from citc_jax.world.regret import generic_regret
from citc_jax.world.task import Curriculum, Task, task_at

MAX_BLOCK = 1024
"""The most updates in one dispatch."""


class TrainState(NamedTuple):
    """All that training carries from one update to the next."""

    step: jax.Array  # int32 []: updates so far
    params: Params
    learner: Any  # the learner's own state


class Block(NamedTuple):
    """One run's part in a dispatch."""

    key: jax.Array
    state: TrainState
    task: Task
    learning_rate: Any  # a number, or a `Partial` from the step to one
    updates: int  # at most `MAX_BLOCK`
    curriculum: Curriculum | None = None  # it changes what is played, and not what is measured


@functools.partial(jax.jit, static_argnames="learner")
def init_state(params: Params, learner: Learner) -> TrainState:
    return TrainState(jnp.int32(0), params, learner.init(params))


def logs_every_update(task: Task, estimator: Estimator) -> bool:
    """Whether an update tabulates all states, so that exact metrics come almost free."""
    complete = estimator.num_goals(task) == task.world.num_goals
    return complete and estimator.chosen_path(task) == "table"


@functools.partial(jax.jit, static_argnames=("learner", "estimator"))
def train_block(block: Block, learner: Learner, estimator: Estimator) -> tuple[TrainState, Metrics]:
    """Makes the updates. If metrics come free, it gives those of the policy *before* each.

    Update k draws from `fold_in(key, k)`, and their number is traced, so the same program gives the
    same weights however a run is cut into blocks.
    """
    task, given = block.task, block.learning_rate
    names = METRICS if logs_every_update(task_at(task, block.curriculum, 0), estimator) else ()
    random_regret = generic_regret(task)

    def advance(index: jax.Array, carry: tuple[TrainState, Metrics]) -> tuple[TrainState, Metrics]:
        (step, params, own), log = carry
        key = jax.random.fold_in(block.key, step)
        rate = given(step) if callable(given) else jnp.asarray(given)
        played = task_at(task, block.curriculum, step)
        moved, own, table = learner.update(key, params, own, played, estimator, rate)
        metrics = table_metrics(params, task, table, random_regret) if names else {}
        log = {name: log[name].at[index].set(metrics[name]) for name in names}
        return TrainState(step + 1, moved, own), log

    log = {name: jnp.zeros(MAX_BLOCK) for name in names}
    return jax.lax.fori_loop(0, block.updates, advance, (block.state, log))


@functools.partial(jax.jit, static_argnames=("learner", "estimator", "layout"))
def train_blocks(
    blocks: Block, learner: Learner, estimator: Estimator, layout: Layout
) -> tuple[TrainState, Metrics]:
    """`train_block` for each run on the first axis. Each has its own step and its own count."""
    return map_jobs(lambda block: train_block(block, learner, estimator), layout, blocks)
