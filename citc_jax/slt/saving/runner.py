"""Runs a user's chains: with a progress bar, into a folder, and so that Ctrl-C loses no draw."""

import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from citc_jax.pacing import Pacer, paced
from citc_jax.parallel import without_global_mesh
from citc_jax.slt.chains import Chains, Listener
from citc_jax.slt.driver import MAX_BLOCK
from citc_jax.slt.saving.folder import ChainFolder
from citc_jax.slt.saving.resuming import run_saving
from citc_jax.slt.stopping import Length, Stopping


class Interrupted(KeyboardInterrupt):
    """What Ctrl-C raises while chains run. Its `chains` hold the draws so far, and can be extended.

    In a notebook or at a prompt, they are `sys.last_value.chains`.
    """

    def __init__(self, chains: Chains) -> None:
        super().__init__(f"stopped after {chains.steps:,} steps, which this error's .chains holds")
        self.chains = chains


@dataclass(frozen=True)
class Runner:
    label: str  # of the progress bar; with none, there is no bar
    folder: ChainFolder | None = None

    @without_global_mesh()
    def __call__(self, chains: Chains, stopping: Stopping) -> Chains:
        chains = replace(chains, runner=self)
        if self.folder is None:
            return self._run(chains, stopping, save=lambda _: None)
        with self.folder.resumed(chains) as chains:
            chains = self._run(chains, stopping, self.folder.save)
            self.folder.finish(chains)
        return chains

    def _run(self, chains: Chains, stopping: Stopping, save: Listener) -> Chains:
        latest = chains

        def work(after_block: Listener) -> Chains:
            def listen(grown: Chains) -> None:
                nonlocal latest
                latest = grown
                # The bar counts Gaussian pairs too.
                pacer.bar.total = stopping.steps and stopping.steps + grown.gaussian.steps
                after_block(grown)

            return chains.run(stopping, pacer, listen)

        try:
            with self._paced(chains, stopping) as pacer:
                finished = run_saving(work, pacer, save)
        except KeyboardInterrupt:
            length = Length(latest.walk.steps, latest.gaussian.steps)
            stopped = replace(latest, length=length, stopping=Stopping(length.steps))
            raise Interrupted(stopped) from None
        return finished

    def _paced(self, chains: Chains, stopping: Stopping) -> AbstractContextManager[Pacer]:
        steps, pairs = min(chains.walk.steps, stopping.steps or sys.maxsize), chains.gaussian.steps
        total = stopping.steps and stopping.steps + pairs
        return paced(self.label, "step", done=steps + pairs, total=total, max_block=MAX_BLOCK)


def bar_label(progress: bool | str | None, label: str) -> str:
    """Empty for no bar. By default there is one only in a terminal or a notebook."""
    if progress is None:
        progress = sys.stderr.isatty() or "ipykernel" in sys.modules
    return progress if isinstance(progress, str) else label * bool(progress)
