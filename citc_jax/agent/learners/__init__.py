"""The learning rules, by name. Each has its own state and optimiser."""

from citc_jax.agent.learners.actor_critic import ActorCritic
from citc_jax.agent.learners.base import Learner
from citc_jax.agent.learners.ppo import PPO
from citc_jax.agent.learners.reinforce import Reinforce

__all__ = ["LEARNERS", "PPO", "ActorCritic", "Learner", "Reinforce"]
LEARNERS: dict[str, type[Reinforce | ActorCritic]] = {
    "reinforce": Reinforce,
    "actor_critic": ActorCritic,
    "ppo": PPO,
}
