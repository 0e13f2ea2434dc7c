"""The learning rules, by name. Each has its own state and optimiser."""

from citc_jax.agent.learners.base import Learner
from citc_jax.agent.learners.reinforce import Reinforce

LEARNERS: dict[str, type[Learner]] = {"reinforce": Reinforce}
