"""Starting JAX, and turning settings into the objects that jitted code takes."""

import contextlib
import importlib.metadata
import importlib.util
import os
import platform
from typing import Any

import jax

import citc_jax
from citc_jax.agent.engine import NetworkRunner, default_engine
from citc_jax.agent.estimator import Estimator
from citc_jax.agent.network import BuiltIn, Network, Params, init_params, param_shapes
from citc_jax.config.settings import Settings
from citc_jax.errors import UserError, first_line
from citc_jax.runtime.build import task_of, world_of
from citc_jax.world.task import Task

MAX_CPU_DEVICES = 16
STREAMS = ("weights", "updates", "chains")


def start_backend(device: str = "auto") -> None:
    """Starts JAX on `cpu`, `gpu`, `tpu` or the best at hand, with a CPU device for each core.

    XLA spreads the network's small products poorly over cores, so each core takes whole chunks.
    A device count that the user chose, or a back end that is already running, is left alone.
    """
    if jax.config.values["jax_enable_x64"]:
        raise UserError("training and estimation work in float32: turn jax_enable_x64 off")
    flags = os.environ.get("XLA_FLAGS", "")
    chosen = "xla_force_host_platform_device_count" in flags
    if not chosen and jax.config.values["jax_num_cpu_devices"] < 0:
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", min(usable_cores(), MAX_CPU_DEVICES))
    if importlib.util.find_spec("jax_plugins") and "triton_gemm" not in flags:
        # With a GPU plug-in: leave products to cuBLAS, since tuning Triton's takes minutes.
        os.environ["XLA_FLAGS"] = f"{flags} --xla_gpu_enable_triton_gemm=false"
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    try:
        found = jax.default_backend()
    except (RuntimeError, AssertionError) as error:
        asked = jax.config.values["jax_platforms"] or device
        cause = first_line(error) if str(error) else "no such device was found"
        raise UserError(f"JAX could not start on {asked}: {cause}") from error
    if device not in ("auto", found):
        extra = "tpu" if device == "tpu" else "cuda13 or cuda12"
        raise UserError(f"no {device} was found, only a {found}: is the {extra} extra installed?")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def runner_and_task(settings: Settings) -> tuple[NetworkRunner, Task]:
    start_backend()
    task = task_of(settings)
    return default_engine(task.world, settings.precision, network_of(settings)), task


def network_of(settings: Settings) -> Network:
    if "network" in settings.own_values:
        return settings.own("network")
    return BuiltIn(settings.network == "conv", settings.activation)


def shapes_of(settings: Settings) -> Params:
    start_backend()
    return param_shapes(world_of(settings), network_of(settings))


def fresh_params(settings: Settings) -> Params:
    key = stream(settings.seed, "weights")
    return init_params(key, world_of(settings), settings.init, network_of(settings))


def training_estimator(settings: Settings, runner: NetworkRunner) -> Estimator:
    new_levels = settings.wall_density > 0
    return Estimator(
        runner=runner, num_envs=settings.num_envs, path=settings.path, new_levels=new_levels
    )


def stream(seed: int, purpose: str) -> jax.Array:
    """A key for one of the `STREAMS`, independent of the others at the same seed."""
    return jax.random.fold_in(jax.random.key(seed), STREAMS.index(purpose))


def provenance() -> dict[str, Any]:
    """The software and the hardware at hand."""
    packages = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
    versions = {"citc_jax": citc_jax.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in packages}
    device = jax.local_devices()[0]
    on_cpu = device.platform == "cpu"
    name = (
        f"cpu ({usable_cores()} cores)" if on_cpu else f"{device.platform} ({device.device_kind})"
    )
    return {"versions": versions, "device": name}
