"""A plan in words, and its time, measured by running the real programs for a moment."""

import datetime
import math
import time
from collections.abc import Iterator

from citc_jax.agent.network import Params, init_params
from citc_jax.agent.reinforce import MAX_BLOCK, Block, init_learner
from citc_jax.runs.backend import engine_and_task, provenance, stream
from citc_jax.runs.group import Group
from citc_jax.runs.pacing import BLOCK_SECONDS
from citc_jax.runs.settings import Settings
from citc_jax.runs.sweep.plan import Plan
from citc_jax.runs.sweep.stages import training_groups
from citc_jax.world.grid import World


def describe(plan: Plan) -> Iterator[str]:
    alphas, gammas, seeds = (len(set(values)) for values in zip(*plan.steps, strict=True))
    share = f", {len(plan.runs):,} in this share" if len(plan.runs) < len(plan.steps) else ""
    yield f"{plan.path}: {len(plan.steps):,} runs ({alphas} α, {gammas} γ, {seeds} seeds){share}"
    if plan.trains:
        left = [run.updates_left for run in plan.runs if run.to_train]
        yield f"train: {sum(left):,} updates left, in {len(left):,} runs"
    if plan.estimation:
        left = [run.estimates_left for run in plan.runs if run.estimates_left]
        bound = "up to " if any(run.to_train for run in plan.runs) else ""
        yield f"estimate: {bound}{sum(left):,} checkpoints left, in {len(left):,} runs"


def forecast(plan: Plan) -> Iterator[str]:
    total = 0.0
    for group, runs in training_groups(plan.runs):
        seconds = turn_seconds(group, runs[0].settings, _fresh(runs[0].settings))
        left = [run.updates_left for run in runs]
        total += seconds * max(max(left), sum(left) / group.width)
        yield f"measured: {seconds:.3g} s for an update of {group.width} at a time"
    if total:
        clock = datetime.timedelta(seconds=math.ceil(total))
        yield f"time: about {clock} on {provenance()['device']}"


def turn_seconds(group: Group, settings: Settings, params: Params) -> float:
    """The time of one update of a full group, within a block long enough to hide the dispatch."""
    key, task = stream(settings.seed, "updates"), engine_and_task(settings)[1]
    block = Block(key, init_learner(params), task, settings.learning_rate, 0)

    def seconds(updates: int) -> float:
        start = time.perf_counter()
        group.advance([block._replace(updates=updates)] * group.width)
        return (time.perf_counter() - start) / updates

    seconds(1)  # Compiles.
    return seconds(min(math.ceil(BLOCK_SECONDS / seconds(1)), MAX_BLOCK))


def _fresh(settings: Settings) -> Params:
    return init_params(stream(settings.seed, "weights"), World(settings.grid_size), settings.init)
