"""The manual against the product: its commands, its links, and the README's output."""

import re
import shlex

import pytest
import typer

from scrimmage.cli import make_app
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def commands(text):
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"^scrimmage (.*)", block.replace("\\\n", " "), re.MULTILINE):
            yield shlex.split(re.split(r" [|&>]", line)[0], comments=True)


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
    """Another kind of CPU may round otherwise, so the figures are not compared."""
    section = next(s for s in PAGES[0].read_text().split("\n## ") if s.startswith(question))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    result = cli(*next(commands(section)))
    assert result.exit_code == 0, result.stderr
    shown = re.search(r"```text\n(.*?)```", section, re.DOTALL)[1]
    assert {*re.findall("[A-Za-z]{3,}", shown)} <= {*re.findall("[A-Za-z]{3,}", result.stdout)}
