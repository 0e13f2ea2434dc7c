"""The loss that the learners descend, from sums over the steps that share a state.

Over the steps of some episodes, with r = π ÷ π_played of the action taken, it is

    Σ [ −min(r A, clip(r) A) + value_weight · ½ (V − target)² − entropy · H(π) ] ÷ episodes.

At the weights that played, r is 1, and the first term has the gradient of −A log π.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from citc_jax.agent.engine import NetworkRunner
from citc_jax.agent.estimator import Batch
from citc_jax.agent.fast.row_maps import pull_rows
from citc_jax.agent.network import Outputs, Params
from citc_jax.agent.objectives import clipped_gain, generalized_advantages, policy_entropy
from citc_jax.agent.policy import Rows, all_columns
from citc_jax.agent.rollout import rewards_to_go
from citc_jax.scatter import add_at
from citc_jax.world.indexed import IndexedWorld, lookup


class Steps(NamedTuple):
    """Arrays [time, env]."""

    entry: jax.Array  # int32: its place among the rows' outputs, flattened to [row × previous]
    action: jax.Array
    live: jax.Array  # bool: false after an episode's end
    advantage: jax.Array
    target: jax.Array  # the return that the value is trained towards


class Tally(NamedTuple):
    """All that the loss needs of any number of steps: sums [row, previous action, ...]."""

    visits: jax.Array
    targets: jax.Array
    gains: jax.Array  # [..., action]: of the positive advantages
    losses: jax.Array  # [..., action]: of the negative ones


def appraise(batch: Batch, gamma: jax.Array, gae_lambda: float = 1.0) -> tuple[Rows, Steps]:
    """Without values, the advantages are the rewards-to-go."""
    episodes, rows = batch.episodes, batch.actor.rows(batch.episodes)
    entry, done = (
        rows.of_step * rows.outputs.logits.shape[1] + episodes.previous,
        episodes.state.done,
    )
    if rows.outputs.value is None:
        advantage = target = rewards_to_go(episodes.reward, gamma)
    else:
        value = lookup(rows.outputs.value.ravel(), entry)
        advantage = generalized_advantages(episodes.reward, value, done, gamma, gae_lambda)
        target = advantage + value
    return rows, Steps(entry, episodes.action, ~done, advantage, target)


def tally(rows: Rows, steps: Steps) -> Tally:
    *shape, actions = rows.outputs.logits.shape
    size = math.prod(shape)
    entry = jnp.where(steps.live, steps.entry, size)  # Dropped.
    signed = steps.action + actions * (steps.advantage < 0)
    advantages = add_at((size, 2 * actions), [entry, signed], steps.advantage)
    return Tally(
        add_at((size,), [entry], jnp.ones_like(steps.target)).reshape(shape),
        add_at((size,), [entry], steps.target).reshape(shape),
        *jnp.split(advantages.reshape(*shape, -1), 2, axis=-1),
    )


@dataclass(frozen=True, kw_only=True)
class Surrogate:
    entropy: float = 0.0
    value_weight: float = 0.0
    clip: float = math.inf

    def gradient(
        self,
        params: Params,
        rows: Rows,
        steps: Steps,
        episodes: float,
        world: IndexedWorld,
        runner: NetworkRunner,
    ) -> Params:
        """It costs one pass of the network over the rows that `steps` visit."""
        columns = all_columns(world, runner, with_value=rows.outputs.value is not None)

        def loss(params: Params, chunk: Any) -> jax.Array:
            states, played, sums = chunk
            outputs = Outputs.of_columns(columns(params, states), world.num_actions)
            return self._loss(outputs, played, sums).sum(axis=1)

        sums = tally(rows, steps)
        weights = sums.visits.any(axis=1) / jnp.float32(episodes)
        return pull_rows(loss, params, (rows.states, rows.outputs.logits, sums), weights, runner)

    def _loss(self, outputs: Outputs, played: jax.Array, sums: Tally) -> jax.Array:
        """[row, previous action], less a constant. `played` are the logits that played."""
        log_policy = jax.nn.log_softmax(outputs.logits)
        # An action that was not taken may have been too unlikely to divide by.
        log_ratio = jnp.where(sums.gains > sums.losses, log_policy - jax.nn.log_softmax(played), 0)
        loss = -clipped_gain(jnp.exp(log_ratio), sums.gains, sums.losses, self.clip).sum(axis=-1)
        if self.entropy:
            loss -= self.entropy * sums.visits * policy_entropy(log_policy)
        if outputs.value is not None:
            value = outputs.value
            loss += self.value_weight * value * (sums.visits * value / 2 - sums.targets)
        return loss
