"""What holds for all built-in games, a new one included."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from scrimmage.services.env.environments import games
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.env.environments.games.playing import outcomes, play, reasons, start, turns

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())
DOCS = Path(__file__).parents[5] / "docs" / "games"
every_game = pytest.mark.parametrize("game", games.IDS)
strategy_games = pytest.mark.parametrize("game", ["empire", "lanes"])


def lineup(game, *bots):
    return list(bots[: len(games.describe(EnvChoice(id=game)).sides)])


def playthroughs(game, *bots):
    """How four episodes end, and a hash of everything seen, offered and paid on the way."""
    table, digest = start(game, lineup(game, *bots), 4), hashlib.sha256()
    for turn in turns(table):
        for column in (turn.observations, turn.masks, turn.actions, table.frame.reward):
            digest.update(np.round(column.astype(float) * 1e5).astype("<i8").tobytes())
    lengths = outcomes(table).length.tolist()
    return f"{lengths} {' '.join(reasons(table))} {digest.hexdigest()[:16]}"


@every_game
def test_a_version_always_plays_the_same_episodes(game):
    """If a change to the rules or the bot is meant, raise the version and add its entry."""
    version = games.describe(EnvChoice(id=game)).version
    played = [playthroughs(game, "random", "scripted"), playthroughs(game, "scripted", "random")]
    assert played == GOLDEN.get(f"{game}-v{version}")


@every_game
def test_episodes_keep_to_the_spec(game):
    table = start(game, lineup(game, "random", "scripted"), 30)
    spec, frame = table.spec, table.frame
    low, high = spec.sides[0].observation_space.bounds
    for turn in turns(table):
        assert ((low <= turn.observations) & (turn.observations <= high)).all()
        assert {event["type"] for event in table.env.events(0)} <= set(spec.events)
    ended = outcomes(table)
    assert spec.trusted
    assert (
        spec.return_bounds[0] <= ended.returns.min() <= ended.returns.max() <= spec.return_bounds[1]
    )
    assert set(reasons(table)) <= set(table.env.game.reasons)
    assert len(spec.action_names) == spec.sides[0].action_space.mask_size
    assert not frame.acting.any()
    assert not frame.mask.any()


@every_game
@pytest.mark.parametrize("max_steps", [3, None])
def test_every_seat_observes_the_end(game, max_steps):
    table = start(game, lineup(game, "random", "scripted"), max_steps=max_steps)
    for _ in turns(table):
        if table.slot_state.live[0]:
            table.frame.observation[:] = 99
    assert not (table.frame.observation == 99).all(axis=2).any()


@every_game
def test_a_reused_slot_plays_like_a_new_one(game):
    bots = lineup(game, "random", "scripted")
    table = start(game, bots, 8)
    list(turns(table))
    first, slot_state = outcomes(table).digest, table.slot_state
    table.start(
        np.arange(8),
        *(
            column[::-1].copy()
            for column in (slot_state.seed, slot_state.rng_key, slot_state.lineup)
        ),
    )
    list(turns(table))
    np.testing.assert_array_equal(outcomes(table).digest, first[::-1])


@every_game
def test_views_are_plain_json_and_follow_the_game(game):
    table = start(game, lineup(game, "random", "scripted"))
    first = table.env.render(0)
    for _ in turns(table):
        json.dumps([table.env.events(0), table.env.info(0)], allow_nan=False)
    last = table.env.render(0)
    assert json.loads(json.dumps(last["state"], allow_nan=False)) == last["state"]
    assert (first["state"]["reason"], [last["state"]["reason"]]) == (None, reasons(table))
    assert first["text"].splitlines()[1:] != last["text"].splitlines()[1:]
    assert (last["image"].dtype, last["image"].shape) == (np.uint8, (*first["image"].shape[:2], 3))
    assert (first["image"][40:] != last["image"][40:]).any()


@every_game
def test_its_page_names_its_endings_events_and_scene(game):
    env = start(game, lineup(game, "random", "random")).env
    pages = (DOCS / f"{game}.md").read_text() + (DOCS / "README.md").read_text()
    names = [*env.game.reasons, *env.game.arguments, *env.spec.events, *env.render(0)["state"]]
    assert [name for name in names if f"`{name}`" not in pages] == []


@strategy_games
def test_scripted_beats_random(game):
    assert (play(game, ["scripted", "random"], 100).winner == 0).mean() >= 0.9
    assert (play(game, ["random", "scripted"], 100).winner == 1).mean() >= 0.9


@strategy_games
def test_scripted_self_play_is_decided_and_fair(game):
    draws, first, second = np.bincount(play(game, ["scripted"] * 2, 400).winner + 1) / 400
    assert draws <= 0.1
    assert max(first, second) <= 0.65


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"id": "conect4"}, "Did you mean 'connect4'"),
        ({"id": "llm-control", "task": "hrad"}, "Did you mean 'hard'.*easy, medium, hard"),
        ({"id": "cartpole", "task": "easy"}, "no task 'easy'. It has no tasks"),
        ({"id": "cartpole", "wrap": "atari"}, "it is not Gymnasium's"),
        ({"id": "empire", "args": {"max_turn": 5}}, "Did you mean 'max_turns'"),
        ({"id": "llm-control", "args": {"task": "hard"}}, "It has no arguments"),
        *(
            ({"id": "lanes", "args": {"max_turns": value}}, "a whole number from 1 to 10000, not")
            for value in (0, 10_001, 2.5, "9", True, None)
        ),
    ],
)
def test_bad_choices_are_refused_with_a_cure(choice, message):
    with pytest.raises(ScrimmageError, match=message):
        games.describe(EnvChoice(**choice))


def test_all_are_listed():
    listed = {entry.id for entry in games.entries() if entry.description}
    assert listed >= {"cartpole", "tictactoe", "connect4", "llm-control", "empire", "lanes"}
