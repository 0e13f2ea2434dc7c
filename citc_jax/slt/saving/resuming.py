"""Saving chains as they run and restoring them, whatever the form of their files."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import jax
import numpy as np

from citc_jax.pacing import Pacer, Paused
from citc_jax.slt.adapters.arrays import by_path
from citc_jax.slt.chains import Chains, Listener
from citc_jax.slt.driver import Traces


def run_saving(work: Callable[[Listener], Chains], pacer: Pacer, save: Listener) -> Chains:
    """The chains that `work` runs, saved when that is due and at the end.

    After a signal it saves them, and raises `Paused`.
    """
    unsaved: list[Chains] = []

    def flush() -> None:
        if unsaved:
            save(unsaved.pop())
        pacer.mark_saved()

    def after_block(latest: Chains) -> None:
        unsaved[:], stopping = [latest], pacer.interrupt is not None
        if pacer.save_due:
            flush()
        if stopping:
            raise Paused

    if pacer.interrupt is not None:
        raise Paused
    chains = work(after_block)
    flush()
    return chains


def named_states(chains: Chains) -> dict[str, np.ndarray]:
    """The samplers' states [chain, ...], by the names of their fields."""
    return by_path(chains.walk.chain_states())


def state_names(chains: Chains) -> list[str]:
    return list(by_path(chains.walk.state_shapes()))


def restored(
    chains: Chains,
    traces: Traces,
    states: Mapping[str, np.ndarray] | None,
    pairs: np.ndarray | None,
) -> Chains:
    """With what was saved of them. Without `states` they can be read, but cannot go further."""
    if pairs is not None and pairs.size:
        chains = replace(chains, gaussian=chains.gaussian.restored(None, {"loss": pairs}))
    if not traces:
        return chains
    tree = None
    if states is not None:
        form = chains.walk.state_shapes()
        tree = jax.tree.unflatten(jax.tree.structure(form), [states[x] for x in by_path(form)])
    return replace(chains, walk=chains.walk.restored(tree, traces))
