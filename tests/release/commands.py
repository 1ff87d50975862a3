"""The commands with their flags and arguments, and the changes that would break a script."""

import typer

from tests.conftest import app


def describe(command=None, path="scrimmage"):
    """`{command: {flag: facts}}`. An argument goes by its position, as `#0`."""
    command = command or typer.main.get_command(app)
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    own = {f"#{position}": _facts(argument) for position, argument in enumerate(arguments)}
    for option in command.params:
        if option.param_type_name == "option" and not option.hidden:
            own |= dict.fromkeys([*option.opts, *option.secondary_opts], _facts(option))
    described = {path: own}
    for name, child in getattr(command, "commands", {}).items():
        described |= describe(child, f"{path} {name}")
    return described


def _facts(parameter):
    facts = {
        "values": 0 if getattr(parameter, "is_flag", False) else parameter.nargs,
        "required": parameter.required,
        "repeats": parameter.multiple,
        "default": getattr(parameter.default, "value", parameter.default),
    }
    if not isinstance(facts["default"], str | int | float):
        del facts["default"]
    return {name: fact for name, fact in facts.items() if fact is not False}


def breaks(then, now):
    for command, old in then.items():
        if command not in now:
            yield f"{command} is gone"
            continue
        new = now[command]
        for flag, was in old.items():
            if flag not in new:
                yield f"{command} {flag} is gone"
                continue
            for fact in ("values", "repeats", "default"):
                if fact in was and new[flag].get(fact) != was[fact]:
                    yield f"{command} {flag} differs in its {fact}"
        for flag, facts in new.items():
            if facts.get("required") and not old.get(flag, {}).get("required"):
                yield f"{command} {flag} is newly required"
