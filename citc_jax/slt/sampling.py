"""The public way to sample any loss of any pytree."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from citc_jax.errors import UserError, first_line
from citc_jax.parallel import Layout, spread
from citc_jax.slt.chains import (
    MAX_BLOCK,
    Ensemble,
    Traces,
    advance_chains,
    init_chains,
    join,
    make_ensemble,
)
from citc_jax.slt.llc import LLC, Scale, summarise
from citc_jax.slt.losses import Observable, UserLoss, draw_and_gradient, num_examples
from citc_jax.slt.metropolis import Metropolis
from citc_jax.slt.target import Pytree, Sampler, Target, free_weights

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESERVED = ("loss", "centre_loss", "distance", "acceptance", "step_size")
MAX_VMAPPED_WEIGHTS = {"cpu": 2**12, "other": 2**26}
"""A device vmaps chains while their weights together are no more than this."""


@dataclass(frozen=True, repr=False)
class Chains:
    """Chains and their draws so far. A burn-in is in steps, and by default the first half."""

    traces: Traces  # [chain, draw, ...]: `loss`, `distance` from w*, and each observable
    _scale: Scale
    _ensemble: Ensemble
    _states: Any
    _layout: Layout

    @property
    def steps(self) -> int:
        return self.traces["loss"].shape[1] if self.traces else 0

    def extend(self, steps: int) -> "Chains":
        """These chains `steps` steps on, exactly as if they had never paused."""
        _require_count("steps", steps)
        states, blocks = self._states, [self.traces] if self.traces else []
        for first in range(self.steps, self.steps + steps, MAX_BLOCK):
            count = min(MAX_BLOCK, self.steps + steps - first)
            states, block = advance_chains(self._ensemble, states, first, count, self._layout)
            blocks.append(block)
        return replace(self, traces=join(blocks), _states=states)

    def llc(self, burn_in: int | None = None) -> LLC:
        """nβ (E[L] − L(w*)), with its diagnostics and a verdict."""
        return summarise(*self._summary_inputs(burn_in))

    def wbic(self, n: int, burn_in: int | None = None) -> float:
        """n E[L]: Watanabe's estimate of the local free energy, for a mean loss of `n` examples."""
        if not math.isclose(self._scale.nbeta, wbic_nbeta(n), rel_tol=0.01):
            raise UserError(
                f"WBIC needs chains at nbeta = n / log n = {wbic_nbeta(n):.6g}, "
                f"not {self._scale.nbeta:.6g}"
            )
        traces, scale, burn_in = self._summary_inputs(burn_in)
        return n * (scale.centre_loss + summarise(traces, scale, burn_in).excess)

    def plot(self, burn_in: int | None = None) -> "Figure":
        """The trace plot."""
        from matplotlib.figure import Figure

        from citc_jax.slt.plot import draw_traces

        traces, scale, burn_in = self._summary_inputs(burn_in)
        figure = Figure(figsize=(7, 3.5), layout="constrained")
        draws = scale.nbeta * (traces["loss"] - scale.centre_loss)
        draw_traces(figure.add_subplot(), draws, burn_in, self.llc(burn_in)._asdict())
        return figure

    def _summary_inputs(self, burn_in: int | None) -> tuple[Traces, Scale, int]:
        traces, scale = self.traces, self._scale
        if "centre_loss" in traces:
            scale = scale._replace(centre_loss=float(traces["centre_loss"].mean(dtype=float)))
            excess = np.float64(traces["loss"]) - traces["centre_loss"]
            traces = traces | {"loss": excess + scale.centre_loss}
        return traces, scale, self.steps // 2 if burn_in is None else burn_in


def wbic_nbeta(n: int) -> float:
    """n / log n: the inverse temperature at which WBIC is defined."""
    _require_count("n", n, least=2)
    return n / math.log(n)


