"""The TextArena example, with the real package and scripted models of known strength."""

import random
import re
from functools import reduce
from operator import xor

import pytest

import scrimmage
from tests.agents.scripted_server import KEY, Scripted
from tests.conftest import ROOT

pytestmark = pytest.mark.slow


def nim_move(body, chance):
    """The winning move with the chance that its system prompt gives, and else a random one."""
    messages = [message["content"] for message in body["messages"]]
    piles = [int(count) for count in re.findall(r"pile \d: (\d+)", messages[-1])[-3:]]
    moves = [(pile, take) for pile, count in enumerate(piles) for take in range(1, count + 1)]
    balance = reduce(xor, piles)
    winning = [(pile, take) for pile, take in moves if piles[pile] - take == piles[pile] ^ balance]
    knows = chance.random() < float(messages[0])
    return "I take [{} {}].".format(*chance.choice(winning if knows and winning else moves))


def test_models_are_ranked_by_their_true_strength(server, tmp_path, monkeypatch):
    import textarena

    monkeypatch.setenv("SCRIMMAGE_KEY_M", KEY)
    chance = random.Random(0)
    server.follow(lambda body: Scripted(nim_move(body, chance)))
    strongest_first = [f'llm:m(system="{skill}")' for skill in (1.0, 0.6, 0.0)] + ["random"]
    options = {"plugins": [ROOT / "examples/text_arena.py"], "models": [server.declared()]}
    with scrimmage.connect(data=tmp_path, workers=1, **options) as client:
        ranking = client.rank("textarena", strongest_first[::-1], max_games=300, precision=1)
        assert [player.policy for player in ranking.players] == strongest_first

        run = client.run("textarena", strongest_first[1:3], episodes=4)
        for row in client.episodes(run):
            replay = client.replay(run, row.episode)
            assert replay.matches
            env = textarena.make("Nim-v0")
            env.reset(num_players=2, seed=row.seed)
            heard = ["", ""]
            for entry in replay.transcript:
                seat, messages = env.get_observation()
                heard[seat] += "\n" + entry.prompt[-1].content
                assert seat == entry.seat and heard[seat].endswith(messages)
                done, _ = env.step(entry.reply)
            rewards, _ = env.close()
            assert done
            assert [row.returns[side.player] for side in replay.sides] == [rewards[0], rewards[1]]
