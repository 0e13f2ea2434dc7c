"""How each example's weight in the loss moves the other losses, and the LLC."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from citc_jax import machine
from citc_jax.errors import UserError
from citc_jax.parallel import without_global_mesh
from citc_jax.slt.chains import Chains
from citc_jax.slt.llc import LLC
from citc_jax.slt.losses.data import count_examples, on_device
from citc_jax.slt.preparation import STEPS, set_up, stopping_for
from citc_jax.slt.recorder import entries
from citc_jax.slt.saving.runner import bar_label
from citc_jax.slt.susceptibility import Susceptibility, susceptibility
from citc_jax.slt.target import Pytree, Sampler

MAX_ENTRIES = 2**27
MATRICES, TRACE_COPIES = 5, 5
"""The most arrays of float64 that are held at once, of each of those two sizes."""


class Influence(NamedTuple):
    """Derivatives in each example's weight, which is 1 for all in the unchanged loss."""

    matrix: np.ndarray  # [query, example]: that of the query's posterior mean loss
    stderr: np.ndarray  # [query, example], from the chains' spread; NaN with one chain
    susceptibility: Susceptibility  # [example]: that of the LLC
    llc: LLC  # its verdict says whether the chains can be trusted
    chains: Chains  # with the traces `example_losses`, and `query_losses` if there are queries


def influence(
    loss: Callable[..., Any],
    params: Pytree,
    sampler: Sampler,
    *,
    data: Pytree,
    queries: Pytree = None,
    steps: int = STEPS,
    burn_in: int | None = None,
    save_to: str | Path | None = None,
    progress: bool | str | None = None,
    **options: Any,
) -> Influence:
    """The Bayesian influence of each example on each query's loss, and on the LLC.

    With the loss Σ uᵢ ℓᵢ ÷ n, the influence of example i on a query's loss q is
    dE[q]/duᵢ = −(nβ ÷ n) Cov(q, ℓᵢ). So a negative entry means that the example helps the query.
    The matrix may have at most 2²⁷ entries.

    Args:
        loss: `loss(params, batch)` gives the mean over a batch, or a loss for each example. An
            example's loss is that of a batch that holds it alone, with any penalty included.
        params: As for `sample`.
        sampler: As for `sample`.
        data: The examples, as arrays that fit on the device.
        queries: Other examples in the same form, such as a test set. By default, `data`.
        steps: The length of each chain.
        burn_in: The steps to drop. By default, the first half.
        save_to: As for `sample`.
        progress: As for `sample`.
        options: The other keywords of `sample`. Recording costs a pass over the data and the
            queries, so with batches give `observe_every`.
    """
    if callable(data) or "example_losses" in options:
        raise UserError("influence records the examples' losses itself, from arrays of data")
    stopping, sets = stopping_for(sampler, steps, None), {"example_losses": on_device("data", data)}
    if queries is not None:
        sets["query_losses"] = on_device("queries", queries)
    counts = [count_examples(x, "influence") for x in sets.values()]
    if (size := counts[0] * counts[-1]) > MAX_ENTRIES:
        raise UserError(
            f"the matrix would have {size:,} entries, over the limit of {MAX_ENTRIES:,}: give "
            "fewer queries"
        )
    data = sets["example_losses"]
    setup = set_up(loss, params, sampler, data=data, example_losses=sets, **options)
    ensemble = setup.chains.walk.ensemble
    recorded = ensemble.chains * entries(steps, ensemble.recorder.every) * sum(counts)
    needed = 8 * (MATRICES * size + TRACE_COPIES * recorded / 2)
    machine.require_memory(needed, "influence", "give fewer steps, or a larger observe_every")
    # Gaussian draws record no examples, so the verdict must rest on the chains alone.
    chains = replace(setup.chains, pools_draws=False)
    runner = setup.runner(bar_label(progress, "influence"), save_to)
    return _influence_of(runner(chains, stopping), burn_in)


def _influence_of(chains: Chains, burn_in: int | None) -> Influence:
    evidence, ensemble = chains.evidence(burn_in), chains.walk.ensemble
    first = entries(evidence.burn_in, ensemble.recorder.every)
    if chains.traces["example_losses"].shape[1] - first < 2:
        raise UserError("under 2 draws follow the burn-in: give more steps, or observe more often")
    with without_global_mesh():
        at_centre = _measured(ensemble.recorder.measure, ensemble.target.centre)

    def rise(name: str) -> np.ndarray:
        """[chain, draw, example], from w*."""
        kept = np.delete(chains.traces[name][:, first:], list(evidence.lost), axis=0)
        return kept.astype(float) - np.asarray(at_centre[name])

    examples = rise("example_losses")
    queries = rise("query_losses") if "query_losses" in at_centre else examples
    count, nbeta = examples.shape[-1], chains.scale.nbeta
    covariance, stderr = _covariance(queries, examples)
    of_llc = susceptibility(examples.mean(axis=-1), examples / count, nbeta)
    beta = nbeta / count
    return Influence(-beta * covariance, beta * stderr, of_llc, chains.llc(burn_in), chains)


@jax.jit
def _measured(measure: Any, weights: Pytree) -> dict[str, jax.Array]:
    return measure(weights)


def _covariance(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """That of draws [chain, draw, i] and [chain, draw, j], and its error. Chains go one by one."""
    chains, draws = left.shape[:2]
    total, squares = np.zeros((2, left.shape[-1], right.shape[-1]))
    if not chains:
        return total + np.nan, squares + np.nan
    for own_left, own_right in zip(*(x - x.mean(axis=(0, 1)) for x in (left, right)), strict=True):
        own = own_left.T @ own_right / draws
        total += own
        squares += own**2
    mean = total / chains
    variance = np.maximum(squares / chains - mean**2, 0) / (chains - 1 or np.nan)
    return mean, np.sqrt(variance)
