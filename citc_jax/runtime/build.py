"""The keys, samplers, weights and estimators that settings describe."""

from typing import Any

import jax

from citc_jax.agent.engine import NetworkRunner, default_engine
from citc_jax.agent.estimator import Estimator
from citc_jax.agent.network import Params, init_params, param_shapes
from citc_jax.config.estimation import AXES, EstimationSettings
from citc_jax.config.fields import option_values
from citc_jax.config.settings import Settings
from citc_jax.config.task import TaskSettings
from citc_jax.runtime.learning import network_of
from citc_jax.runtime.worlds import world_of
from citc_jax.slt.samplers import SAMPLERS, with_options
from citc_jax.world.indexed import IndexedWorld

STREAMS = ("weights", "updates", "chains")


def stream(seed: int, purpose: str) -> jax.Array:
    """A key for one of the `STREAMS`, independent of the others at the same seed."""
    return jax.random.fold_in(jax.random.key(seed), STREAMS.index(purpose))


def sampler_of(estimation: EstimationSettings, task: TaskSettings) -> Any:
    values = estimation.resolved(task)
    sampler = SAMPLERS[values["sampler"]](*(values[name] for name in AXES))
    return with_options(sampler, option_values(estimation.sampler_options))


def runner_of(settings: Settings, world: IndexedWorld) -> NetworkRunner:
    return default_engine(world, settings.compute.precision, network_of(settings.training))


def shapes_of(settings: Settings) -> Params:
    return param_shapes(world_of(settings.task), network_of(settings.training))


def fresh_params(settings: Settings) -> Params:
    training, world = settings.training, world_of(settings.task)
    return init_params(stream(training.seed, "weights"), world, training.init, network_of(training))


def training_estimator(settings: Settings) -> Estimator:
    return Estimator(
        runner=runner_of(settings, world_of(settings.task)),
        num_envs=settings.training.num_envs,
        path=settings.compute.path,
        new_levels=settings.task.wall_density > 0,
    )
