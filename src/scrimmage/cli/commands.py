"""What all commands share: groups of options, and how errors end them."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, is_typeddict

import typer

from scrimmage.cli.flags import Flag, flags_of
from scrimmage.cli.help import Command, CommandGroup
from scrimmage.cli.output import error_text, print_json, warn
from scrimmage.shared.contracts.errors import ScrimmageError

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Make a typer command, whose parameters may be groups of flags.

    A parameter whose type is a dataclass stands for all of its fields. One whose type is a
    TypedDict of options stands for their flags, and receives those that were given. The command's
    own parameter replaces an option of the same name.
    """
    signature = inspect.signature(function).parameters
    dataclass_groups: dict[str, Any] = {}
    option_groups: dict[str, list[Flag]] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in signature.items():
        if dataclasses.is_dataclass(parameter.annotation):
            dataclass_groups[name] = parameter.annotation
        elif is_typeddict(parameter.annotation):
            flags = flags_of(parameter.annotation)
            option_groups[name] = [flag for flag in flags if flag.name not in signature]
        else:
            parameters.append(parameter)
    for flags in option_groups.values():
        parameters += [flag.parameter for flag in flags]
    for group in dataclass_groups.values():
        parameters += inspect.signature(group).parameters.values()

    @wraps(function)
    def run(**given: Any) -> None:
        as_json = given.get("json", False)
        loader = given.get("loader")
        for name, group in dataclass_groups.items():
            given[name] = group(**{f.name: given.pop(f.name) for f in dataclasses.fields(group)})
        try:
            for name, flags in option_groups.items():
                given[name] = _take_options(flags, given)
                # `--loader` both installs a loader, and says that it opens the command's files.
                if loader and "loader" in signature[name].annotation.__annotations__:
                    given[name]["loader"] = loader
            function(**given)
        except ScrimmageError as error:
            if as_json:
                print_json(getattr(error, "run", {"error": error.to_json()}))
            warn(f"Error: {error_text(error.to_json())}")
            is_input = error.status < 500 and error.status != 429
            raise typer.Exit(BAD_INPUT if is_input else FAILED) from None
        except KeyboardInterrupt:
            warn("Interrupted.")
            raise typer.Exit(INTERRUPTED) from None

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _take_options(flags: list[Flag], given: dict[str, Any]) -> dict[str, Any]:
    """Remove `flags` from `given`, and return the options that the user set with them."""
    options = {}
    for flag in flags:
        value = given.pop(flag.name)
        if value is not None:
            options[flag.name] = flag.value(value)
    return options


class _ListsByDefault(CommandGroup):
    """`scrimmage jobs` is `scrimmage jobs list`, and `scrimmage jobs ID` is `... show ID`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.commands, *ctx.help_option_names):
            args = ["show" if args and not args[0].startswith("-") else "list", *args]
        return super().parse_args(ctx, args)


class _Resource(typer.Typer):
    def command(self, name: str | None = None, **settings: Any) -> Any:
        return super().command(name, cls=Command, **settings)


def resource(help_: str) -> typer.Typer:
    """A group of commands, among them `list` and `show`."""
    return _Resource(cls=_ListsByDefault, help=help_)
