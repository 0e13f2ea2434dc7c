"""How much arithmetic an update does, and how fast the machine could do it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import subjaxprs

from citc_jax.agent.engine import NetworkRunner
from citc_jax.agent.estimator import Estimator, estimate_regret
from citc_jax.agent.network import Params
from citc_jax.agent.policy import first_visits
from citc_jax.agent.rollout import rewards_to_go
from citc_jax.timing import seconds
from citc_jax.world.task import Task


def product_rate(runner: NetworkRunner) -> float:
    """Operations a second in a large matrix product, at the runner's precision."""
    size = 2048 if runner.devices[0].platform == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size))
    product = jax.jit(lambda x: jnp.matmul(x, x, precision=runner.precision))
    return 2 * size**3 / seconds(lambda: product(matrix), repeats=9)


def update_flops(params: Params, task: Task, estimator: Estimator) -> float:
    """The operations in the matrix products and convolutions that one update really runs."""
    runner, world, path = estimator.runner, task.world, estimator.chosen_path(task)
    episodes = estimate_regret(*runner.place((jax.random.key(0), params, task)), estimator).episodes
    rewarded = np.asarray(rewards_to_go(episodes.reward, task.gamma)) > 0
    if path == "table":
        rows = estimator.chosen_rows(task)
        goal, cell = world.locate(episodes.state)
        needed = len(np.unique(np.asarray(goal * world.num_cells + cell)[rewarded]))
    else:
        is_first = first_visits(world, episodes) == np.arange(task.horizon)[:, None]
        computed = np.asarray(is_first & ~episodes.state.done)
        rows, needed = int(computed.sum()), int(np.sum(computed & rewarded))

    def forward(params: Params) -> jax.Array:
        cells = jnp.zeros(runner.chunk, int)
        states = world.state_at(cells, cells)
        return runner.outputs(world, params, states, cells[:, None]).logits.sum()

    one_way, both_ways = (
        _products(jax.make_jaxpr(f)(params).jaxpr) / runner.chunk
        for f in (forward, jax.grad(forward))
    )
    if path == "table" and rows <= runner.capacity:
        return rows * both_ways
    return rows * one_way + needed * both_ways


def _products(jaxpr: Any) -> int:
    total = sum(map(_products, subjaxprs(jaxpr)))
    for equation in jaxpr.eqns:
        shapes = [variable.aval.shape for variable in equation.invars]
        if equation.primitive.name == "dot_general":
            (_, summed), _ = equation.params["dimension_numbers"]
        elif equation.primitive.name == "conv_general_dilated":
            summed = equation.params["dimension_numbers"].rhs_spec[1:]
        else:
            continue
        total += 2 * equation.outvars[0].aval.size * math.prod(shapes[1][axis] for axis in summed)
    return total
