"""The network, and how it is trained."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from citc_jax.config.fields import ENVS, SEEDS, Group, is_own, schedule, setting
from citc_jax.errors import UserError


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Group):
    """The network and its training."""

    seed: int = setting(0, "The seed of the first weights and of the episodes.", limits=SEEDS)
    steps: int = setting(8138, "The number of updates to train for.", limits=(0, 10**6))
    num_envs: int = setting(9600, "The episodes in an update.", limits=ENVS)
    learner: Any = setting(
        "reinforce", "The learning rule.", choices=("reinforce",), takes_own=True
    )
    learning_rate: float = setting(5e-5, "The optimiser's step size.", limits=(1e-30, 1e30))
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

    def idle(self) -> Iterator[tuple[str, str]]:
        if self.init_weights:
            yield "init", "with init_weights"
