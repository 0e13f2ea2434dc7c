"""The commands that work on many runs."""

from citc_jax.cli.flags import Command

COMMANDS: dict[str, Command] = {}
