"""The public ways to sample any loss of any pytree."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import jax

from citc_jax.errors import UserError, require_count
from citc_jax.pacing import quiet_pacer
from citc_jax.parallel import spread, without_global_mesh
from citc_jax.slt.adapters.model import take_apart
from citc_jax.slt.annealing import anneal_chains
from citc_jax.slt.chains import Chains
from citc_jax.slt.driver import MAX_BLOCK, Ensemble, key_from_seed
from citc_jax.slt.evidence import LossReference
from citc_jax.slt.losses import Observable, UserLoss, prepare
from citc_jax.slt.samplers import check_sampler, with_options
from citc_jax.slt.samplers.corrected import CorrectedLangevin
from citc_jax.slt.stopping import TOLERANCE, Stopping
from citc_jax.slt.target import Pytree, Sampler, with_localization_scale

if TYPE_CHECKING:
    import pandas as pd

STEPS = 2000
MAX_VMAPPED_WEIGHTS = {"cpu": 2**15, "other": 2**26}
"""A device vmaps chains while their weights together are no more than this."""


def sample(
    loss: Callable[..., jax.Array],
    params: Pytree,
    sampler: Sampler,
    *,
    steps: int | None = None,
    tolerance: float | None = None,
    **options: Any,
) -> Chains:
    """Samples exp(−nβ L(w) − localization ‖w − params‖² / 2).

    Args:
        loss: `loss(params)` gives a scalar. With `data`, it is `loss(params, batch)`. With
            `takes_key`, a fresh random key comes last.
        params: w*: a pytree of floating-point arrays, or a whole Equinox or Flax NNX model, of
            which the trainable arrays are sampled. The loss gets it in the same form.
        sampler: `CorrectedLangevin`, `Metropolis`, `SGLD` or `PSGLD`.
        steps: The length of each chain.
        tolerance: In place of `steps`, the standard error to reach, as a share of the estimate.
            With neither, `CorrectedLangevin` reaches 0.1, and the others take 2,000 steps.
        options: Those of `prepare_chains`.
    """
    stopping = _stopping(sampler, steps, tolerance)
    return prepare_chains(loss, params, sampler, **options).run(stopping)


def anneal(
    loss: Callable[..., jax.Array],
    params: Pytree,
    nbetas: Iterable[float],
    localization: float,
    *,
    steps: int | None = None,
    tolerance: float | None = None,
    sampler_options: Mapping[str, float] | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """The LLC and the local free energy at each of `nbetas`, with their errors and a verdict.

    `sampler_options` are further settings of `CorrectedLangevin`. The rest are as for `sample`.
    """
    import pandas as pd

    if isinstance(nbetas, str) or not isinstance(nbetas, Iterable) or not (nbetas := list(nbetas)):
        raise UserError(f"nbetas must be a list of one or more numbers, not {nbetas!r}")
    sampler = with_options(CorrectedLangevin(1.0, localization), sampler_options or {})
    for nbeta in nbetas:
        check_sampler(sampler._replace(nbeta=nbeta))
    stopping = _stopping(sampler, steps, tolerance)
    opened = prepare_chains(loss, params, sampler, **options).opened(quiet_pacer(MAX_BLOCK))
    rungs = anneal_chains(opened, list(map(float, nbetas)), lambda chains: chains.run(stopping))
    return pd.DataFrame(
        {
            "nbeta": rung.chains.scale.nbeta,
            "localization": float(localization),
            "llc": rung.result.llc,
            "llc_stderr": rung.result.stderr,
            "free_energy": rung.free_energy,
            "free_energy_stderr": rung.free_energy_stderr,
            "verdict": rung.result.verdict,
            "note": rung.result.note,
        }
        for rung in rungs
    )


def prepare_chains(
    loss: Callable[..., jax.Array],
    params: Pytree,
    sampler: Sampler,
    *,
    chains: int = 4,
    seed: int = 0,
    data: Pytree = None,
    batch_size: int | None = None,
    takes_key: bool = False,
    exact_loss: Callable[..., jax.Array] | None = None,
    mask: Pytree = None,
    localization_scale: str = "absolute",
    observables: Mapping[str, Observable] | None = None,
    generic_loss: float = math.inf,
) -> Chains:
    """Chains that have yet to take a step.

    Args:
        data: A pytree of arrays with examples on the first axis.
        batch_size: Examples to a gradient. By default, all.
        exact_loss: For `CorrectedLangevin`, what `loss` estimates. It gets all data and no key.
        mask: True for the weights to sample, which gives a weight-refined LLC. It has the form of
            `params`, or is plain dictionaries with the same names. One boolean may stand for a
            whole subtree. A leaf that is marked False may be anything.
        localization_scale: With `relative`, each tensor's distance from w* is measured in its own
            root mean square there.
        observables: Functions of the weights, to record at every step.
        generic_loss: The loss of a model that knows nothing, if chains could settle there.
    """
    require_count("chains", chains)
    require_count("seed", seed, least=0)
    if batch_size is not None:
        require_count("batch_size", batch_size)
    if not isinstance(observables, Mapping | None):
        raise UserError("observables must be a dictionary from names to functions")
    check_sampler(sampler)
    user = _for_sampler(sampler, UserLoss(loss, batch_size, bool(takes_key)), exact_loss)
    with without_global_mesh() as mesh:
        key, model = key_from_seed(seed), take_apart(params, mask)
        target, draw, convolves = prepare(user, observables or {}, model, data, key, mesh)
        target = with_localization_scale(target, localization_scale)
        layout = spread(chains, jax.local_devices(), _group(target.origin.size, convolves))
        largest = int(target.size) / 2
        return Chains.at_centre(
            Ensemble(key, sampler, target, chains, layout),
            LossReference(float(draw["loss"]), math.nan, generic_loss, largest=largest),
            audits_gradient=True,
            draw_size=sum(x.size for x in draw.values()),
        )


def _for_sampler(sampler: Sampler, loss: UserLoss, exact: Callable | None) -> UserLoss:
    """A corrected sampler tests the exact loss, and a random one only gives it gradients."""
    if isinstance(sampler, CorrectedLangevin):
        if loss.takes_key and exact is None:
            raise UserError(
                "CorrectedLangevin tests the exact loss: with takes_key, give exact_loss"
            )
        if exact is None and not loss.is_random:
            return loss
        return UserLoss(loss.function if exact is None else exact, estimate=loss)
    if exact is not None:
        raise UserError("only CorrectedLangevin takes an exact_loss")
    if sampler.is_corrected and loss.is_random:
        raise UserError(
            f"{type(sampler).__name__} needs an exact loss: with batches or keys, use "
            "CorrectedLangevin, SGLD or PSGLD"
        )
    return loss


def _stopping(sampler: Sampler, steps: int | None, tolerance: Any) -> Stopping:
    if steps is not None and tolerance is not None:
        raise UserError("give steps or tolerance, not both")
    if tolerance is None and (steps is not None or not isinstance(sampler, CorrectedLangevin)):
        require_count("steps", steps := STEPS if steps is None else steps)
        return Stopping(steps)
    tolerance = TOLERANCE if tolerance is None else tolerance
    if not (isinstance(tolerance, numbers.Real) and 0 < float(tolerance) <= 1):
        raise UserError(f"tolerance must be over 0 and at most 1, not {tolerance!r}")
    return Stopping(tolerance=float(tolerance))


def _group(weights: int, convolves: bool) -> int:
    """The most chains to vmap. Vmapped convolutions are grouped ones, which a CPU runs slowly."""
    if jax.default_backend() != "cpu":
        return MAX_VMAPPED_WEIGHTS["other"] // weights
    return 1 if convolves else MAX_VMAPPED_WEIGHTS["cpu"] // weights
