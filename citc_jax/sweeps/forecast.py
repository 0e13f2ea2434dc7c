"""A plan in words, and its time, measured by running the real programs for a moment."""

import datetime
import math
from collections.abc import Iterator

from citc_jax.agent.network import Params
from citc_jax.agent.updates import init_state
from citc_jax.config.settings import Settings
from citc_jax.estimation.estimator import LLCEstimator
from citc_jax.pacing import under_way
from citc_jax.runtime.backend import environment
from citc_jax.runtime.build import first_block, fresh_params
from citc_jax.store.manifest import Estimation
from citc_jax.sweeps.plan import Plan, Run
from citc_jax.sweeps.stages import training_groups
from citc_jax.timing import seconds_a_step
from citc_jax.training.group import Group

Timing = tuple[float, str]
"""The seconds that some of the work will take, and what was measured."""


def describe(plan: Plan) -> Iterator[str]:
    alphas, gammas, seeds = (len(set(values)) for values in zip(*plan.steps, strict=True))
    share = f", {len(plan.runs):,} in this share" if len(plan.runs) < len(plan.steps) else ""
    grid = f"{alphas} α, {gammas} γ, {counted(seeds, 'seed')}"
    yield f"{plan.path}: {counted(len(plan.steps), 'run')} ({grid}){share}"
    if plan.trains:
        left = [run.updates_left for run in plan.runs if run.to_train]
        yield f"train: {counted(sum(left), 'update')} left, in {counted(len(left), 'run')}"
    if plan.estimation:
        left = [run.estimates_left for run in plan.runs if run.estimates_left]
        guessing = plan.estimation.checkpoints == "phases" and any(r.to_train for r in plan.runs)
        work = ("up to " if guessing else "") + counted(sum(left), "checkpoint")
        yield f"estimate: {work} left, in {counted(len(left), 'run')}"
    if idle := sum(not (run.to_train or run.progress.trained) for run in plan.runs):
        yield f"skipped: {counted(idle, 'run')}, diverged, damaged or not yet trained"


def forecast(plan: Plan) -> Iterator[str]:
    """Lines about the time that is left, as they are measured. None, if no work is."""
    total = 0.0
    with under_way("timing the work"):
        for seconds, measured in _timings(plan):
            total += seconds
            yield f"  {_clock(seconds)} {measured}"
    if total:
        yield f"time: about {_clock(total)} on {environment()['device']}, timed at fresh weights"


def turn_seconds(group: Group, settings: Settings, params: Params) -> float:
    """The time in which each run of a full group makes one update."""
    block = first_block(settings, init_state(params, group.learner))
    return seconds_a_step(lambda n: group.advance([block._replace(updates=n)] * group.width))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _timings(plan: Plan) -> Iterator[Timing]:
    for group, runs in training_groups(plan.runs):
        settings, left = runs[0].settings, [run.updates_left for run in runs]
        turn = turn_seconds(group, settings, fresh_params(settings))
        work = f"to train {counted(len(runs), 'run')}, {group.width} at a time"
        yield turn * max(*left, sum(left) / group.width), f"{work}, at {turn:.3g} s an update"
    if plan.estimation:
        yield from _estimation_timings(plan.runs, plan.estimation)


def _estimation_timings(runs: list[Run], estimation: Estimation) -> Iterator[Timing]:
    by_program: dict[bool, list[tuple[Settings, int]]] = {}
    for run in runs:
        if run.estimates_left:
            settings = run.settings.changed(estimation.changes)
            cornered = settings.played.alpha == 0
            by_program.setdefault(cornered, []).append((settings, run.estimates_left))
    for work in by_program.values():
        settings = work[0][0]
        estimator = LLCEstimator(settings)
        step = estimator.seconds_a_step(fresh_params(settings))
        steps = sum(
            (own.estimation.fixed_steps or estimator.usual_steps) * count for own, count in work
        )
        rate = f"{step:.3g} s a step of {counted(settings.estimation.chains, 'chain')}"
        yield step * steps, f"to estimate in {counted(len(work), 'run')}, at {rate}"


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=math.ceil(seconds)))