def sample(
    loss: Callable[..., jax.Array],
    params: Pytree,
    sampler: Sampler,
    *,
    steps: int = 2000,
    chains: int = 4,
    seed: int = 0,
    data: Pytree = None,
    batch_size: int | None = None,
    takes_key: bool = False,
    mask: Pytree = None,
    observables: Mapping[str, Observable] | None = None,
    generic_loss: float = math.inf,
) -> Chains:
    """Samples exp(−nβ L(w) − localization ‖w − params‖² / 2), from `params`.

    Args:
        loss: `loss(params)` gives a scalar. With `data`, it is `loss(params, batch)`. With
            `takes_key`, a fresh random key comes last.
        params: w*, a pytree of floating-point arrays.
        sampler: `SGLD`, `PSGLD` or `Metropolis`.
        data: A pytree of arrays with examples on the first axis.
        batch_size: Examples to a step. By default, all.
        mask: True for the weights to sample, which gives a weight-refined LLC. It has the form of
            `params`, and one boolean may stand for a whole subtree.
        observables: Functions of the weights, to record at every step.
        generic_loss: The loss of a model that knows nothing, if chains could settle there.
    """
    observables = dict(observables or {})
    user = UserLoss(loss, batch_size, takes_key, tuple(observables.items()))
    centre, data = jax.tree.map_with_path(_as_weights, params), jax.tree.map(jnp.asarray, data)
    _check(user, centre, data, sampler)
    _require_count("chains", chains)
    free = None if mask is None else _free(mask, centre)
    target = Target(Partial(draw_and_gradient, user, data, centre), centre, free)

    key = jax.random.key(seed)
    at_centre = jax.jit(loss)(centre, *user.arguments(jax.random.key(seed), data))
    if jnp.shape(at_centre) != () or not jnp.isfinite(at_centre):
        raise UserError(f"the loss at params must be one finite number, not {at_centre}")
    size = sum(x.size for x in jax.tree.leaves(centre))
    budget = MAX_VMAPPED_WEIGHTS["cpu" if jax.default_backend() == "cpu" else "other"]
    layout = spread(chains, jax.local_devices(), group=budget // size)
    scale = Scale(
        centre_loss=float(at_centre),
        nbeta=float(np.asarray(sampler.nbeta)),
        generic_loss=generic_loss,
        largest=(size if free is None else int(free.sum())) / 2,
        tuning_steps=int(getattr(sampler, "tuning_steps", 0)),
    )
    ensemble = make_ensemble(key, [sampler], chains, target, layout)
    return Chains({}, scale, ensemble, init_chains(ensemble, layout), layout).extend(steps)


def _as_weights(path: Any, leaf: Any) -> jax.Array:
    """Half precision is too coarse for a chain's steps, so it becomes float32."""
    array = jnp.asarray(leaf)
    if not jnp.issubdtype(array.dtype, jnp.floating):
        raise UserError(f"params{jax.tree_util.keystr(path)} is {array.dtype}, not floating-point")
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def _free(mask: Pytree, centre: Pytree) -> jax.Array:
    try:
        free = free_weights(mask, centre)
    except (ValueError, TypeError) as error:
        raise UserError(f"mask does not have the form of params: {first_line(error)}") from error
    if not free.any():
        raise UserError("mask leaves no weight to sample")
    return free


def _check(loss: UserLoss, centre: Pytree, data: Pytree, sampler: Any) -> None:
    if not jax.tree.leaves(centre):
        raise UserError("params holds no arrays")
    for name, value in sampler._asdict().items():
        positive = name in ("nbeta", "step_size")
        if not (np.ndim(value) == 0 and 0 <= value < math.inf) or (positive and value == 0):
            raise UserError(f"{name} must be {'over' if positive else 'at least'} 0, not {value}")
    if isinstance(sampler, Metropolis) and loss.is_random:
        raise UserError("Metropolis needs an exact loss: with batches or keys, use SGLD or PSGLD")
    if loss.batch_size is not None:
        _require_count("batch_size", loss.batch_size)
        if data is None:
            raise UserError("batch_size needs data")
        if any(x.shape[:1] != (num_examples(data),) for x in jax.tree.leaves(data)):
            raise UserError("every array of data must have the same number of examples")
    if taken := [name for name, _ in loss.observables if name in RESERVED]:
        raise UserError(f"the name {taken[0]!r} is taken: call that observable something else")


def _require_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise UserError(f"{name} must be a whole number of at least {least}, not {value!r}")
