"""From estimation settings and weights to chains, and from their traces to rows of figures."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from citc_jax.agent.estimator import Estimator
from citc_jax.agent.metrics import exact_table
from citc_jax.agent.network import Params
from citc_jax.agent.protocol import exact_loss, published_loss
from citc_jax.runs.backend import engine_and_task, stream
from citc_jax.runs.files import digest
from citc_jax.runs.parts import WHOLE, part_mask
from citc_jax.runs.settings import AXES, IMPLIED, Settings
from citc_jax.slt.chains import Ensemble, Traces, advance_chains, init_chains, make_ensemble
from citc_jax.slt.langevin import PSGLD, SGLD
from citc_jax.slt.llc import Scale, summarise
from citc_jax.slt.metropolis import Metropolis
from citc_jax.slt.target import Target, free_weights
from citc_jax.timing import seconds_a_step
from citc_jax.world.regret import average_over, generic_regret, regret_by_goal

SAMPLERS: dict[str, Any] = {"sgld": SGLD, "psgld": PSGLD, "metropolis": Metropolis}
SMALLEST_LLC, SMALLEST_EXCESS = 0.5, 1e-3
"""Under both, chains have changed nothing that matters: appendix B's "lost in noise"."""


class Site(NamedTuple):
    """Chains about to start at one set of weights."""

    ensemble: Ensemble
    scales: list[Scale]  # one for each variant
    identity: dict[str, Any]  # it differs whenever the draws would


class Sampling:
    """One estimation setting, ready to be used at any weights.

    Each of `variants` changes nβ, the localization or the step size, and has chains of its own.
    `slopes` records what susceptibilities need.
    """

    def __init__(
        self,
        settings: Settings,
        variants: Sequence[Mapping[str, float]] = ({},),
        *,
        slopes: bool = False,
    ) -> None:
        self.settings, self.values = settings, settings.estimation()
        self.variants, self.slopes = variants, slopes
        self.exact = settings.protocol == "exact"
        self.engine, self.task = engine_and_task(settings.played())
        self.estimator, self.layout = Estimator(
            engine=self.engine,
            num_envs=settings.llc_num_envs,
            random_goals=None if self.exact else self.values["llc_goals"] or None,
            path="table" if self.exact else settings.path,
        ).for_chains(self.task, settings.chains * len(variants))

    def site(self, params: Params, part: str = WHOLE) -> Site:
        """Chains that move `part` of the weights."""
        placed, task = self.engine.place((params, self.task))
        by_goal = regret_by_goal(task, exact_table(placed, task, self.engine))
        if self.exact:
            loss = exact_loss(self.task, self.estimator, slopes=self.slopes)
        else:
            loss = published_loss(self.task, self.estimator, by_goal)
        free = None if part == WHOLE else free_weights(part_mask(params, part), params)
        size = sum(map(np.size, jax.tree.leaves(params))) if free is None else int(free.sum())

        kind = SAMPLERS[self.values["sampler"]]
        own = {name: self.values[name] for name in AXES}
        samplers = [kind(**own | dict(variant)) for variant in self.variants]
        identity, target = self._identity(params, part), Target(loss, params, free)
        key = stream(self.settings.llc_seed, "chains")
        if self.settings.llc_noise == "independent":
            key = jax.random.fold_in(key, np.uint32(int(identity["weights"][:8], 16)))
        scale = Scale(
            centre_loss=float(average_over(task.goals, by_goal)),
            nbeta=self.settings.nbeta,
            generic_loss=float(generic_regret(self.task)),
            largest=size / 2 * self._cooling,
            tuning_steps=getattr(samplers[0], "tuning_steps", 0),
        )
        scales = [
            scale._replace(nbeta=s.nbeta, smallest=min(SMALLEST_LLC, s.nbeta * SMALLEST_EXCESS))
            for s in samplers
        ]
        ensemble = make_ensemble(key, samplers, self.settings.chains, target, self.layout)
        return Site(ensemble, scales, identity)

    def rows(self, site: Site, traces: Traces) -> list[dict[str, Any]]:
        """For each variant, the figures and settings of a row of `llc.csv`."""
        rows, chains = [], self.settings.chains
        for index, (scale, variant) in enumerate(zip(site.scales, self.variants, strict=True)):
            own = {name: x[index * chains : (index + 1) * chains] for name, x in traces.items()}
            result = summarise(own, scale, self.settings.dropped_steps)
            figures = {
                "llc": result.llc,
                "llc_stderr": result.stderr,
                "llc_regret": scale.centre_loss,
                "excess_regret": result.excess,
                "nbeta_effective": scale.nbeta / self._cooling,
                "llc_ceiling": result.ceiling,
                "ceiling_share": result.ceiling_share,
                "r_hat": result.r_hat,
                "ess": result.ess,
                "drift": result.drift,
                "distance": result.distance,
                "acceptance": result.acceptance,
                "diverged_chains": len(result.diverged),
                "verdict": result.verdict,
                "note": result.note,
            }
            rows.append({**figures, **self.values, **variant})
        return rows

    def seconds_a_step(self, params: Params) -> float:
        """The measured time of one step of all the chains, once compiled."""
        ensemble, layout = self.site(params).ensemble, self.layout
        states = init_chains(ensemble, layout)
        return seconds_a_step(lambda count: advance_chains(ensemble, states, 0, count, layout))

    @property
    def _cooling(self) -> int:
        """The stated nβ, over that at which the chains really run."""
        return 1 if self.exact else self.settings.horizon

    def _identity(self, params: Params, part: str) -> dict[str, Any]:
        """Stored traces are found by this, so what they imply is left out of it."""
        further = {"part": part, "slopes": self.slopes, "variants": list(self.variants)}
        further |= {"network": self.settings.network, "activation": self.settings.activation}
        implied = IMPLIED | {"part": WHOLE, "slopes": False, "variants": [{}]}
        named = {k: v for k, v in (self.values | further).items() if (k, v) not in implied.items()}
        return named | {"burn_in": None, "weights": digest(jax.tree.leaves(params))}
