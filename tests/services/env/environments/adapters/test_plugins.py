import math
import sys
from contextlib import closing

import pytest

from scrimmage.plugins import environment
from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.env.environments.adapters.playing import EXAMPLES, choose, play


def test_the_declared_winner_decides_though_its_return_is_lower(catalog):
    for episode in play(catalog, EnvChoice(id="underdog", task="long"), range(4)):
        assert (episode.returns, episode.winner, episode.reason) == ([12, 4], 1, "checkmate")
        assert episode.turns == [10, 20, 30, 40]
        assert episode.events == [{"type": "upset", "side": 1}]
        assert all(actions[2].tolist() == [1, 0] for actions in episode.actions)


def test_a_cut_off_episode_shows_every_seat_its_last_observation(catalog):
    (episode,) = play(catalog, choose("nim", stones=40), [0], max_steps=1)
    left = episode.observations[0][0][0] - episode.actions[0][0]
    assert episode.last.ravel().tolist() == [left, left]


def test_a_batched_environment(catalog):
    for episode in play(catalog, choose("countdown", longest=4), range(9)):
        assert episode.length == 1 + episode.seed % 4
        assert episode.returns == [sum(actions[0] for actions in episode.actions)]


def test_a_batched_environments_reward_is_paid_once(catalog):
    assert [episode.returns for episode in play(catalog, "advance", range(3))] == [[1]] * 3


def test_perfect_nim_wins_just_where_theory_says(catalog):
    for episode in play(catalog, "nim", range(24), ["bot:perfect"] * 2):
        assert episode.winner == (episode.observations[0][0][0] % 4 == 0)


def test_rock_paper_and_scissors_go_round(catalog):
    for pair in [("paper", "rock"), ("scissors", "paper"), ("rock", "scissors")]:
        (game,) = play(catalog, "openspiel:matrix_rps", [0], [f"bot:{name}" for name in pair])
        assert game.returns == [1, -1]


def test_a_bot_is_offered_only_its_environments(catalog):
    assert catalog.describe(choose("tictactoe")).bots[-1] == "bot:leftmost"
    assert not any(bot.startswith("bot:") for bot in catalog.describe(choose("connect4")).bots)


def test_a_bot_plays_a_built_in_game(catalog):
    (game,) = play(catalog, "tictactoe", [0], ["bot:leftmost"] * 2)
    assert [move for actions in game.actions for move in actions.values()] == list(range(7))
    assert game.winner == 0


@pytest.mark.parametrize(
    ("bot", "cause"), [("bot:broken", "ZeroDivisionError.*unusual.py"), ("bot:fraction", "1.5")]
)
def test_a_faulty_bot_is_an_error_and_no_loss(catalog, bot, cause):
    with pytest.raises(ScrimmageError, match=f"seed 4, step 0: {bot} could not move.*{cause}"):
        play(catalog, "nim", [4], [bot, "random"])


def test_the_external_simulator_plays_with_turns_and_events(catalog):
    games = play(catalog, choose("outposts", players=3), range(4), ["bot:greedy", *["random"] * 2])
    for game in games:
        assert game.turns == sorted(game.turns) and 5 < game.turns[-1] < game.length
        assert {event["side"] for event in game.events} == {0, 1, 2}
        assert game.reason in ("goal reached", "last turn") and game.returns[game.winner] >= 0


@pytest.mark.parametrize(
    ("script", "cause"),
    [("sleep 200", "no answer in 0.5 s"), ("exit 3", "exited with status 3")],
)
def test_a_simulators_failure_carries_its_stderr(monkeypatch, script, cause):
    monkeypatch.setenv("OUTPOSTS_COMMAND", f"sh -c 'read _; echo no licence >&2; {script}'")
    monkeypatch.setenv("OUTPOSTS_TIMEOUT", "0.5" if "sleep" in script else "60")
    with (
        closing(Catalog([str(EXAMPLES / "outposts.py")])) as catalog,
        pytest.raises(ScrimmageError, match=f"(?s)seed 5.*{cause}.*no licence"),
    ):
        play(catalog, "outposts", [5])


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (None, "no such file"),
        ("def broken(:", "SyntaxError.*line 1"),
        ("import os; os._exit(9)", "exited with status 9"),
        ("import scrimmage.plugins as p; p.environment('connect4')(dict)", "built-in name"),
    ],
)
def test_a_plugin_that_cannot_load_says_why(tmp_path, code, cause):
    if code:
        (tmp_path / "mine.py").write_text(code)
    with closing(Catalog([str(tmp_path / "mine.py")])) as catalog:  # noqa: SIM117
        with pytest.raises(ScrimmageError, match=cause):
            catalog.load()


@pytest.mark.parametrize(
    "option", [{"return_bounds": (0, math.inf)}, {"max_slots": 0}, {"tasks": "easy"}], ids=str
)
def test_a_declaration_that_cannot_hold_is_refused(option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        environment("mine", **option)


def test_a_module_is_found_in_the_working_directory(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    with closing(Catalog(["nim"])) as catalog:
        assert catalog.describe(choose("nim")).bots == ("bot:perfect",)


def test_an_entry_point_is_loaded_and_its_code_is_fingerprinted(tmp_path, monkeypatch, catalog):
    version = catalog.describe(choose("nim")).version
    code, package = (EXAMPLES / "nim.py").read_text(), tmp_path / "my_games-1.0.dist-info"
    plain = Catalog().fingerprint
    package.mkdir()
    (package / "METADATA").write_text("Name: my-games\nVersion: 1.0\n")
    points = "[scrimmage.plugins]\ngames = my_games\nbots = my_bots:register\n"
    (package / "entry_points.txt").write_text(points)
    (tmp_path / "my_bots.py").write_text(
        "from scrimmage.plugins import bot\ndef register(): bot('late', env='nim')(print)"
    )
    (tmp_path / "my_games.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Catalog()) as catalog, closing(Catalog()) as late:
        assert catalog.describe(choose("nim")).bots == ("bot:late", "bot:perfect")
        assert catalog.describe(choose("nim")).version == version, "other plug-ins do not count"
        assert plain != catalog.fingerprint == late.fingerprint
        (tmp_path / "my_games.py").write_text(code.replace("21", "22"))
        assert Catalog().fingerprint != catalog.fingerprint
        with pytest.raises(ScrimmageError, match="edited after the worker started"):
            late.load()
