"""The per-step baseline of the learners that have a value: the textbook loss, on every step."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from citc_jax.agent.learners import PPO, ActorCritic
from citc_jax.agent.network import Params
from citc_jax.agent.objectives import generalized_advantages, policy_entropy
from citc_jax.agent.rollout import Episodes
from citc_jax.bench.baseline import Baseline, micro_batch, rollout_pass, step_outputs
from citc_jax.timing import once, seconds
from citc_jax.world.indexed import IndexedWorld, flatten_batch
from citc_jax.world.task import Task

TIMED_STEPS = 6000
"""Learning is timed on episodes of at least this many steps in all."""


class Buffer(NamedTuple):
    """Arrays [time, env], or [step]."""

    episodes: Episodes
    live: jax.Array
    log_played: jax.Array  # log π of the action taken
    advantage: jax.Array
    target: jax.Array


@dataclass(frozen=True)
class CriticBaseline:
    baseline: Baseline
    learner: ActorCritic

    def update_seconds(
        self, params: Params, task: Task, num_envs: int, timed: int | None = None
    ) -> tuple[float, str]:
        """A rollout batch and the learning from `timed` episodes, scaled to `num_envs`.

        Filling the buffer is not counted, since a loop of one's own does that as it plays.
        """
        key, runner, batch = jax.random.key(0), self.baseline.runner, self.baseline.rollout_batch
        playing = seconds(lambda: rollout_pass(key, params, task, runner, batch), repeats=1) / batch
        timed = timed or min(self._share(task), num_envs)
        flat = rollout_pass(key, params, task, runner, batch)[0]
        envs = jnp.arange(timed) % batch
        episodes = jax.tree.map(lambda x: x.reshape(-1, batch, *x.shape[1:])[:, envs], flat)
        buffer, state = self.buffer(params, episodes, task), self.learner.init(params)
        arguments = key, params, state, buffer, task.world, 1e-5
        jax.block_until_ready(self.learn(*arguments, warming_up=True))
        learning = once(lambda: self.learn(*arguments)) / timed
        return (playing + learning) * num_envs, f"learning timed on {timed:,} episodes"

    @functools.partial(jax.jit, static_argnums=0)
    def buffer(self, params: Params, episodes: Episodes, task: Task) -> Buffer:
        def recall(step: Episodes) -> tuple[jax.Array, Any]:
            runner = self.baseline.runner
            logits, value = step_outputs(params, task.world, runner, step.state, step.previous)
            return _taken(jax.nn.log_softmax(logits), step.action), value

        learner, done = self.learner, episodes.state.done
        log_played, value = jax.lax.map(recall, episodes)
        raw = generalized_advantages(episodes.reward, value, done, task.gamma, learner.gae_lambda)
        advantage = learner.scaled(raw, ~done) if isinstance(learner, PPO) else raw
        return Buffer(episodes, ~done, log_played, advantage, raw + value)

    def learn(
        self,
        key: jax.Array,
        params: Params,
        state: Any,
        buffer: Buffer,
        world: IndexedWorld,
        rate: float,
        warming_up: bool = False,
    ) -> tuple[Params, Any]:
        """The next weights and state. To warm up, it runs each program once."""
        (horizon, count), size = buffer.live.shape, self.baseline.gradient_batch
        learner = self.learner
        deal = learner.deal(key, count) if isinstance(learner, PPO) else jnp.arange(count)[None]
        for envs in deal[:1] if warming_up else deal:
            steps, total = _minibatch(buffer, envs), jax.tree.map(jnp.zeros_like, params)
            for first in range(0, 1 if warming_up else horizon * len(envs), size):
                total = self._add_gradient(total, params, steps, first, world)
            params, state = self._step(params, state, total, count / self._minibatches, rate)
        return params, state

    @property
    def _minibatches(self) -> int:
        return getattr(self.learner, "minibatches", 1)

    def _share(self, task: Task) -> int:
        """A number of episodes whose minibatches fill whole micro-batches, so none is padded."""
        size, parts = self.baseline.gradient_batch, self._minibatches
        least = parts * size // math.gcd(size, task.horizon)
        return least * math.ceil(max(TIMED_STEPS, size) / (least * task.horizon))

    @functools.partial(jax.jit, static_argnums=(0, 5))
    def _add_gradient(
        self, total: Params, params: Params, buffer: Buffer, first: int, world: IndexedWorld
    ) -> Params:
        steps, live, log_played, advantage, target = micro_batch(
            buffer, first, self.baseline.gradient_batch
        )
        learner, runner = self.learner, self.baseline.runner
        clip = getattr(learner, "clip", math.inf)

        def loss(params: Params) -> jax.Array:
            logits, value = step_outputs(params, world, runner, steps.state, steps.previous)
            assert value is not None
            log_policy = jax.nn.log_softmax(logits)
            ratio = jnp.exp(_taken(log_policy, steps.action) - log_played)
            gain = jnp.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage)
            gain += learner.entropy * policy_entropy(log_policy)
            return jnp.sum(learner.value_weight * (target - value) ** 2 / 2 - gain, where=live)

        return jax.tree.map(jnp.add, total, jax.grad(loss)(params))

    @functools.partial(jax.jit, static_argnums=0)
    def _step(
        self, params: Params, state: Any, total: Params, episodes: float, rate: float
    ) -> tuple[Params, Any]:
        gradient = jax.tree.map(lambda x: x / episodes, total)
        return self.learner.optimizer.step(params, state, gradient, rate, jnp.float32(1))


@jax.jit
def _minibatch(buffer: Buffer, envs: jax.Array) -> Buffer:
    return flatten_batch(jax.tree.map(lambda x: jnp.take(x, envs, axis=1, fill_value=0), buffer))


def _taken(log_policy: jax.Array, action: jax.Array) -> jax.Array:
    return jnp.sum(log_policy * jax.nn.one_hot(action, log_policy.shape[-1]), axis=-1)
