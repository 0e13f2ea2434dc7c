"""The paper's two objectives and the parts of the other learners', one short function each."""

import jax
import jax.numpy as jnp

from citc_jax.agent.rollout import rewards_to_go


def importance_weighted_regret(
    log_policy: jax.Array, log_behaviour: jax.Array, regret: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Equation 5: G_n = (1/n) Σ_i g(τ_i) q_w(τ_i) / q_i(τ_i).

    From log π [time, episode] of the actions taken, under w and under the behaviour policies, and
    g [episode]. It gives the logarithms [episode] of the weights q_w / q_i, and of the sum's terms.
    """
    log_weights = jnp.sum(log_policy - log_behaviour, axis=0)
    return log_weights, log_weights + jnp.log(regret)


def reinforce_weights(to_go: jax.Array) -> jax.Array:
    """Equation 9: (1/B) Σ_episodes Σ_t reward-to-go_t · log π(a_t | s_t, a_(t−1)).

    From the rewards-to-go [time, episode], it gives the weight of each log π in that sum.
    `Actor.score` turns such weights into the sum's gradient.
    """
    return to_go / to_go.shape[1]


def generalized_advantages(
    reward: jax.Array, value: jax.Array, done: jax.Array, gamma: jax.Array, gae_lambda: float
) -> jax.Array:
    """A_t = Σ_(j ≥ t) (γλ)^(j−t) (r_j + γ V_(j+1) − V_j), on arrays [time, episode].

    V is 0 once an episode has ended. It is also 0 past the horizon, where the return that defines
    the regret stops too, so at λ = 1 this is equation 9's reward-to-go less V_t.
    """
    value = jnp.where(done, 0, value)
    following = jnp.concatenate([value[1:], jnp.zeros_like(value[:1])])
    return rewards_to_go(reward + gamma * following - value, gamma * gae_lambda)


def clipped_gain(ratio: jax.Array, gains: jax.Array, losses: jax.Array, clip: float) -> jax.Array:
    """PPO's Σ min(ratio · A, clip(ratio, 1 − ε, 1 + ε) · A), over steps that share a ratio.

    Each term is linear in A on either side of 0, so it needs only the sum of the positive
    advantages, `gains`, and that of the negative ones, `losses`.
    """
    return gains * jnp.minimum(ratio, 1 + clip) + losses * jnp.maximum(ratio, 1 - clip)


def policy_entropy(log_policy: jax.Array) -> jax.Array:
    """−Σ_a π_a log π_a over the last axis. An action that is ruled out adds nothing."""
    finite = jnp.where(jnp.isneginf(log_policy), 0, log_policy)
    return -jnp.sum(jnp.exp(finite) * finite, axis=-1)
