"""Every setting, with its help and limits, and the presets. Flags are made from these fields."""

import dataclasses
import difflib
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from citc_jax.errors import UserError

WORLD, TRAINING, SAMPLING, COMPUTE = "world", "training", "estimation", "compute"
MAX_ENV_STEPS = 2**27
"""The most environment steps in one batch of episodes, which is held in memory whole."""
PROTOCOL_DEFAULTS: dict[str, dict[str, Any]] = {
    "published": {"sampler": "auto", "nbeta": 1000.0, "localization": 200.0},
    "exact": {"sampler": "auto", "nbeta": 1000 / 64, "localization": 200.0},
}
"""What a change of protocol changes with it, unless told otherwise."""
AXES = ("nbeta", "localization", "step_size")
"""The settings that every sampler has, and that a calibration varies."""
IMPLIED: dict[str, Any] = {"sampler": "psgld"}
"""The values of settings that a stored run or estimate does not name."""


class Spec(NamedTuple):
    group: str
    kind: type
    help: str
    limits: tuple[float, float] | None
    choices: tuple[str, ...] | None


def _setting(
    group: str,
    default: Any,
    help: str,
    *,
    limits: tuple[float, float] | None = None,
    choices: tuple[str, ...] | None = None,
    kind: type | None = None,
) -> Any:
    spec = Spec(group, kind or type(default), help, limits, choices)
    return dataclasses.field(default=default, metadata={"spec": spec})


_UNIT, _SEED, _ENVS = (0, 1), (0, 2**32 - 1), (1, 2**22)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the paper's."""

    grid_size: int = _setting(WORLD, 13, "Side of the grid, walls included.", limits=(4, 33))
    alpha: float = _setting(
        WORLD, 0.68, "Chance that the cheese is placed uniformly, not in the corner.", limits=_UNIT
    )
    gamma: float = _setting(WORLD, 0.975, "Discount factor.", limits=_UNIT)
    horizon: int = _setting(WORLD, 64, "Most steps in an episode.", limits=(1, 4096))

    seed: int = _setting(TRAINING, 0, "Seed of the weights and the episodes.", limits=_SEED)
    steps: int = _setting(TRAINING, 8138, "Updates to train for.", limits=(0, 10**6))
    num_envs: int = _setting(TRAINING, 9600, "Episodes in an update.", limits=_ENVS)
    learning_rate: float = _setting(TRAINING, 5e-5, "Adam's step size.", limits=(1e-30, 1e30))
    init: str = _setting(
        TRAINING, "uniform", "PyTorch's initialiser, or Flax's.", choices=("uniform", "lecun")
    )
    init_weights: str | None = _setting(TRAINING, None, "Weights file to start from.", kind=str)
    checkpoints_per_decade: int = _setting(
        TRAINING, 20, "Checkpoints for each tenfold rise in updates.", limits=(1, 1000)
    )

    protocol: str = _setting(
        SAMPLING,
        "published",
        "The chains' loss: on the paper's scale, or the exact regret, for which nbeta defaults to "
        "15.625.",
        choices=tuple(PROTOCOL_DEFAULTS),
    )
    sampler: str = _setting(
        SAMPLING,
        "auto",
        "`auto` is psgld for the published protocol, and metropolis for the exact one.",
        choices=("auto", "sgld", "psgld", "metropolis"),
    )
    llc_alpha: float | None = _setting(
        SAMPLING, None, "The chains' alpha. By default, training's.", limits=_UNIT, kind=float
    )
    llc_gamma: float | None = _setting(
        SAMPLING, None, "The chains' gamma. By default, training's.", limits=_UNIT, kind=float
    )
    chains: int = _setting(SAMPLING, 5, "Chains at each checkpoint.", limits=(1, 256))
    chain_steps: int = _setting(SAMPLING, 6000, "Steps in a chain.", limits=(1, 10**6))
    burn_in: int | None = _setting(
        SAMPLING, None, "Steps to drop. Overrides burn_in_fraction.", limits=(0, 10**6), kind=int
    )
    burn_in_fraction: float = _setting(
        SAMPLING, 1 / 6, "Share of a chain to drop.", limits=(0, 0.99)
    )
    llc_num_envs: int = _setting(SAMPLING, 4800, "Episodes in a chain step.", limits=_ENVS)
    llc_goals: int = _setting(
        SAMPLING, 1, "Random goals in a step, beside the corner. 0 plays all.", limits=(0, 1024)
    )
    nbeta: float = _setting(SAMPLING, 1000.0, "Inverse temperature.", limits=(1e-30, 1e30))
    localization: float = _setting(
        SAMPLING, 200.0, "Strength of the pull towards the checkpoint.", limits=(0, 1e30)
    )
    step_size: float = _setting(
        SAMPLING, 1e-6, "The step size. Metropolis tunes its own from here.", limits=(1e-30, 1e30)
    )
    llc_seed: int = _setting(SAMPLING, 0, "Seed of the chains.", limits=_SEED)

    path: str = _setting(
        COMPUTE,
        "auto",
        "Tabulate the policy, or call the network at each step. `auto` takes the cheaper.",
        choices=("auto", "table", "per_step"),
    )
    precision: str = _setting(
        COMPUTE,
        "float32",
        "Matrix products on a GPU or TPU. `tf32` is faster and less exact. A CPU ignores this.",
        choices=("float32", "tf32"),
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, _checked(field.name, value))
        if self.dropped_steps >= self.chain_steps:
            raise UserError(
                f"burn_in={self.burn_in} leaves no draws of chain_steps={self.chain_steps}"
            )
        if (self.sampler, self.protocol) == ("metropolis", "published"):
            raise UserError("sampler=metropolis needs the exact regret: add protocol=exact")
        for name in ("num_envs", "llc_num_envs"):
            if getattr(self, name) * self.horizon > MAX_ENV_STEPS:
                raise UserError(f"{name} × horizon must be at most {MAX_ENV_STEPS:,}")

    @property
    def dropped_steps(self) -> int:
        """The burn-in, in steps."""
        if self.burn_in is not None:
            return self.burn_in
        return int(self.burn_in_fraction * self.chain_steps + 1e-9)

    def group(self, *groups: str) -> dict[str, Any]:
        """The values of the settings in these groups."""
        return {name: getattr(self, name) for name, spec in SPECS.items() if spec.group in groups}

    def estimation(self) -> dict[str, Any]:
        """All that decides an estimate beside the weights, with defaults worked out."""
        automatic = "metropolis" if self.protocol == "exact" else "psgld"
        values = self.group(SAMPLING) | {
            "sampler": automatic if self.sampler == "auto" else self.sampler,
            "llc_alpha": self.alpha if self.llc_alpha is None else self.llc_alpha,
            "llc_gamma": self.gamma if self.llc_gamma is None else self.llc_gamma,
            "burn_in": self.dropped_steps,
            "horizon": self.horizon,
            "precision": self.precision,
        }
        del values["burn_in_fraction"]
        return values

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        for name in changes:
            require_known("setting", name, SPECS)
        protocol = _checked("protocol", changes.get("protocol", self.protocol))
        defaults = PROTOCOL_DEFAULTS[protocol] if protocol != self.protocol else {}
        return dataclasses.replace(self, **{**defaults, **changes})


