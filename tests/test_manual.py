"""The manual against the product: its commands, its links, and the output that it shows."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from scrimmage.cli import make_app
from scrimmage.shared.contracts.arguments import arguments_of
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def commands(text):
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"^scrimmage (.*)", block.replace("\\\n", " "), re.MULTILINE):
            yield shlex.split(re.split(r" [|&>]", line)[0], comments=True)


def words(output):
    """Another kind of CPU may round otherwise, so outputs are compared without their figures."""
    return set(re.findall("[A-Za-z]{3,}", output))


def parse(command, arguments):
    """Raises what the command line would for an unknown command, flag or value. Runs nothing."""
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    if subcommands := getattr(command, "commands", None):
        command = subcommands["show" if arguments and arguments[0][0] != "-" else "list"]
    command.make_context(command.name, arguments)


@each_page
def test_every_command_is_one_that_the_command_line_takes(page, monkeypatch):
    monkeypatch.setenv("SCRIMMAGE_REDIS", "redis://store")
    command_line = typer.main.get_command(make_app())
    for arguments in commands(page.read_text()):
        parse(command_line, arguments)
        for player in (name for name in arguments if name.startswith(("bot:", "llm:"))):
            arguments_of(player)


@each_page
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.slow
@pytest.mark.parametrize("question", ["How good is it", "Which is really best", "Is my method"])
def test_the_readmes_questions_get_the_answers_that_it_shows(cli, question, tmp_path, monkeypatch):
    section = next(s for s in PAGES[0].read_text().split("\n## ") if s.startswith(question))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    result = cli(*next(commands(section)))
    assert result.exit_code == 0, result.stderr
    shown = re.search(r"```text\n(.*?)```", section, re.DOTALL)[1]
    assert words(shown) <= words(result.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("guide", ["your-own-model", "your-own-environment", "pull-request"])
def test_a_guides_commands_print_what_it_shows(guide, client, stack_data, tmp_path):
    """Saves the guide's files, and runs each shell block that is followed by its output."""
    text = (ROOT / f"docs/guides/{guide}.md").read_text()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for source, name in re.findall(r"```python\n(# (\S+\.py)\n.*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(source)
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "SCRIMMAGE_DATA": str(stack_data),
    }
    steps = re.findall(r"```sh\n([^`]*)```\n\n```text\n([^`]*)```", text)
    assert steps
    for script, shown in steps:
        done = subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        printed = done.stdout + done.stderr
        assert words(shown) <= words(printed), printed
