"""From estimation settings and weights to chains, and from chains to rows of figures."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from citc_jax.agent.estimator import Estimator
from citc_jax.agent.metrics import exact_table
from citc_jax.agent.network import Params
from citc_jax.agent.targets import exact_rows, exact_target, published_target
from citc_jax.config.protocols import TOLERANCE
from citc_jax.config.settings import IMPLIED, Settings
from citc_jax.estimation.network_parts import WHOLE, part_mask
from citc_jax.pacing import quiet_pacer
from citc_jax.runtime.backend import runner_and_task, stream
from citc_jax.slt.chains import Chains
from citc_jax.slt.driver import MAX_BLOCK, Ensemble
from citc_jax.slt.evidence import LossReference
from citc_jax.slt.llc import LLC
from citc_jax.slt.stopping import Stopping
from citc_jax.slt.target import Target, free_weights, with_localization_scale
from citc_jax.store.files import digest
from citc_jax.timing import seconds_a_step
from citc_jax.world.regret import average_over, generic_regret, regret_by_goal

SMALLEST_LLC, SMALLEST_EXCESS = 0.5, 1e-3
"""Under both, uncorrected chains have changed nothing that matters: "lost in noise"."""
LEAST_CHAIN_COST, LEAST_CHAIN_ROWS = 18, 200_000
"""Beside Gaussian draws, a chain may spend this many exact regrets, or passes of the network."""
MOST_CHAIN_COST, MOST_CHAIN_ROWS = 20_000, 25_000_000
"""Likewise, the most that it may spend to meet the default tolerance."""
USUAL_PAIRS, USUAL_STEPS = 400, 2000
"""An estimate at the default tolerance takes about this many pairs, or plain steps a chain."""
PUBLISHED_DOUBT = "published chains are uncorrected, and their gradient is not the regret's"


class ChainSetup(NamedTuple):
    """Chains about to start at one set of weights."""

    chains: Chains
    identity: dict[str, Any]  # it differs whenever the draws would, whatever their number


class LLCEstimator:
    """One estimation setting, ready to be used at any weights.

    `slopes` records what susceptibilities need. Gaussian draws do not record it, so the chains
    must then meet the tolerance alone.
    """

    def __init__(self, settings: Settings, *, slopes: bool = False) -> None:
        self.settings, self.values, self.slopes = settings, settings.estimation(), slopes
        self.exact = settings.protocol == "exact"
        self.sampler = settings.make_sampler()
        self.runner, self.task = runner_and_task(settings.played())
        estimator = Estimator(
            runner=self.runner,
            num_envs=settings.llc_num_envs,
            random_goals=self.values["llc_goals"] or None,
            path=settings.path,
        )
        rows = exact_rows(self.task) if self.exact else estimator.chosen_rows(self.task)
        least_cost = max(LEAST_CHAIN_COST, LEAST_CHAIN_ROWS // rows)
        most_cost = max(MOST_CHAIN_COST, MOST_CHAIN_ROWS // rows)
        self.stopping = Stopping(
            settings.fixed_steps, settings.tolerance, settings.dropped, least_cost, most_cost
        )
        self.estimator, self.layout = estimator.for_chains(self.task, settings.chains, rows)

    def site(self, params: Params, part: str = WHOLE) -> ChainSetup:
        """Chains that move `part` of the weights."""
        placed, task = self.runner.place((params, self.task))
        by_goal = regret_by_goal(task, exact_table(placed, task, self.runner))
        if self.exact:
            target = exact_target(params, self.task, self.estimator, slopes=self.slopes)
        else:
            target = published_target(params, self.task, self.estimator, by_goal)
        if part != WHOLE:
            target = target._replace(free=free_weights(part_mask(params, part), params))
        target = with_localization_scale(target, self.settings.localization_scale)

        floor = min(SMALLEST_LLC, self.values["nbeta"] * SMALLEST_EXCESS)
        scale = LossReference(
            centre_loss=float(average_over(task.goals, by_goal)),
            nbeta=math.nan,
            generic_loss=float(generic_regret(self.task)),
            largest=int(target.size) / 2 * self._cooling,
            smallest=0 if self.sampler.is_corrected else floor,
            uncheckable="" if self.exact else PUBLISHED_DOUBT,
        )
        ensemble = Ensemble(
            self._key(target), self.sampler, target, self.settings.chains, self.layout
        )
        chains = Chains.at_centre(ensemble, scale, pools_draws=not self.slopes)
        return ChainSetup(chains, self._identity(params, part))

    def row(self, chains: Chains, result: LLC | None = None) -> dict[str, Any]:
        """The figures and settings of a row of `llc.csv`."""
        result, scale = result or chains.llc(), chains.scale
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
            "chain_steps": chains.steps,
            "burn_in": result.burn_in,
            "gaussian_draws": chains.pairs.size,
            "gaussian_share": result.gaussian_share,
        }
        return figures | self.values | {"nbeta": scale.nbeta}

    def seconds_a_step(self, params: Params) -> float:
        """The measured time of one step of all the chains, once compiled."""
        chains, pacer = self.site(params).chains, quiet_pacer(MAX_BLOCK)
        walk, origin = chains.gaussian, chains.walk.ensemble.target.origin
        if not self._is_led_by_draws:
            walk = chains.walk.started(np.tile(origin, (self.settings.chains, 1)))
        return seconds_a_step(lambda count: [*walk.advance_to(count, pacer)][-1].blocks)

    @property
    def usual_steps(self) -> int:
        """Of the kind that `seconds_a_step` times. With a tolerance, it is a rough guess."""
        steps, tolerance = self.stopping.steps, self.stopping.tolerance
        usual = USUAL_PAIRS / self.settings.chains if self._is_led_by_draws else USUAL_STEPS
        return steps or math.ceil(usual * (TOLERANCE / (tolerance or TOLERANCE)) ** 2)

    @property
    def _is_led_by_draws(self) -> bool:
        return self.stopping.steps is None and getattr(self.sampler, "gaussian_pairs", 0) > 0

    @property
    def _cooling(self) -> int:
        """The stated nβ, over that at which the chains really run."""
        return 1 if self.exact else self.settings.horizon

    def _key(self, target: Target) -> jax.Array:
        """Independent noise follows from the weights, in the localization's own units."""
        key = stream(self.settings.llc_seed, "chains")
        if self.values["llc_noise"] == "shared":
            return key
        weights = np.concatenate([np.ravel(x) for x in jax.tree.leaves(target.centre)])
        if target.units is not None:
            weights = weights / np.where(target.units > 0, target.units, np.float32(1))
        return jax.random.fold_in(key, np.uint32(int(digest([weights])[:8], 16)))

    def _identity(self, params: Params, part: str) -> dict[str, Any]:
        """Stored traces are found by this, so what they imply is left out of it."""
        further = {"part": part, "slopes": self.slopes}
        further |= {"network": self.settings.network, "activation": self.settings.activation}
        implied = IMPLIED | {"part": WHOLE, "slopes": False}
        named = {k: v for k, v in (self.values | further).items() if (k, v) not in implied.items()}
        del named["chain_length"], named["llc_tolerance"]
        return named | {"burn_in": None, "weights": digest(jax.tree.leaves(params))}
