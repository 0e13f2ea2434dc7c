"""Chains with their Gaussian draws: run until they may stop, and then read."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.errors import UserError, require_count
from citc_jax.pacing import Pacer, quiet_pacer
from citc_jax.parallel import without_global_mesh
from citc_jax.slt.bias import unexplained_rise
from citc_jax.slt.driver import MAX_BLOCK, UNUSED_NUMBER, Ensemble, Traces, Walk
from citc_jax.slt.evidence import NO_PAIRS, Evidence, LossReference
from citc_jax.slt.llc import LLC, summarise
from citc_jax.slt.memory import require_room
from citc_jax.slt.reweighting import Reweighted, resample, reweight
from citc_jax.slt.samplers.corrected import CorrectedLangevin
from citc_jax.slt.samplers.gaussian import GaussianPairs
from citc_jax.slt.stopping import Length, Stopping
from citc_jax.slt.target import Target
from citc_jax.slt.verdict import Doubt

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_UNEXPLAINED = 0.02
"""Of the LLC. It is well under the error allowed, since only a few positions are tried."""
Listener = Callable[["Chains"], None]
"""It is shown the chains after each block."""


@dataclass(frozen=True, repr=False)
class Chains:
    """Chains and their draws so far. A burn-in is in steps, and by default the first half."""

    walk: Walk
    gaussian: Walk  # its steps are pairs of draws
    scale: LossReference
    length: Length = field(default_factory=Length)  # what counts: restored walks may be longer
    stopping: Stopping = field(default_factory=Stopping)  # by which they last ran
    pools_draws: bool = True  # if not, Gaussian draws only start the chains
    audits_gradient: bool = False  # for a loss whose gradient may not be its own
    draw_size: int = 1  # the numbers that a step of one chain records

    @classmethod
    def at_centre(cls, ensemble: Ensemble, scale: LossReference, **options: Any) -> "Chains":
        """Before any draw. The sampler supplies its part of `scale`."""
        sampler = ensemble.sampler
        key = jax.random.fold_in(ensemble.key, UNUSED_NUMBER)
        pairs = ensemble._replace(key=key, sampler=GaussianPairs(sampler.localization))
        scale = scale._replace(
            nbeta=float(sampler.nbeta),
            tuning_steps=int(getattr(sampler, "tuning_steps", 0)),
            is_corrected=sampler.is_corrected,
        )
        return cls(Walk(ensemble), Walk(pairs), scale, **options)

    @cached_property
    def traces(self) -> Traces:
        """[chain, draw, ...]: `loss`, `distance` from w*, and each observable."""
        return {name: x[:, : self.steps] for name, x in self.walk.traces.items()}

    @property
    def pairs(self) -> np.ndarray:
        """[chain, pair, side]: the losses of the Gaussian draws."""
        none = np.empty((self.walk.ensemble.chains, 0, 2))
        return self.gaussian.traces.get("loss", none)[:, : self.length.pairs]

    @property
    def steps(self) -> int:
        return self.length.steps

    def __repr__(self) -> str:
        count = self.walk.ensemble.chains
        return f"<{count} chains of {self.steps:,} steps: {', '.join(self.traces)}>"

    def extend(self, steps: int) -> "Chains":
        """These chains `steps` steps on, exactly as if they had never paused."""
        require_count("steps", steps)
        return self.run(Stopping(self.steps + steps))

    def llc(self, burn_in: int | None = None) -> LLC:
        """nβ (E[L] − L(w*)), with its diagnostics and a verdict."""
        return self._judged(self.evidence(burn_in))

    def wbic(self, n: int, burn_in: int | None = None) -> float:
        """n E[L]: Watanabe's estimate of the local free energy, for a mean loss of `n` examples."""
        if not math.isclose(self.scale.nbeta, wbic_nbeta(n), rel_tol=0.01):
            raise UserError(
                f"WBIC needs chains at nbeta = n / log n = {wbic_nbeta(n):.6g}, "
                f"not {self.scale.nbeta:.6g}"
            )
        evidence = self.evidence(burn_in)
        return n * (evidence.scale.centre_loss + summarise(evidence).excess)

    def plot(self, burn_in: int | None = None) -> "Figure":
        """The trace plot."""
        from matplotlib.figure import Figure

        from citc_jax.slt.plot import draw_traces

        evidence, figure = self.evidence(burn_in), Figure(figsize=(7, 3.5), layout="constrained")
        result = self._judged(evidence)._asdict()
        draw_traces(figure.add_subplot(), evidence.all_energies, evidence.burn_in, result)
        return figure

    def evidence(self, burn_in: int | None = None) -> Evidence:
        if burn_in is None:
            return self._usual_evidence
        traces, scale = self.traces, self.scale
        require_count("burn_in, in steps,", burn_in, least=0)
        if "centre_loss" in traces:
            scale = scale._replace(centre_loss=float(traces["centre_loss"].mean(dtype=float)))
            excess = traces["loss"].astype(float) - traces["centre_loss"].astype(float)
            traces = traces | {"loss": excess + scale.centre_loss}
        return Evidence(traces, scale, burn_in, self._pooled_pairs)

    def reweighted(self, nbeta: float) -> Reweighted:
        """What the Gaussian draws alone give, at any nβ."""
        return reweight(self._pooled_pairs.astype(float) - self.scale.centre_loss, nbeta)

    @without_global_mesh()
    def run(
        self, stopping: Stopping, pacer: Pacer | None = None, listener: Listener | None = None
    ) -> "Chains":
        """These chains, as far on as `stopping` asks."""
        pacer = pacer or quiet_pacer(MAX_BLOCK)
        chains = replace(self.opened(pacer, listener), stopping=stopping)
        # Fixed lengths go by the first draws alone, so that they do not depend on earlier pauses.
        first = replace(chains, length=Length(0, chains._opening)) if stopping.steps else chains
        length: Length | None = stopping.first_length(
            first.length,
            first.reweighted(self.scale.nbeta),
            tunes_itself=isinstance(self.walk.ensemble.sampler, CorrectedLangevin),
        )
        while length:
            chains = chains._grown(length, pacer, listener)
            length = stopping.next_length(length, chains.evidence())
        return chains

    @without_global_mesh()
    def opened(self, pacer: Pacer, listener: Listener | None = None) -> "Chains":
        """With the Gaussian draws that come before any step."""
        pairs = max(self.length.pairs, self._opening)
        return self._grown(self.length._replace(pairs=pairs), pacer, listener)

    @without_global_mesh()
    def cooled(self, nbeta: float) -> "Chains":
        """New chains at another nβ. They start where these stand, and keep the Gaussian draws."""
        old = self.walk.ensemble
        key = jax.random.fold_in(old.key, UNUSED_NUMBER - 1)
        walk = Walk(old._replace(key=key, sampler=old.sampler._replace(nbeta=nbeta)))
        if self.walk.states is not None:
            walk = walk.started(self.walk.chain_states().position)
        scale, length = self.scale._replace(nbeta=nbeta), self.length._replace(steps=0)
        return replace(self, walk=walk, scale=scale, length=length)

    @cached_property
    def _usual_evidence(self) -> Evidence:
        return self.evidence(self.stopping.dropped(self.steps))

    @property
    def _pooled_pairs(self) -> np.ndarray:
        return self.pairs if self.pools_draws else NO_PAIRS

    def _judged(self, evidence: Evidence) -> LLC:
        result = summarise(evidence, *self.stopping.doubts(evidence))
        if result.verdict == "ok" and self._unexplained > MAX_UNEXPLAINED * result.llc:
            note = (
                f"the gradient misses {self._unexplained:.3g} of the loss's rise: it is not the "
                "loss's own (is stop_gradient used?), or chains have jumped a ridge"
            )
            return summarise(evidence, Doubt("unchecked", note))
        return result

    @property
    def _opening(self) -> int:
        """With no localization, there is no Gaussian."""
        sampler = self.walk.ensemble.sampler
        return int(getattr(sampler, "gaussian_pairs", 0)) if sampler.localization > 0 else 0

    def _grown(self, length: Length, pacer: Pacer, listener: Listener | None) -> "Chains":
        require_room(self.walk.ensemble, length.steps, self.draw_size)
        chains = self
        for chains in self._blocks(length, pacer):
            if listener:
                listener(chains)
        return replace(chains, length=length)

    def _blocks(self, length: Length, pacer: Pacer) -> Iterator["Chains"]:
        chains = self
        for gaussian in self.gaussian.advance_to(length.pairs, pacer):
            yield (chains := replace(chains, gaussian=gaussian))
        unstarted = self.walk.states is None and self.walk.steps < length.steps
        start = self.walk.started(chains._starts()) if unstarted else self.walk
        for walk in start.advance_to(length.steps, pacer):
            yield replace(chains, walk=walk)

    def _starts(self) -> Any:
        """[chain, weight]: for each chain one of its opening draws, by their weights, or w*."""
        ensemble, pairs = self.gaussian.ensemble, self._opening
        if not pairs:
            return np.tile(ensemble.target.origin, (ensemble.chains, 1))
        excess = np.float64(self.gaussian.traces["loss"][:, :pairs]) - self.scale.centre_loss
        keys = jax.vmap(jax.random.fold_in, (0, None))(ensemble.keys(), UNUSED_NUMBER)
        gumbel = np.asarray(jax.vmap(lambda key: jax.random.gumbel(key, (2 * pairs + 1,)))(keys))
        chosen = resample(excess.reshape(ensemble.chains, -1), self.scale.nbeta, gumbel)
        return _drawn(ensemble.keys(), ensemble.sampler, ensemble.target, chosen, 2 * pairs)

    @cached_property
    @without_global_mesh()
    def _unexplained(self) -> float:
        """In the LLC's units. A corrected chain is exact whatever its gradient."""
        if self.scale.is_corrected or not self.audits_gradient:
            return 0.0
        positions = self.walk.chain_states().position
        return self.scale.nbeta * unexplained_rise(self.walk.ensemble.target, positions)


def wbic_nbeta(n: int) -> float:
    """n / log n: the inverse temperature at which WBIC is defined."""
    require_count("n", n, least=2)
    return n / math.log(n)


@jax.jit
def _drawn(
    keys: jax.Array, sampler: GaussianPairs, target: Target, chosen: jax.Array, count: int
) -> jax.Array:
    """The positions of draws [chain], made again from their numbers. Number `count` is w*."""

    def position(key: jax.Array, number: jax.Array) -> jax.Array:
        pair = sampler.pair(jax.random.fold_in(key, number // 2), target)
        return jnp.where(number < count, pair[number % 2], target.origin)

    return jax.vmap(position)(keys, chosen)