SPECS: dict[str, Spec] = {f.name: f.metadata["spec"] for f in dataclasses.fields(Settings)}


def require_known(what: str, name: str, known: Iterable[str]) -> None:
    """Refuses a name that is not among `known`, with a suggestion."""
    names = list(known)
    if name not in names:
        close = difflib.get_close_matches(name, names, n=1)
        hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}"
        raise UserError(f"unknown {what} {name!r}: {hint}")


def _checked(name: str, value: Any) -> Any:
    """`value` as a plain int, float or str, if it is within the setting's limits."""
    spec = SPECS[name]
    if spec.limits is None:
        if not isinstance(value, str | os.PathLike):
            raise UserError(f"{name} must be text, not {value!r}")
        if spec.choices:
            require_known(name, str(value), spec.choices)
        return os.fspath(value)
    low, high = spec.limits
    kind, noun = (
        (numbers.Integral, "whole number") if spec.kind is int else (numbers.Real, "number")
    )
    if not (isinstance(value, kind) and low <= value <= high):  # type: ignore[operator]
        raise UserError(f"{name} must be a {noun} from {low} to {high}, not {value!r}")
    return spec.kind(value)


PRESETS = {
    "paper": Settings(),
    "demo": Settings(
        grid_size=8,
        alpha=0.4,
        gamma=0.95,
        steps=2000,
        num_envs=4800,
        learning_rate=2e-4,
        chains=4,
        chain_steps=1000,
        burn_in_fraction=0.5,
        llc_num_envs=1200,
    ),
    "smoke": Settings(
        grid_size=5,
        alpha=0.4,
        gamma=0.9,
        horizon=16,
        steps=20,
        num_envs=128,
        learning_rate=1.5e-4,
        chains=2,
        chain_steps=20,
        burn_in_fraction=0.5,
        llc_num_envs=64,
    ),
}


def preset_settings(name: str) -> Settings:
    require_known("preset", name, PRESETS)
    return PRESETS[name]
