"""Every setting, with its help and limits. Flags are made from these fields."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from citc_jax.config import fields, protocols
from citc_jax.config.fields import COMPUTE, OWN, SAMPLING, TRAINING, WORLD, Own, Spec, setting
from citc_jax.errors import UserError, require_known
from citc_jax.world.layout import MAX_SIDE, Square, empty_layout, favoured_square, side_of

MAX_ENV_STEPS = 2**27
"""The most environment steps in one batch of episodes, which is held in memory whole."""
MAX_MAZE_SQUARES = 2**21
"""Of all held-out levels together, each of which is a row of the policy table."""
AXES = ("nbeta", "localization", "step_size")
"""The settings that every sampler has, and that a calibration varies."""
ROOM = "room"
"""The name of the paper's world."""
IMPLIED: dict[str, Any] = {
    **{"sampler": "psgld", "llc_noise": "shared", "llc_world": ROOM},
    **{"localization_scale": "absolute", "sampler_options": fields.NO_OPTIONS},
    **{"network": "conv", "activation": "relu", "wall_density": 0.0, "levels": 256},
    **dict.fromkeys(["layout", "favoured", "world", "starts"]),
    **dict.fromkeys(["llc_layout", "llc_favoured", "llc_wall_density", "llc_starts"]),
}
"""The values of settings that a stored run or estimate does not name."""
WEIGHTS_NEED = ["grid_size", "network", "activation"]
"""The settings that weights have no meaning without."""
_PLACE = ("layout", "favoured", "wall_density", "starts")
"""The settings of the world that chains may have values of their own for, beside α and γ."""
_LENGTHS = ("chain_steps", "published_steps", "burn_in", "burn_in_fraction")
"""The settings that an estimate's `chain_length` stands for."""

