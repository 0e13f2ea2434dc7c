"""The network, and how it is trained."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from citc_jax.config import fields
from citc_jax.config.fields import ENVS, SEEDS, UNIT, Group, is_own, schedule, setting
from citc_jax.errors import UserError, require_known

OPTIMIZERS = {
    "adam": ("b1", "b2", "eps", "nesterov"),
    "adamw": ("b1", "b2", "eps", "nesterov", "weight_decay"),
    "sgd": ("momentum", "nesterov"),
    "rmsprop": ("decay", "eps", "momentum"),
    "adagrad": ("eps",),
    "adabelief": ("b1", "b2", "eps"),
    "adamax": ("b1", "b2", "eps"),
    "amsgrad": ("b1", "b2", "eps"),
    "radam": ("b1", "b2", "eps"),
    "lamb": ("b1", "b2", "eps", "weight_decay"),
    "lion": ("b1", "b2", "weight_decay"),
}
"""Optax's functions of these names, and the arguments that `optimizer_options` may give them."""
_DECAY_RATES = ("b1", "b2", "decay", "momentum")
_OF_REINFORCE = ("optimizer", "optimizer_options", "max_grad_norm", "entropy")
_OF_ACTOR_CRITIC = (*_OF_REINFORCE, "value_weight", "gae_lambda")
LEARNER_SETTINGS = {
    "reinforce": _OF_REINFORCE,
    "actor_critic": _OF_ACTOR_CRITIC,
    "ppo": (*_OF_ACTOR_CRITIC, "ppo_clip", "ppo_epochs", "ppo_minibatches", "ppo_advantages"),
}
"""The settings that each learner uses, beside the learning rate."""


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Group):
    """The network and its training."""

    seed: int = setting(0, "The seed of the first weights and of the episodes.", limits=SEEDS)
    steps: int = setting(8138, "The number of updates to train for.", limits=(0, 10**6))
    num_envs: int = setting(9600, "The episodes in an update.", limits=ENVS)
    learner: Any = setting(
        "reinforce",
        "The learning rule: the paper's, one step on advantages from a learned value, or PPO. "
        "Each sums its loss over an episode's steps, and averages it over the episodes.",
        choices=tuple(LEARNER_SETTINGS),
        takes_own=True,
    )
    learning_rate: Any = setting(
        5e-5,
        "The optimiser's step size. From Python it can be an Optax schedule, which counts updates "
        "as steps does, and not PPO's minibatches.",
        limits=(1e-30, 1e30),
        takes_own=True,
    )
    network: Any = setting(
        "conv",
        "The paper's network, or its last three layers alone.",
        choices=("conv", "mlp"),
        takes_own=True,
    )
    activation: str = setting(
        "relu",
        "With any but relu the pools average, so that the network is analytic.",
        choices=("relu", "gelu", "silu", "tanh"),
    )
    init: str = setting(
        "uniform", "PyTorch's initialiser, or Flax's.", choices=("uniform", "lecun")
    )
    optimizer: Any = setting(
        "adam",
        "Optax's optimiser of this name. From Python, it can be any Optax transformation, which "
        "has its own learning rate, or a function from learning_rate to one. A transformation "
        "that asks for a `value` is given the batch's regret.",
        choices=tuple(OPTIMIZERS),
        takes_own=True,
    )
    optimizer_options: str | None = setting(
        None,
        "Arguments of the named optimiser, such as weight_decay=0.01,b2=0.99 or momentum=0.9. "
        "The others keep Optax's defaults.",
        kind=str,
        read=fields.options,
    )
    max_grad_norm: float = setting(
        0.0, "Above 0, longer gradients are scaled down to this length.", limits=(0, 1e30)
    )
    entropy: float = setting(
        0.0, "The weight of a bonus for the policy's entropy at each step.", limits=(0, 1e6)
    )
    value_weight: float = setting(
        0.5,
        "For actor_critic and ppo, the weight of half the value's squared error.",
        limits=(0, 1e6),
    )
    gae_lambda: float = setting(
        0.95,
        "For actor_critic and ppo, the λ of generalized advantage estimation: 0 trusts the value "
        "after one step, and 1 uses whole returns. The value is 0 at an episode's end or horizon.",
        limits=UNIT,
    )
    ppo_clip: float = setting(
        0.2,
        "PPO gains nothing from changing an action's probability by more than this share.",
        limits=(1e-6, 1e6),
    )
    ppo_epochs: int = setting(4, "PPO's passes over each batch.", limits=(1, 1000))
    ppo_minibatches: int = setting(
        2,
        "In each pass PPO deals the episodes at random into this many parts, and takes a step on "
        "each. Every part costs a pass of the network over the states that it visits.",
        limits=(1, 4096),
    )
    ppo_advantages: str = setting(
        "standardized",
        "Whether PPO gives each batch's advantages a mean of 0 and a standard deviation of 1.",
        choices=("standardized", "raw"),
    )
    alpha_schedule: str | None = setting(
        None,
        "The alpha to train on, as step:value,step:value with straight lines between. Regret is "
        "still measured at alpha.",
        kind=str,
        read=schedule,
    )
    init_weights: str | None = setting(None, "A weights file to start from.", kind=str)
    checkpoints_per_decade: int = setting(
        20, "The checkpoints for each tenfold rise in updates.", limits=(1, 1000)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if is_own(self.network) and (self.activation, self.init) != ("relu", "uniform"):
            raise UserError("activation and init do not apply to a network of your own")
        if self.learner == "ppo" and self.ppo_minibatches > self.num_envs:
            raise UserError(f"ppo_minibatches must be at most num_envs, which is {self.num_envs}")
        if not is_own(self.optimizer):
            _check_options(self.optimizer, fields.option_values(self.optimizer_options))

    def idle(self) -> Iterator[tuple[str, str]]:
        if self.init_weights:
            yield "init", "with init_weights"
        for name in LEARNER_SETTINGS["ppo"]:
            if name not in LEARNER_SETTINGS.get(self.learner, ()):
                yield name, f"with learner={self.learner}"
        if self.learner == "ppo" and self.ppo_epochs == self.ppo_minibatches == 1:
            yield "ppo_clip", "with one epoch of one minibatch"
        if is_own(self.optimizer):
            yield "optimizer_options", "with an optimizer of your own"
            if not self.trait("optimizer", "takes_rate"):
                yield "learning_rate", "with an Optax transformation, which has its own"

    def trait(self, name: str, attribute: str) -> bool:
        """Whether the researcher's object behind a setting is at hand, and has this attribute."""
        return bool(getattr(getattr(getattr(self, name), "value", None), attribute, False))


def _check_options(optimizer: str, options: dict[str, float]) -> None:
    for name, value in options.items():
        require_known(f"option of {optimizer},", name, OPTIMIZERS[optimizer])
        limit = 1 if name in _DECAY_RATES else float("inf")
        if not 0 <= value < limit:
            raise UserError(f"{optimizer}'s {name} must be from 0 to below {limit}, not {value}")
    if optimizer == "sgd" and options.get("nesterov") and not options.get("momentum"):
        raise UserError("sgd's nesterov has no effect without momentum")
