"""The chains at one set of weights: run in blocks, saved on the way, and summarised."""

import hashlib
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

from citc_jax.agent.estimator import Estimator
from citc_jax.agent.metrics import exact_table
from citc_jax.agent.network import Params
from citc_jax.agent.protocol import published_loss
from citc_jax.errors import UserError
from citc_jax.runs.backend import engine_and_task, stream
from citc_jax.runs.files import digest, read_arrays, write_arrays
from citc_jax.runs.pacing import Pacer
from citc_jax.runs.settings import Settings
from citc_jax.slt.chains import advance_chains, init_chains
from citc_jax.slt.llc import summarise
from citc_jax.slt.sampler import PSGLD, Chain
from citc_jax.world.regret import average_over, generic_regret, regret_by_goal


class Sampling:
    """One estimation setting, ready to be used at any weights."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.values = settings, settings.estimation()
        played = {"alpha": self.values["llc_alpha"], "gamma": self.values["llc_gamma"]}
        self.engine, self.task = engine_and_task(settings.changed(played))
        self.estimator, self.layout = Estimator(
            engine=self.engine,
            num_envs=settings.llc_num_envs,
            random_goals=settings.llc_goals or None,
            path=settings.path,
        ).for_jobs(self.task, settings.chains)
        self.sampler = PSGLD(settings.step_size, settings.nbeta, settings.localization)

    def trace_name(self, params: Params) -> str:
        """A name that differs whenever the draws would. The burn-in does not change them."""
        decisive = self.values | {"burn_in": None, "weights": digest(jax.tree.leaves(params))}
        text = json.dumps([decisive, self.settings.grid_size], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def estimate(self, params: Params, file: Path | None, pacer: Pacer) -> dict[str, Any] | None:
        """The figures of a row of `llc.csv`, or None if the pacer was interrupted first.

        The traces are read from `file` if it exists, and else sampled and written there.
        """
        by_goal = self.centre_regrets(params)
        if file and file.exists():
            regrets = _read(file, "regret")[0]
            pacer.bar.update(self.settings.chain_steps)
        elif (sampled := self._sample(params, by_goal, file, pacer)) is None:
            return None
        else:
            regrets = sampled
        centre, nbeta = float(average_over(self.task.goals, by_goal)), self.settings.nbeta
        result = summarise(
            regrets,
            centre_loss=centre,
            nbeta=nbeta,
            burn_in=self.settings.dropped_steps,
            generic_loss=float(generic_regret(self.task)),
        )
        return {
            "llc": result.llc,
            "llc_stderr": result.stderr,
            "llc_regret": centre,
            "excess_regret": result.excess,
            "nbeta_effective": nbeta / self.settings.horizon,
            "llc_ceiling": result.ceiling,
            "ceiling_share": result.ceiling_share,
            "r_hat": result.r_hat,
            "verdict": result.verdict,
            "note": result.note,
            **self.values,
        }

    def centre_regrets(self, params: Params) -> jax.Array:
        """[goal]: the exact regret at w*."""
        params, task = self.engine.place((params, self.task))
        return regret_by_goal(task, exact_table(params, task, self.engine))

    def advance(
        self, chains: Chain, params: Params, by_goal: jax.Array, first: int, count: int
    ) -> tuple[Chain, np.ndarray]:
        """Takes `count` steps, and returns the chains and their regrets [chain, count]."""
        key = stream(self.settings.llc_seed, "chains")
        loss = published_loss(self.task, self.estimator, by_goal)
        inputs = self.layout.place((key, chains, params, loss))
        chains, regrets = advance_chains(*inputs, self.sampler, first, count, self.layout)
        return chains, np.asarray(regrets)[:, :count]

    def _sample(
        self, params: Params, by_goal: jax.Array, file: Path | None, pacer: Pacer
    ) -> np.ndarray | None:
        partial = file.with_suffix(".partial") if file else None
        if partial and partial.exists():
            regrets, *state = _read(partial, "regret", *Chain._fields)
            chains = Chain(*state)
            pacer.bar.update(regrets.shape[1])
        else:
            regrets = np.empty((self.settings.chains, 0), np.float32)
            chains = init_chains(params, self.settings.chains)

        while (done := regrets.shape[1]) < self.settings.chain_steps:
            stopping = pacer.interrupt is not None
            if partial and done and pacer.save_due:
                write_arrays(partial, {"regret": regrets, **chains._asdict()})
                pacer.mark_saved()
            if stopping:
                return None
            with pacer.block(self.settings.chain_steps - done) as count:
                chains, more = self.advance(chains, params, by_goal, done, count)
            regrets = np.hstack([regrets, more])

        if file and partial:
            write_arrays(file, {"regret": regrets})
            partial.unlink(missing_ok=True)
            pacer.mark_saved()
        return regrets


def _read(file: Path, *names: str) -> list[Any]:
    try:
        arrays = read_arrays(file)
        return [arrays[name] for name in names]
    except (UserError, KeyError) as error:
        raise UserError(f"{file} is damaged: delete it to sample those chains again") from error
