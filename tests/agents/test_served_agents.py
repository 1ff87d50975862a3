"""Chunks, closing, restarts and logged actions, with agents that need no real server."""

import asyncio
import threading
from functools import partial

import numpy as np
import pytest

import scrimmage
from scrimmage import ScrimmageError
from scrimmage.plugins import Chunk, ServerFault, bot
from scrimmage.services.env.environments.plugins.registry import BOTS
from scrimmage.services.env.runs import served_episodes
from tests.cluster import until


@pytest.fixture
def served(monkeypatch):
    """Declares an agent as not deterministic, for one test."""
    monkeypatch.setattr(served_episodes, "RETRY_SECONDS", (0, 0, 0))
    before = dict(BOTS)
    yield lambda agent: bot(f"test{len(BOTS)}", deterministic=False)(agent)
    BOTS.clear()
    BOTS.update(before)


def outcomes(run):
    return [(row["seed"], row["length"], row["returns"]) for row in run.rows]


class Alternates:
    """Pushes left, left, right, right, right, and so on."""

    def __init__(self):
        self.step = -1

    def act(self, observation):
        self.step += 1
        return int(self.step % 5 > 1)


def test_a_chunk_is_played_before_the_agent_is_asked_again():
    asked = []
    shared = np.zeros(5, np.int64)

    def chunked(observation):
        asked.append(observation)
        shared[:] = [0, 0, 1, 1, 1]
        return Chunk(shared)

    run = scrimmage.evaluate("cartpole", chunked, episodes=12)
    assert outcomes(run) == outcomes(scrimmage.evaluate("cartpole", Alternates, episodes=12))
    assert len(asked) == sum(-(-row["length"] // 5) for row in run.rows)
    with pytest.raises(ScrimmageError, match="Chunk with no action"):
        scrimmage.evaluate("cartpole", lambda observation: Chunk([]))


def test_an_interrupted_episode_starts_again_with_a_new_agent(served):
    agents = []

    @served
    class Flaky(Alternates):
        def __init__(self):
            super().__init__()
            self.fails = len(agents) in (1, 4, 5)
            self.closed = 0
            agents.append(self)

        async def act(self, observation):
            if self.fails and self.step == 2:
                raise ServerFault("ws://here closed the socket")
            return super().act(observation)

        def close(self):
            self.closed += 1

    run = scrimmage.evaluate("cartpole", Flaky, episodes=12)
    assert outcomes(run) == outcomes(scrimmage.evaluate("cartpole", Alternates, episodes=12))
    assert run.restarted_episodes == 3
    assert "3 episodes started again" in str(run)
    assert [agent.closed for agent in agents] == [1] * 15


def test_a_fault_that_stays_fails_the_job(served):
    calls = []

    def broken(observation):
        calls.append(observation)
        raise ServerFault("ws://here said no")

    with pytest.raises(ScrimmageError, match="ws://here said no"):
        scrimmage.evaluate("cartpole", broken, episodes=1)
    calls.clear()
    with pytest.raises(ScrimmageError, match=r"ws://here said no \(the episode was tried 4 times"):
        scrimmage.evaluate("cartpole", served(broken), episodes=1)
    assert len(calls) == 4


def test_agents_that_block_wait_together(served):
    everyone = threading.Barrier(6)

    def blocks(observation):
        everyone.wait(timeout=60)
        return 0

    assert scrimmage.evaluate("cartpole", served(blocks), episodes=6, max_steps=3).steps == 18


def test_two_async_bots_of_one_batch_wait_together():
    asked = [asyncio.Event(), asyncio.Event()]

    async def waits_for_the_other(own, observation, mask):
        asked[own].set()
        await asyncio.wait_for(asked[1 - own].wait(), 60)
        return mask.argmax()

    players = [partial(waits_for_the_other, own) for own in (0, 1)]
    assert scrimmage.evaluate("tictactoe", *players, episodes=2, max_steps=2).steps == 4


def test_a_slow_episode_does_not_hold_up_the_others(served):
    agents = []
    others_ended = asyncio.Event()

    @served
    class OneIsSlow:
        def __init__(self):
            agents.append(self)

        async def act(self, observation):
            if self is agents[0]:
                await asyncio.wait_for(others_ended.wait(), 60)
            return 0

        def close(self):
            others_ended.set()

    assert scrimmage.evaluate("cartpole", OneIsSlow, episodes=3).episodes_done == 3


def test_logged_actions_replay_and_are_never_reused(client):
    runs = [client.run("tictactoe", ["bot:unseeded", "mcts:4"], episodes=20) for _ in range(2)]
    assert client.episodes(runs[0]) != client.episodes(runs[1])
    assert not runs[1].get("reused_episodes")
    assert all(client.replay(runs[0], episode).matches for episode in (0, 1, 19))


def test_equal_games_of_such_an_agent_are_not_counted_as_one(client):
    assert client.run("tictactoe", ["bot:first-legal"] * 2, episodes=12).distinct_episodes == 12


def test_a_session_against_such_an_agent_promises_no_replay(client):
    with client.session("tictactoe", opponent="bot:unseeded") as session:
        session.reset()
        with pytest.raises(ScrimmageError, match="bot:unseeded says that it is not deterministic"):
            session.fork()


@pytest.mark.parametrize("then", ["play", "raise", "wait"])
def test_agents_are_closed_however_the_job_ends(client, gate, then):
    agent = f"bot:holder(gate='{gate.name}',then='{then}')"
    run = client.run("cartpole", agent, episodes=4, max_steps=3, wait=False)
    if then == "wait":
        until(lambda: len(list(gate.glob("*.open"))) == 4)
        client.cancel(run)
    status = {"play": "done", "raise": "failed", "wait": "cancelled"}[then]
    until(lambda: client.get(run).status == status)
    until(lambda: list(gate.glob("*.closed")) and not list(gate.glob("*.open")))
