"""Chains on disk: run in blocks, saved on the way, resumed and extended."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from citc_jax.errors import UserError
from citc_jax.runs.files import read_arrays, write_arrays
from citc_jax.runs.pacing import Pacer, paced
from citc_jax.runs.sampling import Sampling, Site
from citc_jax.slt.chains import MAX_BLOCK, Traces, advance_chains, init_chains, join


class StoredChains:
    """The chains of a site. With no directory, nothing is stored.

    `file` holds their finished traces. `state_file` holds all that the longest run of them has
    drawn, and where it stands; its name does not depend on the number of steps.
    """

    def __init__(
        self, sampling: Sampling, site: Site, directory: Path | None, prefix: str = ""
    ) -> None:
        self._site, self._layout = site, sampling.layout
        self._steps = sampling.settings.chain_steps

        def path(identity: dict[str, Any], suffix: str) -> Path | None:
            text = json.dumps([identity, sampling.settings.grid_size], sort_keys=True)
            name = hashlib.sha256(text.encode()).hexdigest()[:12]
            return directory and directory / f"{prefix}{name}{suffix}"

        self.file = path(site.identity, ".npz")
        self.state_file = path(site.identity | {"chain_steps": None}, ".state")

    def traces(self, pacer: Pacer) -> Traces | None:
        """Samples what is missing. None if the pacer was interrupted first."""
        if self.file and self.file.exists():
            pacer.bar.update(self._steps)
            return _read(self.file)
        states, traces = self._resume()
        blocks, done = ([traces], traces["loss"].shape[1]) if traces else ([], 0)
        pacer.bar.update(min(done, self._steps))
        while done < self._steps:
            with pacer.block(self._steps - done) as count:
                ensemble = self._site.ensemble
                states, block = advance_chains(ensemble, states, done, count, self._layout)
            blocks.append(block)
            done += count
            stopping = pacer.interrupt is not None
            if self.state_file and (pacer.save_due or done == self._steps):
                _write(self.state_file, join(blocks) | _named(states))
                pacer.mark_saved()
            if stopping and done < self._steps:
                return None
        traces = {name: x[:, : self._steps] for name, x in join(blocks).items()}
        if self.file:
            _write(self.file, traces)
        return traces

    def _resume(self) -> tuple[Any, Traces]:
        states = init_chains(self._site.ensemble, self._layout)
        if not (self.file and self.state_file):
            return states, {}
        if (partial := self.file.with_suffix(".partial")).exists():  # Format 1's other name.
            partial.replace(self.state_file)
        if not self.state_file.exists():
            return states, {}
        names = list(_named(states))
        arrays = _read(self.state_file, *names)
        leaves = [arrays.pop(name) for name in names]
        return jax.tree.unflatten(jax.tree.structure(states), leaves), arrays


class Sampled(NamedTuple):
    site: Site
    chains: StoredChains
    traces: Traces


def sample_sites(
    sampling: Sampling, sites: Iterable[tuple[str, Site]], directory: Path | None, pacer: Pacer
) -> Iterator[Sampled]:
    """The chains of each site, given with its files' prefix, until the pacer is interrupted."""
    for prefix, site in sites:
        chains = StoredChains(sampling, site, directory, prefix)
        if pacer.interrupt or (traces := chains.traces(pacer)) is None:
            return
        yield Sampled(site, chains, traces)


def paced_chains(sampling: Sampling, sites: int) -> contextlib.AbstractContextManager[Pacer]:
    total = sites * sampling.settings.chain_steps
    return paced("estimate", "step", done=0, total=total, max_block=MAX_BLOCK)


def _named(states: Any) -> dict[str, Any]:
    pairs = jax.tree.leaves_with_path(states)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in pairs}


def _write(file: Path, arrays: dict[str, Any]) -> None:
    write_arrays(file, {"regret" if name == "loss" else name: x for name, x in arrays.items()})


def _read(file: Path, *required: str) -> Traces:
    damaged = UserError(f"{file} is damaged: delete it to sample those chains again")
    try:
        arrays = read_arrays(file)
    except UserError as error:
        raise damaged from error
    if not arrays.keys() >= {"regret", *required}:
        raise damaged
    loss = arrays.pop("regret")
    return {"loss": loss, "distance": np.full_like(loss, np.nan)} | arrays
