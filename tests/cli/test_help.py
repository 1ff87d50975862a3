"""Every command's help, and shell completion."""

import os
import shlex
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from scrimmage.cli import make_app
from tests.test_manual import parse

APP = make_app()
ROOT = typer.main.get_command(APP)


def every_command(command=ROOT, path=()):
    yield pytest.param(path, command, id=" ".join(path) or "scrimmage")
    for name, below in getattr(command, "commands", {}).items():
        yield from every_command(below, (*path, name))


def help_lines(path, flag):
    result = CliRunner().invoke(
        make_app(path[:1]) if path else APP, [*path, flag], terminal_width=78
    )
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines()


@pytest.mark.parametrize(("path", "command"), [*every_command()])
def test_help_fits_a_screen_and_has_an_example_that_parses(path, command):
    lines = help_lines(path, "--help")
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    program, *example = shlex.split(lines[lines.index("Example:") + 1])
    assert (program, tuple(example[: len(path)])) == ("scrimmage", path)
    parse(ROOT, example)

    everything = "\n".join(help_lines(path, "--help-all"))
    assert "<bool" not in everything + "".join(lines)
    words = everything.replace(",", " ").split()
    for option in command.params:
        if option.param_type_name == "option" and not option.hidden:
            assert option.opts[0] in words


def test_a_shell_completes_commands_and_flags():
    def completions(line):
        asked = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        variables = os.environ | asked | {"_SCRIMMAGE_COMPLETE": "complete_bash"}
        return subprocess.check_output([sys.executable, "-m", "scrimmage"], env=variables).split()

    assert completions("scrimmage ra") == [b"rank"]
    assert completions("scrimmage duel --not") == [b"--not-worse"]
