"""Every kind of result reads alike in a terminal, a notebook, a file and the gateway's reply."""

import io
import re
from html import unescape

import pytest

from scrimmage.client.rankings import Ranking
from scrimmage.shared.reports.kinds import report_of
from scrimmage.shared.reports.plain_text import write_table
from scrimmage.shared.wording import common_folder

NAME = "<b>[red]a_b|$&`seed=3`"
NAMED = {"policy": "scripted", "name": NAME}
SCORES = [
    {"algorithm": algorithm, "env": "e", "seed": str(seed), "score": seed + len(algorithm)}
    for algorithm in (NAME, "other")
    for seed in range(3)
]
REQUESTS = {
    "runs": {"env": "cartpole", "policies": [NAMED], "episodes": 4, "max_steps": 20},
    "rankings": {"env": "tictactoe", "policies": [NAMED, "random"], "precision": 200},
    "duels": {"env": "tictactoe", "policies": [NAMED, "random"], "max_games": 8},
    "sweeps": {"env": "errand", "policies": [{"policy": "random", "name": NAME}], "episodes": 2}
    | {"sweep": {"wage": [1, 3]}},
    "comparisons": {"scores": SCORES},
}


@pytest.mark.parametrize("kinds", REQUESTS)
def test_every_surface_shows_the_same_cells_and_keeps_names_as_text(client, cli, http, kinds):
    queued = http("POST", f"/v1/{kinds}", REQUESTS[kinds]).json
    assert queued["id"] in str(report_of(queued).parts[-1])
    result = client.wait(queued)
    assert result["id"] == result.id and "report" not in result

    printed = cli("jobs", "show", result.id).stdout
    assert NAME in printed
    html = result._repr_html_()
    assert "<b>[red]" not in html and NAME in unescape(html)
    sent = http("GET", f"/v1/jobs/{result.id}?report=true").json["report"]
    tables = [part for part in sent["parts"] if part["kind"] == "table" and not part["folded"]]
    cells = [cell for table in tables for column in table["columns"] for cell in column["cells"]]
    for cell in filter(None, cells):
        text = f"{cell['text']} {cell.get('interval', '')}".strip()
        assert text in printed and text in repr(result) and f">{text}<" in unescape(html)
        if "value" in cell:
            assert f"| {text} |" in result.to_markdown()
            assert f"${cell['text']}$" in result.to_latex()
    for part in sent["parts"]:
        if part["kind"] != "table" and not part["names_options"]:
            assert part["text"] in printed and part["text"] in repr(result)
    assert result.id not in result.to_markdown() + result.to_latex()
    assert NAME not in result.to_markdown()
    assert NAME not in re.sub(r"(?m)^%.*", "", result.to_latex())


def test_a_notebook_shows_the_first_rows_of_a_long_table_and_a_file_has_all():
    player = {"step": None, "games": 2, "wins": 1, "draws": 0, "tied_for_best": False}
    players = [
        player | {"policy": f"runs/{n}.zip", "elo": 2000 - n, "elo_ci95": [None, 2010]}
        for n in range(70)
    ]
    fields = {"kind": "ranking", "env": "e", "games": 70, "first_side_elo": None, "cycles": []}
    ranking = Ranking(fields, players=players, warnings=["a <b>\x1b[2J"])
    assert "59.zip" in repr(ranking) and "60.zip" not in repr(ranking)
    assert "the first 60 of 70 rows" in ranking._repr_html_()
    assert "Warning: a &lt;b&gt;" in ranking._repr_html_() and "\x1b" not in repr(ranking)
    assert "| 70 | 69.zip | 1931 | below 2010 | 50% | 2 |" in ranking.to_markdown()


@pytest.mark.parametrize(
    ("names", "folder"),
    [
        (["a/b/1.zip", "a/bc/2.zip", "random"], "a/"),
        ([r"C:\runs\1.zip", r"C:\runs\2.zip"], "C:\\runs\\"),
        (["random", "mcts:2"], ""),
        (['bot:reader(book="a/b")', "llm:org/model", "random"], ""),
        (['bot:reader(book="a/b")', "runs/1.zip", "runs/2.zip"], "runs/"),
    ],
)
def test_names_lose_only_the_folder_that_all_files_share(names, folder):
    assert common_folder(names) == folder


def test_a_narrow_terminal_keeps_an_id_on_one_line(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    row = ["7db3ecf11caaac93", "gym:Acrobot-v1", "runs/ppo/seed0/model_8192_steps.zip"]
    write_table(["id", "env", "policies"], [row], 3, terminal)
    assert row[0] in terminal.getvalue() and row[2] not in terminal.getvalue()
