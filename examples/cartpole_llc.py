"""Train CartPole with a PPO loop of your own, then estimate the LLC at its checkpoints.

CartPole has too many states for a table, so the chains sample a loss that plays episodes.
It needs the extra `gymnax`.
"""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import gymnax
import jax
import jax.numpy as jnp
import optax
import pandas as pd

from citc_jax import slt
from citc_jax.gym.loss import gymnax_loss

ENV, ENV_PARAMS = gymnax.make("CartPole-v1")
ENV_PARAMS = ENV_PARAMS.replace(max_steps_in_episode=200)
ACTOR = nn.Sequential([nn.Dense(16), nn.tanh, nn.Dense(2)])
CRITIC = nn.Sequential([nn.Dense(64), nn.tanh, nn.Dense(1), lambda x: 10 * x[..., 0]])
OPTIMISER = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(3e-3))
ENVS, STEPS, EPOCHS, MINIBATCHES = 16, 128, 4, 4
GAMMA, GAE_LAMBDA, CLIP = 0.99, 0.95, 0.2


class Runner(NamedTuple):
    weights: dict[str, Any]  # of the actor and the critic
    optimiser_state: optax.OptState
    observation: jax.Array
    env_state: Any


class Experience(NamedTuple):
    observation: jax.Array
    action: jax.Array
    log_chance: jax.Array
    value: jax.Array
    surprise: jax.Array  # the temporal-difference error
    done: jax.Array


def start(key: jax.Array) -> Runner:
    actor_key, critic_key, reset_key = jax.random.split(key, 3)
    seen, state = jax.vmap(ENV.reset, (0, None))(jax.random.split(reset_key, ENVS), ENV_PARAMS)
    weights = {"actor": ACTOR.init(actor_key, seen), "critic": CRITIC.init(critic_key, seen)}
    return Runner(weights, OPTIMISER.init(weights), seen, state)


def log_chances(actor: Any, observation: jax.Array, action: jax.Array) -> jax.Array:
    logits = ACTOR.apply(actor, observation)
    return -optax.softmax_cross_entropy_with_integer_labels(logits, action)


def value_of(weights: dict[str, Any], observation: jax.Array) -> jax.Array:
    return jnp.asarray(CRITIC.apply(weights["critic"], observation))


def act(runner: Runner, key: jax.Array) -> tuple[Runner, Experience]:
    (weights, _, seen, state), keys = runner, jax.random.split(key, 1 + ENVS)
    action = jax.random.categorical(keys[0], jnp.asarray(ACTOR.apply(weights["actor"], seen)))
    step = jax.vmap(ENV.step, (0, 0, 0, None))
    after, state, reward, fell, timed_out, info = step(keys[1:], state, action, ENV_PARAMS)
    value, later = value_of(weights, seen), value_of(weights, info["final_observation"])
    surprise = reward + GAMMA * ~fell * later - value
    taken = log_chances(weights["actor"], seen, action)
    experience = Experience(seen, action, taken, value, surprise, fell | timed_out)
    return runner._replace(observation=after, env_state=state), experience


def advantages(experience: Experience) -> jax.Array:
    def accumulate(later: jax.Array, now: Experience) -> tuple[jax.Array, jax.Array]:
        advantage = now.surprise + GAMMA * GAE_LAMBDA * ~now.done * later
        return advantage, advantage

    return jax.lax.scan(accumulate, jnp.zeros(ENVS), experience, reverse=True)[1]


def ppo_loss(weights: dict[str, Any], old: Experience, advantage: jax.Array) -> jax.Array:
    ratio = jnp.exp(log_chances(weights["actor"], old.observation, old.action) - old.log_chance)
    scaled = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    gain = jnp.minimum(ratio * scaled, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * scaled)
    error = value_of(weights, old.observation) - (old.value + advantage)
    return jnp.mean(0.005 * error**2 - gain)


def learn(runner: Runner, minibatch: tuple[Experience, jax.Array]) -> tuple[Runner, None]:
    gradient = jax.grad(ppo_loss)(runner.weights, *minibatch)
    changes, state = OPTIMISER.update(gradient, runner.optimiser_state)
    weights = optax.apply_updates(runner.weights, changes)
    return runner._replace(weights=weights, optimiser_state=state), None


def update(runner: Runner, key: jax.Array) -> tuple[Runner, Any]:
    """One round of PPO. It also gives the actor's new weights."""
    act_key, order_key = jax.random.split(key)
    runner, experience = jax.lax.scan(act, runner, jax.random.split(act_key, STEPS))
    shuffle = jax.vmap(lambda key: jax.random.permutation(key, STEPS * ENVS))
    rows = shuffle(jax.random.split(order_key, EPOCHS)).reshape(EPOCHS * MINIBATCHES, -1)
    batch = experience, advantages(experience)
    minibatches = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[rows], batch)
    runner, _ = jax.lax.scan(learn, runner, minibatches)
    return runner, runner.weights["actor"]


@functools.partial(jax.jit, static_argnames="updates")
def train(key: jax.Array, updates: int) -> Any:
    """The actor after each update, as arrays [update, ...]."""
    start_key, key = jax.random.split(key)
    return jax.lax.scan(update, start(start_key), jax.random.split(key, updates))[1]


def main(
    checkpoints: tuple[int, ...] = (3, 10, 30, 100), chain_steps: int = 1000, episodes: int = 32
) -> pd.DataFrame:
    history = train(jax.random.key(0), max(checkpoints))
    loss = gymnax_loss(ENV, ACTOR.apply, ENV_PARAMS, episodes=episodes)
    measure = jax.jit(gymnax_loss(ENV, ACTOR.apply, ENV_PARAMS, episodes=1024))
    # Returns run to 200, so this is nβ = 4 for a loss between 0 and 1.
    sampler = slt.SGLD(nbeta=0.02, localization=10, step_size=0.009)

    rows = []
    for step in checkpoints:
        actor = jax.tree.map(lambda x, at=step - 1: x[at], history)
        at_random = float(measure(optax.tree.zeros_like(actor), jax.random.key(1)))
        result = slt.sample(
            loss, actor, sampler, steps=chain_steps, takes_key=True, generic_loss=at_random
        ).llc(burn_in=chain_steps // 5)
        earned = -float(measure(actor, jax.random.key(1)))
        rows.append((step, earned, result.llc, result.stderr, result.verdict, result.note))
    table = pd.DataFrame(rows, columns=["update", "return", "llc", "stderr", "verdict", "note"])
    print(table.to_string(index=False, float_format="{:.3g}".format))
    print("Trust only the rows whose verdict is ok.")
    return table


if __name__ == "__main__":
    main()
