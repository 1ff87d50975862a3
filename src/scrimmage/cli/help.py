"""`--help`, which shows an example and the common options, and `--help-all`, which shows all."""

import inspect
import re
from collections import defaultdict
from contextvars import ContextVar
from typing import Any

from typer.core import TyperCommand, TyperGroup

from scrimmage.cli.examples import GUIDES

HELP_FLAGS = ["-h", "--help", "--help-all"]
command_line: ContextVar[list[str]] = ContextVar("command_line")
"""The words of the command that is running, from `scrimmage` on."""
_FLAG_COLUMN = 24


class _KeepsArguments:
    """A base of commands and groups, which sets `command_line`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command_line.set(["scrimmage", *_path(ctx), *args])
        return super().parse_args(ctx, args)  # type: ignore[misc]


class Command(_KeepsArguments, TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        shows_all = "--help-all" in command_line.get([])
        _write_start(self, ctx, formatter)
        common = GUIDES[" ".join(_path(ctx))].options.split()
        shown = [each for each in self.params if not getattr(each, "hidden", False)]
        arguments = [each for each in shown if each.param_type_name == "argument"]
        options = [each for each in shown if each.param_type_name == "option"]
        if shows_all:
            panels = defaultdict(list, Arguments=arguments, Options=[])
            for option in options:
                panels[getattr(option, "rich_help_panel", None) or "Options"].append(option)
            for heading, own in panels.items():
                _write_section(formatter, heading, [_row(ctx, each, in_full=True) for each in own])
            return
        by_flag = {flag: option for option in options for flag in option.opts}
        rows = [_row(ctx, each, in_full=False) for each in (*arguments, *map(by_flag.get, common))]
        rows.append(("--help-all", f"Show all {len(options)} options, in full."))
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_dl(rows, col_max=_FLAG_COLUMN)


class CommandGroup(_KeepsArguments, TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_start(self, ctx, formatter)
        rows = [(name, _first_sentence(each.help)) for name, each in self.commands.items()]
        shows_all = "--help-all" in command_line.get([])
        options = [each for each in self.params if shows_all or each.name != "show_completion"]
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_dl(rows)
            if options:
                formatter.write_dl([_row(ctx, each, in_full=False) for each in options])


def _path(ctx: Any) -> list[str]:
    """Such as `["jobs", "show"]`."""
    return [*_path(ctx.parent), ctx.info_name] if ctx.parent else []


def _write_start(command: Any, ctx: Any, formatter: Any) -> None:
    arguments = (_argument(each) for each in command.params if each.param_type_name == "argument")
    words = ["COMMAND"] if isinstance(command, CommandGroup) else [*arguments]
    formatter.write_usage(" ".join(["scrimmage", *_path(ctx)]), " ".join([*words, "[OPTIONS]"]))
    formatter.write_text(inspect.cleandoc(command.help or ""))
    formatter.write(f"\nExample:\n  scrimmage {GUIDES[' '.join(_path(ctx))].example}\n")


def _write_section(formatter: Any, heading: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        with formatter.section(heading):
            formatter.write_dl(rows, col_max=_FLAG_COLUMN)


def _argument(argument: Any) -> str:
    name = argument.metavar or argument.name.upper() + ("..." if argument.nargs == -1 else "")
    return name if argument.required else f"[{name}]"


def _row(ctx: Any, parameter: Any, in_full: bool) -> tuple[str, str]:
    text = parameter.help or ""
    if parameter.param_type_name == "argument":
        return _argument(parameter), text
    flags = ", ".join(parameter.opts)
    if not parameter.is_flag:
        flags += f" {parameter.metavar or _value_name(ctx, parameter)}"
    notes = []
    if in_full and parameter.envvar:
        notes.append(f"Also {parameter.envvar}.")
    default = parameter.show_default
    if not isinstance(default, str):
        default = None if parameter.is_flag else parameter.default
    if default is not None:
        notes.append(f"Default: {default}.")
    return flags, " ".join([text if in_full else _first_sentence(text), *notes])


def _value_name(ctx: Any, option: Any) -> str:
    """The option's choices, if it has some, and else the last word of its name."""
    _, _, shown = option.get_help_record(ctx)[0].rpartition(" ")
    return shown.strip("<>[]") if "|" in shown else option.name.rpartition("_")[2].upper()


def _first_sentence(text: str | None) -> str:
    return re.split(r"(?<=\.)\s+(?=[A-Z`])", (text or "").strip(), maxsplit=1)[0]
