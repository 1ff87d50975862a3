import sys
from contextlib import closing

import pytest

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.env.environments.adapters.playing import choose


def refusal(catalog, choice):
    with pytest.raises(ScrimmageError) as caught:
        catalog.describe(choice)
    return caught.value


def test_it_lists_every_kind(catalog):
    listed = {entry.id for entry in catalog.entries() if not entry.missing}
    assert {"connect4", "nim", "gym:CartPole-v1", "gym:Echo-v0", "openspiel:kuhn_poker"} <= listed
    assert {"pettingzoo:classic/connect_four-v3", "pettingzoo:mpe/simple_tag-v4"} <= listed
    assert catalog.describe(choose("CartPole-v1")).id == "gym:CartPole-v1"


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("conect4", "'connect4'"),
        ("CartPole-v9", "'CartPole-v1'"),
        ("kuhn_poker", "'openspiel:kuhn_poker'"),
        ("simple_tag", "'pettingzoo:mpe/simple_tag-v4'"),
        ("openspiel:kuhn_pokr", "'openspiel:kuhn_poker'"),
        ("", "scrimmage envs"),
    ],
)
def test_an_unknown_id_gets_near_names(catalog, name, hint):
    error = refusal(catalog, choose(name))
    assert (error.code, error.status) == ("unknown_env", 404) and hint in error.message


def test_a_missing_dependency_is_named(catalog):
    lacking = {entry.missing: entry.id for entry in catalog.entries() if entry.missing}
    assert lacking, "nobody installs everything that Gymnasium and PettingZoo can use"
    for requirement, name in lacking.items():
        error = refusal(catalog, choose(name))
        assert error.code == "missing_dependency" and f"install '{requirement}'" in error.message


def test_a_mujoco_id_that_gymnasium_gave_up_gets_its_successor(catalog):
    assert "play HalfCheetah-v4" in refusal(catalog, choose("HalfCheetah-v3")).message


def test_an_id_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "marking.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Catalog()) as catalog:
        for prefix in ("", "gym:", "pettingzoo:", "openspiel:"):
            assert refusal(catalog, choose(f"{prefix}marking:CartPole-v1")).code == "unknown_env"
    assert not (tmp_path / "marker").exists() and "marking" not in sys.modules


@pytest.mark.parametrize(
    "choice",
    [
        choose("Pendulum-v1", xml_file="model"),
        choose("Pendulum-v1", config={"scene": ["../model"]}),
        choose("Pendulum-v1", agent="package.module:Thing"),
        choose("ALE/Pong-v5", game="breakout"),
        choose("pettingzoo:classic/rps-v2", auto_rom_install_path="roms"),
        choose("three-steps", fault="notes.txt"),
        choose("openspiel:efg_game", filename="game"),
        choose("openspiel:efg_game(filename=game)"),
        choose("openspiel:misere(game=efg_game(filename=game))"),
        choose("openspiel:misere", game="zerosum(game=nfg_game(filename=game))"),
        choose("openspiel:misere", game={"name": "efg_game", "filename": "game"}),
        choose("openspiel:misere", game={"name": "efg_game(filename=game)"}),
        choose("openspiel:bargaining", instances_file="deals"),
        choose("openspiel:crossword", puzzles_root="puzzles"),
    ],
    ids=lambda choice: f"{choice.id} {choice.args}",
)
def test_arguments_cannot_name_files_or_modules(catalog, choice):
    error = refusal(catalog, choice)
    assert error.code == "bad_env_args" and "a file or a module" in error.message


def test_ordinary_arguments_pass(catalog):
    lake = catalog.describe(choose("FrozenLake-v1", desc=["SFF", "FHG"], is_slippery=False))
    assert lake.sides[0].observation_space.mask_size == 6
    assert len(catalog.describe(choose("openspiel:kuhn_poker", players=4)).sides) == 4
    assert catalog.describe(choose("CartPole-v1", max_episode_steps=2**63)).max_steps == 2**31 - 1
    repeated = choose("openspiel:repeated_game", stage_game="matrix_rps()", num_repetitions=7)
    assert catalog.describe(repeated).max_steps == 7


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        (choose("CartPole-v1", gravty=3), "gravty"),
        (choose("CartPole-v1", render_mode="human"), "render_mode"),
        (choose("openspiel:kuhn_poker", playrs=3), "playrs"),
        (choose("openspiel:kuhn_poker(players=3)", players=4), "'players' is set by the id"),
        (choose("outposts", players=9), "2, 3 or 4"),
        (EnvChoice(id="CartPole-v1", task="hard"), "no tasks"),
        (EnvChoice(id="underdog", task="hard"), "short, long"),
        (EnvChoice(id="CartPole-v1", wrap="atari"), "no Atari game"),
    ],
)
def test_bad_arguments_are_named(catalog, choice, cause):
    error = refusal(catalog, choice)
    assert error.code == "bad_env_args" and cause in error.message
