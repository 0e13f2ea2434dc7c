import dataclasses

import jax
import pytest

from citc_jax.agent.engine import default_engine
from citc_jax.agent.estimator import Estimator
from citc_jax.agent.fast.lowering import Native
from citc_jax.agent.network import init_params
from citc_jax.bench.flops import update_flops
from citc_jax.world.grid import World
from citc_jax.world.task import make_task


@pytest.mark.slow
def test_operations_match_a_count_from_appendix_d():
    world = World(5)
    runner = dataclasses.replace(default_engine(world), lowering=Native())
    task = make_task(world, alpha=0.5, gamma=0.9, horizon=4)
    first = 25 * 9 * 3 * 16
    convolutions = 9 * (4 * 9 * 16 * 16 + 9 * 16 * 32 + 5 * 4 * 32 * 32 + 4 * 32 * 32)
    head = 32 * 256 + 260 * 256 + 256 * 4
    # Forward, and two products backward, except where the input needs no gradient.
    expected = 81 * 2 * (2 * first + 3 * (convolutions + head))
    estimator = Estimator(runner=runner, num_envs=8, path="table")
    found = update_flops(init_params(jax.random.key(0), world, "uniform"), task, estimator)
    assert found == pytest.approx(expected, rel=0.005)
