"""Each command's own absl flags. None is defined globally."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from absl import flags

from citc_jax.config.presets import PRESETS
from citc_jax.config.scopes import Scope
from citc_jax.config.settings import GROUPS, SPECS
from citc_jax.errors import UserError, first_line, require_known
from citc_jax.world.layout import is_inline

Options = dict[str, Any]
"""The flags that were given, by name."""


class Flag(NamedTuple):
    kind: type
    help: str
    read: Callable[[str], Any] | None = None  # from its text, to what the library takes


class Command(NamedTuple):
    action: Callable[[Options], None]
    summary: str
    own_flags: dict[str, Flag]
    scope: Scope | None = None  # each of its settings becomes a flag
    elsewhere: str = ""  # a flag with which the work, and so the device, is another process's


_DEFINERS: dict[type, Callable[..., Any]] = {
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    bool: flags.DEFINE_boolean,
}


_NOT_IN_A_FLAGFILE = {
    r"\s--\w": "two flags",
    r"\s(#|//)": "a comment",
    r"^[\"'“”‘’]|[\"'“”‘’]$": "quotes",
    r"^\s|\s\\$": "a stray space or backslash",
}


def parse(command: Command, arguments: list[str]) -> Options:
    values = flags.FlagValues()
    for section in sections(command).values():
        for name, flag in section.items():
            _DEFINERS[flag.kind](name, None, flag.help, flag_values=values)
    try:
        expanded = values.read_flags_from_files(arguments)
        for line in set(expanded) - set(arguments):
            _require_one_plain_flag(line)
        stray = values(["citc", *expanded])[1:]
    except flags.UnrecognizedFlagError as error:
        require_known("flag", f"--{error.flagname}", [f"--{name}" for name in values])
        raise UserError(first_line(error)) from error
    except (flags.Error, UnicodeDecodeError) as error:
        source = "a flagfile is not UTF-8: " if isinstance(error, UnicodeDecodeError) else ""
        raise UserError(source + first_line(error)) from error
    if stray and stray[0].startswith("\ufeff"):
        raise UserError("a flagfile starts with a byte-order mark: save it as plain UTF-8")
    if stray:
        raise UserError(f"unexpected argument {stray[0]!r}: flags are written --name=value")
    options: Options = {name: values[name].value for name in values if values[name].present}
    for name, value in options.items():
        if value == "":
            raise UserError(f"--{name} needs a value")
        for dashes, other in re.findall(r"(?:^|\s)(--?)(\w+)", value if type(value) is str else ""):
            if other in values or value.startswith("--"):
                raise UserError(f"--{name} needs a value of its own, not the flag {dashes}{other}")
    readers = {name: flag.read for name, flag in command.own_flags.items() if flag.read}
    return {name: readers[name](x) if name in readers else x for name, x in options.items()}


def describe(name: str, command: Command) -> str:
    """The command's help."""
    lines = [f"usage: citc {name} [--flag=value ...] [--flagfile=FILE]", "", command.summary]
    for title, section in sections(command).items():
        lines += ["", f"{title}:"]
        for flag_name, flag in section.items():
            head = f"  --{flag_name}".ljust(26) + " "
            lines.append(flags.text_wrap(flag.help, 100, " " * len(head), firstline_indent=head))
    return "\n".join(lines)


def words(text: str) -> list[str]:
    """A list that is written with commas."""
    if not (listed := [word.strip() for word in text.split(",") if word.strip()]):
        raise UserError(f"{text!r} is an empty list")
    return listed


def steps_or_word(text: str) -> str | list[int]:
    """A list of steps, or else a word such as `all`."""
    listed = re.findall(r"[^,\s]+", text)
    return [int(word) for word in listed] if listed and all(map(str.isdecimal, listed)) else text


def _require_one_plain_flag(line: str) -> None:
    """absl takes all the rest of a flagfile's line as the value."""
    value = line.partition("=")[2]
    for pattern, cause in _NOT_IN_A_FLAGFILE.items():
        if re.search(pattern, value) and not is_inline(value):
            raise UserError(
                f"a flagfile has {cause} in the line {line!r}: each line is one --name=value, with "
                "no quotes, or else a comment"
            )


def sections(command: Command) -> dict[str, dict[str, Flag]]:
    found = {"flags": command.own_flags}
    used = command.scope.names if command.scope else ()
    for title, group in GROUPS.items():
        specs = group.specs().items()
        own = {
            n: Flag(x.kind, setting_help(n)) for n, x in specs if n in used and x.kind is not object
        }
        found |= {title: own} if own else {}
    return found


def setting_help(name: str) -> str:
    spec = SPECS[name]
    choices = f" One of: {', '.join(spec.choices)}." if spec.choices else ""
    paper, demo = (PRESETS[preset].values()[name] for preset in ("paper", "demo"))
    if paper is None:
        return spec.help + choices
    paper, demo = (f"{value:.4g}" if spec.kind is float else value for value in (paper, demo))
    default = f"[{paper}]" if paper == demo else f"[paper {paper}, demo {demo}]"
    return f"{spec.help}{choices} {default}"
