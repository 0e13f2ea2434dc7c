"""Training: REINFORCE with Adam, many updates to a dispatch."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import PartitionSpec as P

from citc_jax.agent.estimator import Estimator, estimate_regret
from citc_jax.agent.metrics import METRICS, Metrics, table_metrics
from citc_jax.agent.network import Params
from citc_jax.parallel import AXIS, Layout, map_jobs
from citc_jax.world.task import Task

MAX_BLOCK = 1024
"""The most updates in one dispatch."""


class TrainState(NamedTuple):
    """All that training carries from one update to the next."""

    step: jax.Array  # int32 []: updates so far
    params: Params
    adam: optax.OptState


class Block(NamedTuple):
    """One run's part in a dispatch: the arguments of `train_block` that differ between runs."""

    key: jax.Array
    learner: TrainState
    task: Task
    learning_rate: float
    updates: int


@jax.jit
def init_state(params: Params) -> TrainState:
    return TrainState(jnp.int32(0), params, optax.scale_by_adam().init(params))


def logs_every_update(task: Task, estimator: Estimator) -> bool:
    """Whether an update tabulates all states, so that exact metrics come almost free."""
    complete = estimator.num_goals(task) == task.world.num_goals
    return complete and estimator.chosen_path(task) == "table"


def update(
    key: jax.Array, learner: TrainState, task: Task, learning_rate: jax.Array, estimator: Estimator
) -> tuple[TrainState, Metrics]:
    """One update, and the metrics of the policy *before* it if they come free."""
    estimate = estimate_regret(key, learner.params, task, estimator)
    direction, adam = optax.scale_by_adam().update(estimate.gradient, learner.adam)
    params = optax.tree.add_scale(learner.params, -learning_rate, direction)
    free = logs_every_update(task, estimator)
    metrics = table_metrics(learner.params, task, estimate.table) if free else {}
    return TrainState(learner.step + 1, params, adam), metrics


@functools.partial(jax.jit, static_argnames="estimator")
def train_block(
    key: jax.Array,
    learner: TrainState,
    task: Task,
    learning_rate: jax.Array,
    count: jax.Array,
    estimator: Estimator,
) -> tuple[TrainState, Metrics]:
    """Makes `count` ≤ `MAX_BLOCK` updates, and returns their metrics in the first `count` places.

    Update k draws from `fold_in(key, k)`, and `count` is traced, so the same program gives the
    same weights however a run is cut into blocks.
    """

    def advance(index: jax.Array, carry: tuple[TrainState, Metrics]) -> tuple[TrainState, Metrics]:
        learner, log = carry
        step_key = jax.random.fold_in(key, learner.step)
        learner, metrics = update(step_key, learner, task, learning_rate, estimator)
        return learner, {name: log[name].at[index].set(metrics[name]) for name in log}

    names = METRICS if logs_every_update(task, estimator) else ()
    log = {name: jnp.zeros(MAX_BLOCK) for name in names}
    return jax.lax.fori_loop(0, count, advance, (learner, log))


@functools.partial(jax.jit, static_argnames=("estimator", "layout"))
def train_blocks(blocks: Block, estimator: Estimator, layout: Layout) -> tuple[TrainState, Metrics]:
    """`train_block` for each run on the first axis. Each has its own step and its own count.

    The runs must divide evenly among the layout's devices, which then exchange nothing.
    """

    @jax.shard_map(mesh=layout.mesh, in_specs=P(AXIS), out_specs=P(AXIS), check_vma=False)
    def share(own: Block) -> tuple[TrainState, Metrics]:
        return map_jobs(lambda one: train_block(*one, estimator), layout._replace(mesh=None), own)

    return share(blocks)
