"""The paper's two objectives over episodes, one short function each."""

import jax
import jax.numpy as jnp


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
