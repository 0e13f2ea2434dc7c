"""From a user's arguments to chains that have yet to take a step."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from citc_jax.errors import UserError, as_path, require_count, require_known
from citc_jax.parallel import Layout, without_global_mesh
from citc_jax.slt.adapters.arrays import bytes_of
from citc_jax.slt.adapters.functions import require_free_names
from citc_jax.slt.adapters.model import take_apart
from citc_jax.slt.chains import Chains
from citc_jax.slt.driver import Ensemble, key_from_seed
from citc_jax.slt.evidence import LossReference
from citc_jax.slt.losses.data import on_device, stream_of
from citc_jax.slt.losses.observables import Observable, measurement
from citc_jax.slt.losses.targets import prepare
from citc_jax.slt.losses.traced import UserLoss
from citc_jax.slt.memory import RECORDED_BYTES, arranged, block_capacity
from citc_jax.slt.recorder import Recorder
from citc_jax.slt.samplers import check_sampler
from citc_jax.slt.samplers.corrected import CorrectedLangevin
from citc_jax.slt.saving.folder import ChainFolder
from citc_jax.slt.saving.identity import Identity, digest, programs_digest
from citc_jax.slt.saving.runner import Runner
from citc_jax.slt.stopping import TOLERANCE, Stopping
from citc_jax.slt.target import RESERVED, Pytree, Sampler, with_localization_scale

STEPS = 2000


class Options(NamedTuple):
    """`sample` describes each."""

    chains: int = 4
    seed: int = 0
    data: Any = None
    batch_size: int | None = None
    piece_size: int | None = None
    takes_key: bool = False
    exact_loss: Callable[..., jax.Array] | None = None
    mask: Pytree = None
    localization_scale: str = "absolute"
    observables: Mapping[str, Observable] | None = None
    example_losses: Mapping[str, Pytree] | None = None
    observe_every: int = 1
    generic_loss: float = math.inf


class Setup(NamedTuple):
    chains: Chains
    identify: Callable[[], Identity]  # It reads all the weights and data, so it waits until asked.

    def runner(self, label: str, save_to: Any, **further: Any) -> Runner:
        """`further` adds to what saved chains must agree in."""
        if save_to is None:
            return Runner(label)
        path = as_path("save_to", save_to).absolute()
        return Runner(label, ChainFolder(path, self.identify() | further, self.chains.strides))


def set_up(loss: Callable[..., Any], params: Pytree, sampler: Sampler, **given: Any) -> Setup:
    options = _checked(given)
    check_sampler(sampler)
    stream = stream_of(options.data, options.batch_size, options.seed, sampler.is_corrected)
    user = UserLoss(loss, None if stream else options.batch_size, bool(options.takes_key))
    user = _for_sampler(sampler, user._replace(piece_size=options.piece_size), options.exact_loss)
    with without_global_mesh() as mesh:
        model = take_apart(params, options.mask)
        data = stream.example if stream else on_device("data", options.data)
        nbeta = float(np.asarray(sampler.nbeta))
        target, draw, programs = prepare(
            user, model, data, mesh, is_streamed=bool(stream), nbeta=nbeta
        )
        target = with_localization_scale(target, options.localization_scale)

        observables, sets = options.observables or {}, options.example_losses or {}
        require_free_names(observables, [*RESERVED, *draw], "observable")
        require_free_names(sets, [*RESERVED, *draw, *observables], "set of examples")
        measure, observers = measurement(observables, sets, user, model, mesh)
        observed = jax.eval_shape(measure, target.centre)
        draw_size = _numbers(draw) + _numbers(observed) / options.observe_every
        step_bytes = RECORDED_BYTES * draw_size + bytes_of(target.batch)
        capacity = block_capacity(options.chains * step_bytes)
        recorder = Recorder(
            measure if observed else None, tuple(observed), options.observe_every, capacity
        )

        key = key_from_seed(options.seed)
        ensemble = Ensemble(key, sampler, target, options.chains, Layout(), recorder, stream)
        ensemble = arranged(ensemble, convolves=any(x.convolves for x in programs + observers))
        largest = int(target.size) / 2
        scale = LossReference(float(draw["loss"]), nbeta, float(options.generic_loss), largest)
        chains = Chains.at_centre(ensemble, scale, audits_gradient=True, draw_size=draw_size)

    def identify() -> Identity:
        return _settings(sampler, options) | {
            "weights": digest((model.weights, model.buffers)),
            "mask": digest(model.free),
            "data": digest(data if stream and callable(options.data) else options.data),
            "streaming": bool(stream),
            "JAX version": jax.__version__,
            "loss": programs_digest(programs, draw),
            "observables": programs_digest(observers, list(observed)),
            "example_losses": digest(sets),
        }

    return Setup(chains, identify)


def stopping_for(sampler: Sampler, steps: int | None, tolerance: Any) -> Stopping:
    if steps is not None and tolerance is not None:
        raise UserError("give steps or tolerance, not both")
    if tolerance is None and (steps is not None or not isinstance(sampler, CorrectedLangevin)):
        require_count("steps", steps := STEPS if steps is None else steps)
        return Stopping(int(steps))
    tolerance = TOLERANCE if tolerance is None else tolerance
    if not (isinstance(tolerance, numbers.Real) and 0 < float(tolerance) <= 1):
        raise UserError(f"tolerance must be over 0 and at most 1, not {tolerance!r}")
    return Stopping(tolerance=float(tolerance))


def _checked(given: dict[str, Any]) -> Options:
    for name in given:
        require_known("option", name, Options._fields)
    options, counts = Options(**given), {}
    for name in ("chains", "seed", "observe_every", "batch_size", "piece_size"):
        value = getattr(options, name)
        if value is not None or Options._field_defaults[name] is not None:
            require_count(name, value, least=0 if name == "seed" else 1)
            counts[name] = int(value)
    for name, holds in (("observables", "functions"), ("example_losses", "data")):
        if not isinstance(getattr(options, name), Mapping | None):
            raise UserError(f"{name} must be a dictionary from names to {holds}")
    if not isinstance(options.generic_loss, numbers.Real | np.ndarray | jax.Array):
        raise UserError(f"generic_loss must be a number, not {options.generic_loss!r}")
    return options._replace(**counts)


def _for_sampler(sampler: Sampler, loss: UserLoss, exact: Callable | None) -> UserLoss:
    """A corrected sampler tests the exact loss, and a random one only gives it gradients."""
    if isinstance(sampler, CorrectedLangevin):
        if loss.takes_key and exact is None:
            raise UserError(
                "CorrectedLangevin tests the exact loss: with takes_key, give exact_loss"
            )
        if exact is None and not loss.is_random:
            return loss
        function = loss.function if exact is None else exact
        return UserLoss(function, piece_size=loss.piece_size, estimate=loss)
    if exact is not None:
        raise UserError("only CorrectedLangevin takes an exact_loss")
    if sampler.is_corrected and loss.is_random:
        raise UserError(
            f"{type(sampler).__name__} needs an exact loss: with batches or keys, use "
            "CorrectedLangevin, SGLD or PSGLD"
        )
    return loss


def _settings(sampler: Any, options: Options) -> Identity:
    own = {name: float(x) for name, x in sampler._asdict().items()}
    names = "chains", "seed", "batch_size", "piece_size", "localization_scale", "observe_every"
    further = {"takes_key": bool(options.takes_key), "generic_loss": str(options.generic_loss)}
    return (
        {"sampler": type(sampler).__name__}
        | own
        | {x: getattr(options, x) for x in names}
        | further
    )


def _numbers(arrays: Mapping[str, Any]) -> int:
    return sum(x.size for x in arrays.values())
