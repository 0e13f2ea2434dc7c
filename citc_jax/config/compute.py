"""How the numbers are computed."""

from dataclasses import dataclass

from citc_jax.config.fields import Group, setting


@dataclass(frozen=True, kw_only=True)
class ComputeSettings(Group):
    """How the numbers are computed."""

    path: str = setting(
        "auto",
        "Tabulate the policy, or call the network at each step. `auto` takes the cheaper.",
        choices=("auto", "table", "per_step"),
    )
    precision: str = setting(
        "float32",
        "Of matrix products on a GPU or TPU, where `tf32` is faster and less exact.",
        choices=("float32", "tf32"),
    )
