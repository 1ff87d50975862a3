"""Who plays the other side, and that a replay brings all of it back."""

from collections import Counter

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from sb3_contrib import MaskablePPO, RecurrentPPO

from scrimmage.checkpoints import write_mlp
from tests.cluster import until
from tests.services.policy.checkpoints.models import build


def legal_actions(position, rng):
    return np.argmax(position["action_mask"] * (1 + rng.random(position["action_mask"].shape)), -1)


def test_a_checkpoint_plays_the_moves_that_sb3_would(client):
    with client.make("connect4") as spaces:
        model = build(MaskablePPO, "MlpPolicy", spaces)
    with client.session("connect4", opponent=model, side=1, actions="greedy") as session:
        (move,) = session.reset()["moves"]
        empty = np.zeros(model.observation_space.shape, model.observation_space.dtype)
        assert move["action"] == model.predict(empty, deterministic=True)[0]
        assert move["policy_id"] == client.upload(model).id


def test_a_fork_rebuilds_the_memory_of_a_recurrent_opponent(client):
    with client.make("connect4") as spaces:
        model = build(RecurrentPPO, "MlpLstmPolicy", spaces, lstm_hidden_size=8)
    options = {"opponent": model, "num_envs": 16, "autoreset": "same_step", "actions": "greedy"}
    with client.session("connect4", side="alternate", seed=0, **options) as session:
        rng, position = np.random.default_rng(0), session.reset()
        for _ in range(9):
            position = session.step(legal_actions(position, rng))
        with session.fork() as twin:
            for _ in range(6):
                position = session.step(actions := legal_actions(position, rng))
                assert data_equivalence(twin.step(actions), position, exact=True)


def test_a_fork_keeps_the_count_of_an_opponents_illegal_actions(client):
    corner = write_mlp([(np.zeros((9, 18)), -np.arange(9.0))])
    options = {"opponent": corner, "masks": "off", "on_illegal": "random", "actions": "greedy"}
    with client.session("tictactoe", seed=0, **options) as session:
        session.reset()
        position = session.step(0)
        with session.fork() as twin:
            while not position["terminated"]:
                position = session.step(action := int(position["action_mask"].argmax()))
                twin.step(action)
            counts = {each.get().players[1].illegal_actions for each in (session, twin)}
            assert counts == {position["length"] // 2}


@pytest.mark.parametrize(
    ("name", "autoreset"),
    [("tictactoe", "same_step"), ("tictactoe", "next_step"), ("empire", "same_step")],
)
def test_a_replay_gives_the_last_reply_again_at_every_step(client, name, autoreset):
    options = {"num_envs": 5, "autoreset": autoreset, "details": True, "max_steps": 17}
    with client.session(name, side="alternate", seed=1, **options) as session:
        rng, position = np.random.default_rng(0), session.reset()
        for _ in range(14):
            with session.fork() as twin:
                assert data_equivalence(twin.state(), position, exact=True)
                position = session.step(actions := legal_actions(position, rng))
                assert data_equivalence(twin.step(actions), position, exact=True)
        assert session.get().episodes_done >= 5


def met(session, position, steps):
    """How often each opponent was drawn, while the client played at random."""
    rng, counts = np.random.default_rng(0), Counter()
    for _ in range(steps):
        position = session.step(legal_actions(position, rng))
        counts.update(position["final"]["opponent"] if position["final"] else ())
    return counts


def test_each_draw_of_a_pool(client):
    def share(draw):
        options = {"num_envs": 64, "autoreset": "same_step", "draw": draw, "seed": 0}
        with client.session("tictactoe", opponent=["scripted", "random"], **options) as session:
            counts = met(session, session.reset(), 40)
        return counts["scripted"] / counts.total()

    assert share("latest") == 0
    assert share("uniform") == pytest.approx(0.5, abs=0.08)
    # A random first player scores 0.65 against random, and next to nothing against scripted.
    assert share("prioritised") > 0.7


def test_a_member_that_joins_the_league_is_met(client):
    def join(policy, name):
        client.rank("tictactoe", [{"policy": policy, "name": name}], league="growing", wait=False)

    client.rank("tictactoe", ["random", "mcts:2"], league="growing", wait=False)
    with client.session("tictactoe", opponent="league:growing", draw="latest") as session:
        assert session.reset()["opponent"] == "mcts:2"
        join("scripted", "newcomer")
        until(lambda: session.reset()["opponent"] == "newcomer")
        with session.fork() as twin:
            position = twin.step(4)
        assert position["opponent_id"] == position["moves"][0]["policy_id"] == "scripted"
    client.delete_league("growing")
