"""Chains on disk: saved as they go, resumed and extended."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from citc_jax.errors import UserError
from citc_jax.pacing import Pacer, Paused
from citc_jax.slt.chains import Chains
from citc_jax.slt.driver import Traces
from citc_jax.slt.stopping import Stopping
from citc_jax.store.files import read_arrays, write_arrays

_PAIRS = "gaussian_regret"


class ChainStore:
    """The files of the chains with one `identity`. With no directory, nothing is stored.

    `file` holds the traces that an estimate rests on. `state_file` holds all that the longest run
    of the chains has drawn, and where it stands; its name does not depend on the length.
    """

    def __init__(
        self, stopping: Stopping, identity: dict[str, Any], directory: Path | None, prefix: str
    ) -> None:
        self._stopping, identity = stopping, dict(identity)
        grid_size = identity.pop("grid_size")

        def path(length: Any, suffix: str) -> Path | None:
            named = [identity | {"chain_steps": length}, grid_size]
            name = hashlib.sha256(json.dumps(named, sort_keys=True).encode()).hexdigest()[:12]
            return directory and directory / f"{prefix}{name}{suffix}"

        self.file, self.state_file = path(stopping.steps or stopping, ".npz"), path(None, ".state")

    def finish(self, chains: Chains, pacer: Pacer) -> Chains:
        """Runs `chains`, unless their finished traces are stored."""
        if self.file and self.file.exists():
            pacer.bar.update(self._stopping.steps or 0)
            # With the draws at hand, running only finds again where they stopped.
            return _restored(chains, self.file, with_states=False).run(self._stopping)
        chains = self.run(chains, pacer)
        self.write_traces(chains)
        return chains

    def run(self, chains: Chains, pacer: Pacer, *, opening_only: bool = False) -> Chains:
        """Samples what the state file lacks. After a signal it saves, and raises `Paused`."""
        unsaved: list[Chains] = []

        def save() -> None:
            if self.state_file and unsaved:
                walk, gaussian = unsaved[0].walk, unsaved.pop().gaussian
                arrays = _named(walk.chain_states()) | walk.traces
                _write(self.state_file, arrays, gaussian.traces.get("loss"))
            pacer.mark_saved()

        def after_block(latest: Chains) -> None:
            unsaved[:], stopping = [latest], pacer.interrupt is not None
            if pacer.save_due:
                save()
            if stopping:
                raise Paused

        if pacer.interrupt is not None:
            raise Paused
        if self.state_file and self.state_file.exists():
            chains = _restored(chains, self.state_file, with_states=True)
            pacer.bar.update(min(chains.walk.steps, self._stopping.steps or 0))
        if opening_only:
            chains = chains.opened(pacer, after_block)
        else:
            chains = chains.run(self._stopping, pacer, after_block)
        save()
        return chains

    def write_traces(self, chains: Chains) -> None:
        if self.file:
            _write(self.file, chains.traces, chains.pairs)

    def drop_state(self) -> None:
        if self.state_file:
            self.state_file.unlink(missing_ok=True)


def _restored(chains: Chains, file: Path, with_states: bool) -> Chains:
    damaged = UserError(f"{file} is damaged: delete it to sample those chains again")
    try:
        arrays = read_arrays(file)
    except UserError as error:
        raise damaged from error
    if not arrays.keys() & {"regret", _PAIRS}:
        raise damaged
    if _PAIRS in arrays:
        pairs = {"loss": arrays.pop(_PAIRS)}
        chains = replace(chains, gaussian=chains.gaussian.restored(None, pairs))
    if "regret" not in arrays:
        return chains
    states = None
    if with_states:
        form = chains.walk.state_shapes()
        if not arrays.keys() >= _named(form).keys():
            raise damaged
        states = jax.tree.unflatten(jax.tree.structure(form), map(arrays.pop, _named(form)))
    traces: Traces = {"loss": arrays.pop("regret"), **arrays}
    return replace(chains, walk=chains.walk.restored(states, traces))


def _named(states: Any) -> dict[str, Any]:
    pairs = jax.tree.leaves_with_path(states)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in pairs}


def _write(file: Path, arrays: dict[str, Any], pairs: np.ndarray | None) -> None:
    renamed = {"regret" if name == "loss" else name: x for name, x in arrays.items()}
    write_arrays(file, renamed | ({_PAIRS: pairs} if pairs is not None and pairs.size else {}))
