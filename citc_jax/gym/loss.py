"""A policy's loss in a world too large for a table, estimated from episodes."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from citc_jax.agent.rollout import choose, rewards_to_go
from citc_jax.errors import UserError, require_count
from citc_jax.gym.environment import Environment, open_environment
from citc_jax.parallel import unroll


class Steps(NamedTuple):
    """Arrays [time, episode]."""

    observation: Any
    action: jax.Array
    reward: jax.Array  # 0 after the episode's end
    is_going: jax.Array


def gymnax_loss(
    env: Any,
    policy: Callable[[Any, Any], Any],
    params: Any = None,
    *,
    episodes: int = 64,
    horizon: int | None = None,
    gamma: float = 1.0,
) -> Callable[[Any, jax.Array], jax.Array]:
    """`loss(weights, key)`: minus a policy's mean return, for `slt.sample(..., takes_key=True)`.

    That is the regret less the best return, a constant that cancels from the LLC. Each call plays
    new episodes, with no resets. The value is unbiased, and so is its gradient under `jax.grad`:
    REINFORCE's, with the weight γ^(t−1) and a baseline from the other episodes.

    No exact loss exists, so the sampler must be `slt.SGLD` or `slt.PSGLD`. Their verdict is
    `biased` or `unchecked` where the gradient's noise may heat the chains by over a tenth: use more
    `episodes`, a smaller step or a smaller nβ. It is `trains` where chains find better policies, as
    they do while learning is under way. nβ is per unit of return.

    Args:
        env: A gymnax name, or any object with gymnax's `reset(key, params)` and
            `step(key, state, action, params)`, whose episodes end by two flags or by one.
        policy: `policy(weights, observation)`, for one observation. It gives the logits of discrete
            actions, or a distribution with `sample(seed=key)` and `log_prob(action)`, as Distrax's
            have. Of a tuple such as `(logits, value)`, the first is used: leave the value's own
            weights out with the `mask` of `slt.sample`.
        params: The environment's parameters, or a dictionary of changes to its defaults.
        episodes: How many each call plays.
        horizon: The most steps in an episode. By default it is the environment's time limit.
        gamma: The discount factor.
    """
    environment = open_environment(env, params)
    horizon = environment.time_limit if horizon is None else horizon
    if horizon is None:
        raise UserError(f"{environment.name} has no max_steps_in_episode: give a horizon")
    require_count("episodes", episodes)
    require_count("horizon", horizon)
    if not (isinstance(gamma, numbers.Real) and 0 <= float(gamma) <= 1):
        raise UserError(f"gamma must be a number from 0 to 1, not {gamma!r}")
    if not callable(policy):
        raise UserError("policy must be a function of the weights and one observation")
    horizon = min(horizon, environment.time_limit or horizon)
    return _EpisodeLoss(
        environment, environment.without_resets(), policy, episodes, horizon, float(gamma)
    )


@dataclass(frozen=True, eq=False)
class _EpisodeLoss:
    environment: Environment
    stepping: Environment
    policy: Callable[[Any, Any], Any]
    episodes: int
    horizon: int
    gamma: float

    def __call__(self, weights: Any, key: jax.Array) -> jax.Array:
        keys = jax.random.split(key, self.episodes)
        steps = jax.vmap(lambda key: self._play(weights, key), out_axes=1)(keys)
        to_go = rewards_to_go(steps.reward, jnp.float32(self.gamma))
        others = steps.is_going.sum(axis=1, keepdims=True) - 1
        baseline = (to_go.sum(axis=1, keepdims=True) - to_go) / jnp.maximum(others, 1)
        discount = self.gamma ** jnp.arange(self.horizon)[:, None]
        advantage = jnp.where(steps.is_going, discount * (to_go - baseline), 0)

        def log_chance(observation: Any, action: jax.Array) -> jax.Array:
            return jnp.sum(self._distribution(weights, observation).log_prob(action))

        taken = jax.vmap(jax.vmap(log_chance))(steps.observation, steps.action)
        score = jnp.sum(advantage * (taken - jax.lax.stop_gradient(taken)))  # 0, with a gradient.
        return -(to_go[0].sum() + score) / self.episodes

    def _play(self, weights: Any, key: jax.Array) -> Steps:
        def act(carry: tuple, luck: tuple) -> tuple[tuple, Steps]:
            (observation, state, is_going), (keys, draw) = carry, luck
            chosen = self._distribution(weights, observation)
            is_ours = isinstance(chosen, _Categorical)
            action = chosen.quantile(draw) if is_ours else chosen.sample(seed=keys[0])
            action = jax.lax.stop_gradient(action)
            seen, state, reward, done = self.stepping.step(keys[1], state, action)
            goes_on = is_going & ~done
            # What follows the end need not be finite, and must not reach the gradient.
            seen = jax.tree.map(lambda new, old: jnp.where(goes_on, new, old), seen, observation)
            step = Steps(observation, action, jnp.where(is_going, reward, 0), is_going)
            return (seen, state, goes_on), step

        reset_key, step_key, action_key = jax.random.split(key, 3)
        first = *self.environment.reset(reset_key), jnp.bool_(True)
        keys = jax.random.split(step_key, (self.horizon, 2))
        draws = jax.random.uniform(action_key, (self.horizon,))  # Far cheaper outside the loop.
        return jax.lax.scan(act, first, (keys, draws), unroll=unroll())[1]

    def _distribution(self, weights: Any, observation: Any) -> Any:
        output = self.policy(weights, observation)
        if isinstance(output, tuple) and not hasattr(output, "log_prob"):
            output = output[0]
        if hasattr(output, "log_prob"):
            return output
        actions, name = self.environment.choices("action_space"), self.environment.name
        if actions is None and hasattr(self.environment.env, "action_space"):
            raise UserError(
                f"{name} has continuous actions, so policy must give a distribution with "
                "`sample(seed=key)` and `log_prob(action)`"
            )
        shape = getattr(output, "shape", type(output).__name__)
        if shape != (actions or jnp.size(output),):
            raise UserError(f"policy must give a logit for each action of {name}, not {shape}")
        return _Categorical(output)


class _Categorical(NamedTuple):
    logits: jax.Array

    def quantile(self, draw: jax.Array) -> jax.Array:
        return choose(jax.nn.softmax(self.logits)[None], draw[None])[0]

    def log_prob(self, action: jax.Array) -> jax.Array:
        return jnp.where(jnp.arange(len(self.logits)) == action, jax.nn.log_softmax(self.logits), 0)
