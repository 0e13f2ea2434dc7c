"""One set of chains on disk.

`chains.json` gives the file, type and shape of each array, and the other files are plain numbers.
Traces are [draw, chain, ...] and only grow. States get new files at each save. The record is
replaced last, so whatever a crash leaves beyond it is ignored.
"""

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from citc_jax.errors import UserError, as_path, first_line
from citc_jax.slt.chains import Chains
from citc_jax.slt.draws import Draws
from citc_jax.slt.driver import Traces
from citc_jax.slt.evidence import LossReference
from citc_jax.slt.memory import RECORDED_BYTES, require_disk
from citc_jax.slt.recorder import entries
from citc_jax.slt.saving import files
from citc_jax.slt.saving.identity import Identity, difference
from citc_jax.slt.saving.resuming import named_states, restored
from citc_jax.slt.stopping import Length, Stopping

_OWN_FILE = re.compile(r"(trace|state)(_\d+)+\.bin")


@dataclass(frozen=True, repr=False)
class SavedChains(Draws):
    traces: Traces
    pairs: np.ndarray
    steps: int
    strides: dict[str, int]
    scale: LossReference
    stopping: Stopping
    pools_draws: bool
    unexplained: float  # NaN if the chains were stopped before they could find it

    def extend(self, steps: int) -> Chains:
        raise UserError("loaded chains have no loss: call sample again with the same save_to")


def load(path: str | Path) -> Draws:
    """The draws that `sample` has saved so far, even if it was stopped or is still running.

    They give their estimate, plot and traces without the loss or the data. The traces are mapped
    from disk, so they may be larger than memory. Nothing is unpickled: the folder has the files of
    plain numbers that its `chains.json` describes.

    Args:
        path: The folder that was given as `save_to`.
    """
    folder = as_path("path", path)
    record = files.read_record(folder, files.CHAINS)
    try:
        return _saved_chains(folder, record)
    except UserError:
        if files.read_record(folder, files.CHAINS) == record:
            raise
        return load(folder)  # A running process has just replaced the files.


def _saved_chains(folder: Path, record: dict[str, Any]) -> SavedChains:
    with _readable(folder):
        if "traces" not in record:
            raise UserError(f"{folder} holds no draws yet")
        traces = _traces(folder, record)
        steps, ending = traces["loss"].shape[1] if traces else 0, record["ending"]
        return SavedChains(
            traces=traces,
            pairs=np.array(_mapped(folder, record["pairs"])),
            steps=steps,
            strides=record["strides"],
            scale=LossReference(**_decoded(record["scale"])),
            stopping=Stopping(**_decoded(ending["stopping"])) if ending else Stopping(steps),
            pools_draws=record["pools_draws"],
            unexplained=float(ending["unexplained"] if ending else record["unexplained"]),
        )


@dataclass(frozen=True)
class ChainFolder:
    """It is also the `Shelf` of its chains' traces."""

    path: Path
    identity: Identity
    strides: dict[str, int]

    @contextlib.contextmanager
    def resumed(self, chains: Chains) -> Iterator[Chains]:
        """Holds the folder, and gives `chains` with all that it has of them."""
        with files.claimed(self.path, files.CHAINS) as record:
            chains = replace(chains, walk=replace(chains.walk, shelf=self))
            if record is None or "traces" not in record:
                files.write_record(self.path, files.CHAINS, {"identity": self.identity})
                self.add(chains.walk.traces, 0)  # Some, if their folder was deleted under them.
            else:
                chains = self._restored(chains, record)
            yield chains

    def add(self, block: Traces, first: int) -> Traces:
        whole = {}
        for number, (name, new) in enumerate(sorted(block.items())):
            had, file = entries(first, self.strides.get(name, 1)), self.path / f"trace_{number}.bin"
            by_draw = new.swapaxes(0, 1)
            files.write_bytes(file, by_draw, had * math.prod(by_draw.shape[1:]) * new.itemsize)
            shape = [had + len(by_draw), *by_draw.shape[1:]]
            whole[name] = files.mapped(file, new.dtype.str, shape).swapaxes(0, 1)
        return whole

    def require_room(self, numbers: float) -> None:
        remedy = "take fewer steps, or a larger observe_every"
        require_disk(self.path, RECORDED_BYTES * numbers, "saving the traces", remedy)

    def save(self, chains: Chains) -> None:
        """All that has been drawn, and where the chains stand."""
        length = Length(chains.walk.steps, chains.gaussian.steps)
        traces = {
            name: _entry(f"trace_{number}.bin", x.swapaxes(0, 1))
            for number, (name, x) in enumerate(sorted(chains.walk.traces.items()))
        }
        arrays = {"": replace(chains, length=length).pairs} | named_states(chains)
        states = {}
        for number, (name, array) in enumerate(arrays.items()):
            states[name] = _entry(f"state_{length.steps}_{length.pairs}_{number}.bin", array)
            files.write_bytes(self.path / states[name]["file"], array)
        kept = {entry["file"] for entry in (*traces.values(), *states.values())}
        for file in kept:
            files.sync(self.path / file)
        record: dict[str, Any] = {"identity": self.identity, "scale": _encoded(chains.scale)}
        record |= {"strides": self.strides, "pools_draws": chains.pools_draws, "ending": None}
        record |= {"unexplained": "0" if chains.scale.is_corrected else "nan"}
        record |= {"pairs": states.pop(""), "traces": traces, "states": states}
        files.write_record(self.path, files.CHAINS, record)
        for stale in self.path.iterdir():
            if _OWN_FILE.fullmatch(stale.name) and stale.name not in kept:
                stale.unlink()

    def finish(self, chains: Chains) -> None:
        """Notes what a verdict needs beside the draws, unless the folder holds longer chains."""
        if chains.length == (chains.walk.steps, chains.gaussian.steps):
            ending = {
                "stopping": _encoded(chains.stopping),
                "unexplained": repr(chains.unexplained),
            }
            record = files.read_record(self.path, files.CHAINS)
            files.write_record(self.path, files.CHAINS, record | {"ending": ending})

    def _restored(self, chains: Chains, record: dict[str, Any]) -> Chains:
        with _readable(self.path):
            if change := difference(record["identity"], self.identity):
                raise UserError(
                    f"the chains in {self.path} cannot go on with {change}: give another save_to"
                )
            states = {name: _mapped(self.path, x) for name, x in record["states"].items()}
            pairs = np.array(_mapped(self.path, record["pairs"]))
            return restored(chains, _traces(self.path, record), states, pairs)


def _traces(folder: Path, record: dict[str, Any]) -> Traces:
    return {name: _mapped(folder, x).swapaxes(0, 1) for name, x in record["traces"].items()}


def _entry(file: str, array: np.ndarray) -> dict[str, Any]:
    return {"file": file, "dtype": array.dtype.str, "shape": array.shape}


def _mapped(folder: Path, entry: dict[str, Any]) -> np.ndarray:
    if not _OWN_FILE.fullmatch(entry["file"]):
        raise ValueError(f"{entry['file']} is not one of its files")
    return files.mapped(folder / entry["file"], entry["dtype"], entry["shape"])


def _encoded(settings: Any) -> dict[str, Any]:
    """JSON has no infinity."""
    return {name: "inf" if x == math.inf else x for name, x in settings._asdict().items()}


def _decoded(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: math.inf if x == "inf" else x for name, x in settings.items()}


@contextlib.contextmanager
def _readable(folder: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = first_line(error)
        raise UserError(f"{folder} is damaged ({cause}): delete it to sample again") from error
