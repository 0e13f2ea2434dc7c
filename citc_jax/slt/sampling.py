"""The public way to sample any loss of any pytree."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import jax
import numpy as np

from citc_jax.errors import UserError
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
from citc_jax.slt.losses import Observable, UserLoss, prepare
from citc_jax.slt.metropolis import Metropolis
from citc_jax.slt.target import Pytree, Sampler

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_RECORDED = 2**30
"""The most numbers in the traces of one set of chains."""
MAX_VMAPPED_WEIGHTS = {"cpu": 2**15, "other": 2**26}
"""A device vmaps chains while their weights together are no more than this."""


@dataclass(frozen=True, repr=False)
class Chains:
    """Chains and their draws so far. A burn-in is in steps, and by default the first half."""

    traces: Traces  # [chain, draw, ...]: `loss`, `distance` from w*, and each observable
    _scale: Scale
    _ensemble: Ensemble
    _states: Any
    _layout: Layout
    _draw_size: int  # the numbers that a step of all chains records

    @property
    def steps(self) -> int:
        return self.traces["loss"].shape[1] if self.traces else 0

    def __repr__(self) -> str:
        return (
            f"<{len(self._ensemble.keys)} chains of {self.steps:,} steps: {', '.join(self.traces)}>"
        )

    def extend(self, steps: int) -> "Chains":
        """These chains `steps` steps on, exactly as if they had never paused."""
        _require_count("steps", steps)
        if (recorded := self._draw_size * max(self.steps + steps, MAX_BLOCK)) > MAX_RECORDED:
            raise UserError(
                f"the traces would hold {recorded:,} numbers, over the limit of {MAX_RECORDED:,}: "
                "take fewer steps or chains, or smaller observables"
            )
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
        burn_in = self.steps // 2 if burn_in is None else burn_in
        _require_count("burn_in, in steps,", burn_in, least=0)
        if "centre_loss" in traces:
            scale = scale._replace(centre_loss=float(traces["centre_loss"].mean(dtype=float)))
            excess = np.float64(traces["loss"]) - traces["centre_loss"]
            traces = traces | {"loss": excess + scale.centre_loss}
        return traces, scale, burn_in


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
    _require_count("chains", chains)
    _require_count("seed", seed, least=0)
    if batch_size is not None:
        _require_count("batch_size", batch_size)
    if not isinstance(observables, Mapping | None):
        raise UserError("observables must be a dictionary from names to functions")
    user = UserLoss(loss, batch_size, takes_key, tuple((observables or {}).items()))
    _check_sampler(sampler, user)
    target, draw, convolves = prepare(user, params, data, mask, jax.random.key(seed))

    size = sum(x.size for x in jax.tree.leaves(target.centre))
    layout = spread(chains, jax.local_devices(), _group(size, convolves))
    scale = Scale(
        centre_loss=float(draw["loss"]),
        nbeta=float(np.asarray(sampler.nbeta)),
        generic_loss=generic_loss,
        largest=(size if target.free is None else int(target.free.sum())) / 2,
        tuning_steps=int(getattr(sampler, "tuning_steps", 0)),
    )
    ensemble = make_ensemble(jax.random.key(seed), [sampler], chains, target, layout)
    states, draw_size = init_chains(ensemble, layout), chains * sum(x.size for x in draw.values())
    return Chains({}, scale, ensemble, states, layout, draw_size).extend(steps)


def _group(weights: int, convolves: bool) -> int:
    """The most chains to vmap. Vmapped convolutions are grouped ones, which a CPU runs slowly."""
    if jax.default_backend() != "cpu":
        return MAX_VMAPPED_WEIGHTS["other"] // weights
    return 1 if convolves else MAX_VMAPPED_WEIGHTS["cpu"] // weights


def _check_sampler(sampler: Any, loss: UserLoss) -> None:
    if not (isinstance(sampler, tuple) and hasattr(sampler, "step")):
        raise UserError("sampler must be SGLD(...), PSGLD(...) or Metropolis(...), with settings")
    for name, value in cast(Any, sampler)._asdict().items():
        number = np.asarray(value)
        is_share = name in ("acceptance", "persistence", "decay")
        positive = name in ("nbeta", "step_size", "acceptance")
        sound = number.ndim == 0 and number.dtype.kind in "iuf" and 0 <= number < math.inf
        if not sound or (positive and number == 0) or (is_share and number > 1):
            bounds = f"{'over' if positive else 'at least'} 0" + " and at most 1" * is_share
            raise UserError(f"{name} must be {bounds}, not {value!r}")
    if isinstance(sampler, Metropolis) and loss.is_random:
        raise UserError("Metropolis needs an exact loss: with batches or keys, use SGLD or PSGLD")


def _require_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise UserError(f"{name} must be a whole number of at least {least}, not {value!r}")