_UNIT, _SEED, _ENVS = (0, 1), (0, 2**32 - 1), (1, 2**22)
_DENSITY, _STEPS = (0, 0.6), (1, 10**6)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The world and training default to the paper's. A setting of None is left to the protocol."""

    grid_size: int = setting(WORLD, 13, "Side of the grid, walls included.", limits=(4, MAX_SIDE))
    alpha: float = setting(
        WORLD, 0.68, "Chance that the cheese is placed uniformly, not as favoured.", limits=_UNIT
    )
    gamma: float = setting(WORLD, 0.975, "Discount factor.", limits=_UNIT)
    horizon: int = setting(WORLD, 64, "Most steps in an episode.", limits=(1, 4096))
    layout: str | None = setting(
        WORLD, None, "A text file of walls (#) and floor (.).", kind=str, read=fields.layout
    )
    favoured: str | None = setting(
        WORLD,
        None,
        "The favoured goal's row,column. By default the layout's C, or the top-left corner: 1,1.",
        kind=str,
        read=fields.square,
    )
    wall_density: float = setting(
        WORLD, 0.0, "Above 0, each episode has a new maze with this share of wall.", limits=_DENSITY
    )
    levels: int = setting(WORLD, 256, "Held-out mazes, to measure regret on.", limits=(2, 4096))
    world: Any = setting(WORLD, None, "A world of your own.", kind=object, takes_own=True)
    starts: Any = setting(WORLD, None, "Weights of the starts.", kind=object, takes_own=True)

    seed: int = setting(TRAINING, 0, "Seed of the weights and the episodes.", limits=_SEED)
    steps: int = setting(TRAINING, 8138, "Updates to train for.", limits=(0, 10**6))
    num_envs: int = setting(TRAINING, 9600, "Episodes in an update.", limits=_ENVS)
    learning_rate: float = setting(TRAINING, 5e-5, "Adam's step size.", limits=(1e-30, 1e30))
    network: Any = setting(
        TRAINING,
        "conv",
        "The paper's, or its last three layers.",
        choices=("conv", "mlp"),
        takes_own=True,
    )
    activation: str = setting(
        TRAINING,
        "relu",
        "With any but relu, pools average, and the network is analytic.",
        choices=("relu", "gelu", "silu", "tanh"),
    )
    init: str = setting(
        TRAINING, "uniform", "PyTorch's initialiser, or Flax's.", choices=("uniform", "lecun")
    )
    init_weights: str | None = setting(TRAINING, None, "Weights file to start from.", kind=str)
    checkpoints_per_decade: int = setting(
        TRAINING, 20, "Checkpoints for each tenfold rise in updates.", limits=(1, 1000)
    )

    protocol: str = setting(
        SAMPLING,
        "exact",
        "The regret's own posterior, or the paper's uncorrected chains on the paper's scale.",
        choices=protocols.PROTOCOLS,
    )
    sampler: str = setting(
        SAMPLING,
        "auto",
        "`auto` is corrected for the exact protocol, and psgld for the published one.",
        choices=("auto", *protocols.STEP_SIZES),
    )
    sampler_options: str | None = setting(
        SAMPLING,
        None,
        "The sampler's own settings, such as acceptance=0.9,max_interval=64.",
        kind=str,
        read=fields.options,
    )
    llc_alpha: float | None = setting(
        SAMPLING, None, "The chains' alpha. By default, training's.", limits=_UNIT, kind=float
    )
    llc_gamma: float | None = setting(
        SAMPLING, None, "The chains' gamma. By default, training's.", limits=_UNIT, kind=float
    )
    llc_layout: str | None = setting(
        SAMPLING, None, "The chains' layout, likewise.", kind=str, read=fields.layout
    )
    llc_favoured: str | None = setting(
        SAMPLING, None, "The chains' favoured goal, likewise.", kind=str, read=fields.square
    )
    llc_wall_density: float | None = setting(
        SAMPLING, None, "The chains' wall density, likewise.", limits=_DENSITY, kind=float
    )
    llc_starts: Any = setting(SAMPLING, None, "The chains' starts.", kind=object, takes_own=True)
    chains: int = setting(SAMPLING, 5, "Chains at each checkpoint.", limits=(1, 256))
    llc_tolerance: float | None = setting(
        SAMPLING,
        None,
        "Sample until the standard error is this share of the estimate. [0.1; published: none]",
        limits=(0.001, 1),
        kind=float,
    )
    chain_steps: int | None = setting(
        SAMPLING, None, "Steps in a chain, in place of a tolerance.", limits=_STEPS, kind=int
    )
    published_steps: int = setting(
        SAMPLING, 6000, "Steps in a published chain, if neither is given.", limits=_STEPS
    )
    burn_in: int | None = setting(
        SAMPLING, None, "Steps to drop. Overrides burn_in_fraction.", limits=(0, 10**6), kind=int
    )
    burn_in_fraction: float = setting(
        SAMPLING, 1 / 6, "Share of a chain to drop.", limits=(0, 0.99)
    )
    llc_num_envs: int = setting(SAMPLING, 4800, "Episodes in a chain step.", limits=_ENVS)
    llc_goals: int | None = setting(
        SAMPLING,
        None,
        "Random goals in a step, beside the favoured one. 0 plays all. [1, or 7 in random mazes]",
        limits=(0, 1024),
        kind=int,
    )
    nbeta: float | None = setting(
        SAMPLING,
        None,
        "Inverse temperature. [by the grid's size: paper 15.625, demo 52.5; published: 1000]",
        limits=(1e-30, 1e30),
        kind=float,
    )
    localization: float | None = setting(
        SAMPLING,
        None,
        "The pull to the checkpoint. [by the grid's size: paper 3200, demo 952; published: 200]",
        limits=(0, 1e30),
        kind=float,
    )
    localization_scale: str = setting(
        SAMPLING,
        "absolute",
        "`relative` measures each tensor's moves in its own size, with a localization to match.",
        choices=("absolute", "relative"),
    )
    step_size: float | None = setting(
        SAMPLING,
        None,
        "The step size, or where its tuning starts. [1e-6; corrected: the longest]",
        limits=(1e-30, 1e30),
        kind=float,
    )
    llc_seed: int = setting(SAMPLING, 0, "Seed of the chains.", limits=_SEED)
    llc_noise: str | None = setting(
        SAMPLING,
        None,
        "The random numbers at different checkpoints: `independent` steadies a mean, and `shared` "
        "a curve. [independent; published: shared]",
        choices=("shared", "independent"),
        kind=str,
    )

    path: str = setting(
        COMPUTE,
        "auto",
        "Tabulate the policy, or call the network at each step. `auto` takes the cheaper.",
        choices=("auto", "table", "per_step"),
    )
    precision: str = setting(
        COMPUTE,
        "float32",
        "Matrix products on a GPU or TPU. `tf32` is faster and less exact. A CPU ignores this.",
        choices=("float32", "tf32"),
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, SPECS[field.name].checked(field.name, value))
        if self.network is None:
            raise UserError("network must be conv, mlp or a Flax module, not None")
        self._check_world()
        self._adopt_own()
        self._check_sampling()
        for name in ("num_envs", "llc_num_envs"):
            if getattr(self, name) * self.horizon > MAX_ENV_STEPS:
                raise UserError(f"{name} × horizon must be at most {MAX_ENV_STEPS:,}")

    @property
    def fixed_steps(self) -> int | None:
        """The chains' length, or None if they run to a tolerance."""
        by_protocol = self.protocol == "published" and self.llc_tolerance is None
        return self.chain_steps or (self.published_steps if by_protocol else None)

    @property
    def tolerance(self) -> float | None:
        return None if self.fixed_steps else self.llc_tolerance or protocols.TOLERANCE

    @property
    def dropped(self) -> int | float:
        """The burn-in: in steps, or as a share of a length that is not yet known."""
        if self.burn_in is not None:
            return self.burn_in
        steps = self.fixed_steps
        return int(self.burn_in_fraction * steps + 1e-9) if steps else self.burn_in_fraction

    @property
    def favoured_square(self) -> Square | None:
        if self.favoured is None:
            return None
        row, column = map(int, self.favoured.split(","))
        return row, column

    @property
    def world_name(self) -> str:
        """What sets the world and its starts apart from the paper's, α and size aside."""
        parts = [
            self.world,
            self.layout and f"layout {hashlib.sha256(self.layout.encode()).hexdigest()[:6]}",
            self.favoured and f"goal at {self.favoured}",
            self.wall_density and f"{self.levels} mazes of density {self.wall_density}",
            self.starts and f"starts {self.starts}",
        ]
        return " + ".join(str(part) for part in parts if part) or ROOM

    @property
    def own_values(self) -> dict[str, str]:
        """The settings that stand for a researcher's Python objects."""
        values = {name: getattr(self, name) for name in _OWNABLE}
        return {name: value for name, value in values.items() if str(value).startswith(OWN)}

    def own(self, name: str) -> Any:
        """The object behind one of `own_values`. A folder stores only its name."""
        if not isinstance(value := getattr(self, name), Own):
            raise UserError(f"{name}={value} is a Python object: pass it as {name}= from Python")
        return value.value

    def played(self) -> "Settings":
        """With the chains' world, starts, α and γ in place of training's."""
        names = ("alpha", "gamma", *_PLACE)
        asked = {name: x for name in names if (x := getattr(self, f"llc_{name}")) is not None}
        changes: dict[str, Any] = {"alpha": 0.0} if "starts" in asked else {}
        changes |= asked | {f"llc_{name}": None for name in asked}
        return dataclasses.replace(self, **changes) if asked else self

    def group(self, *groups: str) -> dict[str, Any]:
        """The values of the settings in these groups."""
        return {name: getattr(self, name) for name, spec in SPECS.items() if spec.group in groups}

    def estimation(self) -> dict[str, Any]:
        """All that decides an estimate beside the weights, with defaults worked out."""
        played = self.played()
        goals = 7 if played.wall_density or played.world else 1
        cells = protocols.PAPER_CELLS if self.world else (self.grid_size - 2) ** 2
        defaults = protocols.protocol_defaults(self.protocol, cells, self.localization_scale)
        values = self.group(SAMPLING)
        values |= {name: x for name, x in defaults.items() if values[name] in (None, "auto")}
        values |= {
            "sampler_options": self.sampler_options or fields.NO_OPTIONS,
            "step_size": self.step_size or protocols.STEP_SIZES[values["sampler"]],
            "llc_alpha": played.alpha,
            "llc_gamma": played.gamma,
            "llc_goals": goals if self.llc_goals is None else self.llc_goals,
            "llc_tolerance": self.tolerance or 0.0,
            "chain_length": protocols.length_name(self.fixed_steps, self.dropped),
            "llc_world": played.world_name,
            "horizon": self.horizon,
            "precision": self.precision,
        }
        for name in (*_LENGTHS, *(f"llc_{name}" for name in _PLACE)):
            del values[name]
        return values

    def make_sampler(self) -> Any:
        from citc_jax.slt.samplers import SAMPLERS, with_options  # They import JAX.

        values, options = self.estimation(), fields.option_values(self.sampler_options)
        if twice := options.keys() & set(AXES):
            raise UserError(f"{min(twice)} is a setting of its own, not one of sampler_options")
        return with_options(SAMPLERS[values["sampler"]](*(values[x] for x in AXES)), options)

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """With `changes`, and the defaults that go with them."""
        for name in changes:
            require_known("setting", name, SPECS)
        defaults = {name: getattr(Settings, name) for name in self._reopened_by(changes)}
        if changes.get("layout") is not None:
            changes = {**changes, "layout": fields.layout("layout", changes["layout"])}
            defaults["grid_size"] = side_of(changes["layout"])
        if self.world is None and changes.get("world") is not None:
            defaults |= {"alpha": 1.0, "network": "mlp"}
        if self.starts is None and changes.get("starts") is not None:
            defaults["alpha"] = 0.0
        return dataclasses.replace(self, **{**defaults, **changes})

    def _reopened_by(self, changes: Mapping[str, Any]) -> Iterator[str]:
        """The settings whose values belong to one that `changes` replace."""

        def replaces(name: str) -> bool:
            return changes.get(name, getattr(self, name)) != getattr(self, name)

        if replaces("protocol"):
            yield from protocols.OF_PROTOCOL
            yield from protocols.OF_PUBLISHED * (self.protocol == "published")
        if replaces("sampler") and changes["sampler"] != self.estimation()["sampler"]:
            yield "sampler_options"
        if replaces("localization_scale"):
            yield "localization"
        if changes.get("llc_tolerance") is not None:
            yield "chain_steps"

    def _check_sampling(self) -> None:
        if self.fixed_steps and self.dropped >= self.fixed_steps:
            raise UserError(
                f"burn_in={self.burn_in} leaves no draws of chain_steps={self.fixed_steps}"
            )
        if self.protocol == "published" and self.sampler in ("corrected", "metropolis"):
            raise UserError(f"sampler={self.sampler} needs the exact regret: add protocol=exact")
        if self.sampler_options:
            self.make_sampler()

    def _check_world(self) -> None:
        if self.world is not None and (self.layout or self.favoured or self.wall_density):
            raise UserError("layout, favoured and wall_density do not apply to a world of your own")
        if self.wall_density and self.starts is not None:
            raise UserError("random mazes draw their own starts: give starts or wall_density")
        if self.layout and (side := side_of(self.layout)) != self.grid_size:
            raise UserError(f"the layout needs grid_size={side}, not {self.grid_size}")
        if self.layout or self.favoured:
            favoured_square(self.layout or empty_layout(self.grid_size), self.favoured_square)
        if self.wall_density and self.levels * self.grid_size**2 > MAX_MAZE_SQUARES:
            raise UserError(f"levels × grid_size² must be at most {MAX_MAZE_SQUARES:,}")

    def _adopt_own(self) -> None:
        """Gives each Python object its name, in an order in which its world has one already."""
        for name in _OWNABLE:
            if not isinstance(value := getattr(self, name), str | None):
                from citc_jax.runtime.user_objects import (
                    adopt,  # It imports JAX, which `--help` must not.
                )

                object.__setattr__(self, name, None)
                home = self.played() if name == "llc_starts" else self
                object.__setattr__(self, name, adopt(name, value, home))
        if "network" in self.own_values and (self.activation, self.init) != ("relu", "uniform"):
            raise UserError("activation and init do not apply to a network of your own")
        self.played()  # The chains' world gets the same checks.


SPECS: dict[str, Spec] = {f.name: f.metadata["spec"] for f in dataclasses.fields(Settings)}
_OWNABLE = [name for name, spec in SPECS.items() if spec.takes_own]
