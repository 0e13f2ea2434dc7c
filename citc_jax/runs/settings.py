"""Every setting, with its help and limits. Flags are made from these fields."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from citc_jax.errors import UserError, require_known
from citc_jax.runs import fields
from citc_jax.runs.fields import COMPUTE, OWN, SAMPLING, TRAINING, WORLD, Own, Spec, setting
from citc_jax.world.layout import MAX_SIDE, Square, empty_layout, favoured_square, side_of

MAX_ENV_STEPS = 2**27
"""The most environment steps in one batch of episodes, which is held in memory whole."""
MAX_MAZE_SQUARES = 2**21
"""Of all held-out levels together, each of which is a row of the policy table."""
PROTOCOL_DEFAULTS: dict[str, dict[str, Any]] = {
    "published": {"sampler": "auto", "nbeta": 1000.0, "localization": 200.0},
    "exact": {"sampler": "auto", "nbeta": 1000 / 64, "localization": 200.0},
}
"""What a change of protocol changes with it, unless told otherwise."""
AXES = ("nbeta", "localization", "step_size")
"""The settings that every sampler has, and that a calibration varies."""
ROOM = "room"
"""The name of the paper's world."""
IMPLIED: dict[str, Any] = {
    **{"sampler": "psgld", "llc_noise": "shared", "llc_world": ROOM},
    **{"network": "conv", "activation": "relu", "wall_density": 0.0, "levels": 256},
    **dict.fromkeys(["layout", "favoured", "world", "starts"]),
    **dict.fromkeys(["llc_layout", "llc_favoured", "llc_wall_density", "llc_starts"]),
}
"""The values of settings that a stored run or estimate does not name."""
WEIGHTS_NEED = ["grid_size", "network", "activation"]
"""The settings that weights have no meaning without."""
_PLACE = ("layout", "favoured", "wall_density", "starts")
"""The settings of the world that chains may have values of their own for, beside α and γ."""

_UNIT, _SEED, _ENVS = (0, 1), (0, 2**32 - 1), (1, 2**22)
_DENSITY = (0, 0.6)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the paper's."""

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
        "published",
        "The chains' loss: on the paper's scale, or the exact regret, for which nbeta defaults to "
        "15.625.",
        choices=tuple(PROTOCOL_DEFAULTS),
    )
    sampler: str = setting(
        SAMPLING,
        "auto",
        "`auto` is psgld for the published protocol, and metropolis for the exact one.",
        choices=("auto", "sgld", "psgld", "metropolis"),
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
    chain_steps: int = setting(SAMPLING, 6000, "Steps in a chain.", limits=(1, 10**6))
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
    nbeta: float = setting(SAMPLING, 1000.0, "Inverse temperature.", limits=(1e-30, 1e30))
    localization: float = setting(
        SAMPLING, 200.0, "Strength of the pull towards the checkpoint.", limits=(0, 1e30)
    )
    step_size: float = setting(
        SAMPLING, 1e-6, "The step size. Metropolis tunes its own from here.", limits=(1e-30, 1e30)
    )
    llc_seed: int = setting(SAMPLING, 0, "Seed of the chains.", limits=_SEED)
    llc_noise: str = setting(
        SAMPLING,
        "shared",
        "The chains' random numbers at different checkpoints. Sharing steadies a curve, and "
        "independence steadies a mean.",
        choices=("shared", "independent"),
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
        automatic = "metropolis" if self.protocol == "exact" else "psgld"
        played = self.played()
        goals = 7 if played.wall_density or played.world else 1
        values = self.group(SAMPLING) | {
            "sampler": automatic if self.sampler == "auto" else self.sampler,
            "llc_alpha": played.alpha,
            "llc_gamma": played.gamma,
            "llc_goals": goals if self.llc_goals is None else self.llc_goals,
            "burn_in": self.dropped_steps,
            "llc_world": played.world_name,
            "horizon": self.horizon,
            "precision": self.precision,
        }
        for name in ("burn_in_fraction", *(f"llc_{name}" for name in _PLACE)):
            del values[name]
        return values

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """With `changes`, and the defaults that go with them."""
        for name in changes:
            require_known("setting", name, SPECS)
        protocol = SPECS["protocol"].checked("protocol", changes.get("protocol", self.protocol))
        defaults = dict(PROTOCOL_DEFAULTS[protocol]) if protocol != self.protocol else {}
        if changes.get("layout") is not None:
            changes = {**changes, "layout": fields.layout("layout", changes["layout"])}
            defaults["grid_size"] = side_of(changes["layout"])
        if self.world is None and changes.get("world") is not None:
            defaults |= {"alpha": 1.0, "network": "mlp"}
        if self.starts is None and changes.get("starts") is not None:
            defaults["alpha"] = 0.0
        return dataclasses.replace(self, **{**defaults, **changes})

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
                from citc_jax.runs.own import adopt  # It imports JAX, which `--help` must not.

                object.__setattr__(self, name, None)
                home = self.played() if name == "llc_starts" else self
                object.__setattr__(self, name, adopt(name, value, home))
        if "network" in self.own_values and (self.activation, self.init) != ("relu", "uniform"):
            raise UserError("activation and init do not apply to a network of your own")
        self.played()  # The chains' world gets the same checks.


SPECS: dict[str, Spec] = {f.name: f.metadata["spec"] for f in dataclasses.fields(Settings)}
_OWNABLE = [name for name, spec in SPECS.items() if spec.takes_own]
