"""Crashes change no move that a language model played, although it never repeats itself."""

import itertools
import random
import threading

import pytest

from scrimmage import ScrimmageError
from tests.agents.scripted_server import KEY, Scripted, first_legal, legal_in
from tests.cluster import Cluster, until
from tests.plugins import texts

pytestmark = pytest.mark.slow
AT_ONCE = 8


@pytest.fixture(scope="module")
def cluster(listening):
    # A reply may take longer than a step of foreign code.
    limits = {"model_requests": AT_ONCE, "model_seconds": 20, "step_seconds": 8, "recent_bytes": 0}
    with Cluster(key_m=KEY, **limits) as cluster:
        arguments = ["--model", listening.declared(), "--plugin", texts.__file__]
        cluster.start("gateway", "env", "policy", arguments=arguments)
        cluster.start("grader", archive=cluster.folder / "archive")
        yield cluster


def worker(cluster, role):
    return next(each for each in cluster.workers if each.name.startswith(role))


def test_killing_each_worker_asks_again_only_for_replies_in_flight(cluster, server, request):
    chance, numbers, allowed = random.Random(0), itertools.count(), threading.Semaphore(0)

    class Gate:
        def is_set(self):
            return allowed.acquire(blocking=False)

    def fickle(body):
        text = f"Reply {next(numbers)}. Answer: {chance.choice(legal_in(body)[0])}"
        match chance.randrange(12):
            case 0:
                return Scripted(status=chance.choice([429, 500]), headers={"retry-after-ms": "9"})
            case 1:
                return Scripted(text.partition("Answer")[0], cut_off=True, gate=Gate())
        return Scripted(text, gate=Gate())

    server.follow(fickle)
    client, store = cluster.connect(), cluster.redis()
    run = client.run("openspiel:tic_tac_toe", ["llm:m", "llm:m"], episodes=24, wait=False)
    request.addfinalizer(lambda: client.delete(run))
    key, logged = f"scrimmage:job:{run.id}:replies", {}
    for turn, role in enumerate(("env", "policy", "grader", "gateway"), 1):
        allowed.release(25)
        until(lambda turn=turn: store.hlen(key) == 25 * turn and server.in_flight == AT_ONCE)
        assert logged.items() <= (logged := store.hgetall(key)).items()
        cluster.kill(worker(cluster, role))
        if role == "policy":
            until(lambda: server.in_flight == 0)
        cluster.restart(worker(cluster, role))
    allowed.release(1000)
    run = client.wait(run)

    asked = len(server.requests)
    until(lambda: not store.exists(key))  # The log has moved to the archive.
    replays = [client.replay(run, episode) for episode in range(24)]
    assert all(replay.matches for replay in replays) and len(server.requests) == asked
    played = sorted(entry.reply for replay in replays for entry in replay.transcript)
    assert played == sorted(step.text.strip() for _, _, step in server.replied)
    assert sum(player.replies.total for player in run.players) == len(played)
    # Every request was played, or refused by the server, or in flight when the policy worker died.
    assert asked == len(played) + server.refused + AT_ONCE


def test_a_chat_goes_on_with_its_earlier_turns_after_its_workers_are_killed(cluster, server):
    numbers, last_turn = itertools.count(), threading.Event()

    def numbered(body):
        is_last = body["messages"][-1]["content"] == "Which?"
        return Scripted(f"Reply {next(numbers)}", gate=last_turn if is_last else None)

    server.follow(numbered)
    client = cluster.connect()
    run = client.run("recall", "llm:m", episodes=2, wait=False)
    until(lambda: len(server.requests) == 6)
    chats = [body["messages"] for body in server.requests]
    in_flight = sorted(str(chat) for chat in chats if len(chat) == 5)
    for role in ("env", "policy"):
        cluster.kill(worker(cluster, role))
    until(lambda: server.in_flight == 0)
    for role in ("env", "policy"):
        cluster.restart(worker(cluster, role))
    until(lambda: len(server.requests) == 8)
    last_turn.set()
    run = client.wait(run)
    # The first two replies of each chat came from the log, or these would have other numbers.
    assert sorted(str(body["messages"]) for body in server.requests[6:]) == in_flight
    assert run.players[0].replies.total == 6 and not run.get("restarted_episodes")
    assert sorted(row.reason for row in client.episodes(run)) == ["Reply 6", "Reply 7"]
    assert client.replay(run, 0).matches


def test_a_session_recovers_without_asking_again(cluster, server):
    client = cluster.connect()
    with client.session("tictactoe", opponent="llm:m", side=0) as session:
        session.reset()
        session.step(4)
        cluster.kill(worker(cluster, "env"))
        cluster.restart(worker(cluster, "env"))
        session.step(8)
        assert session.step(7).reason == "three_in_a_row" and len(server.requests) == 3
        assert until(lambda: session.get().get("players"))[1].replies.total == 3


def test_a_recovered_session_still_counts_the_moves_that_were_replaced(cluster, server):
    server.follow(lambda body: Scripted("I pass."))
    client, options = cluster.connect(), {"on_illegal": "random", "max_steps": 4}
    with client.session("tictactoe", opponent="llm:m", **options) as session:
        session.reset()
        free = session.step(4).action_mask.argmax()
        cluster.kill(worker(cluster, "env"))
        cluster.restart(worker(cluster, "env"))
        assert session.step(free).truncated and len(server.requests) == 4
        assert until(lambda: session.get().get("players"))[1].illegal_actions == 2


def test_the_log_goes_with_its_job_and_a_replay_needs_no_policy_worker(cluster, server):
    client, store = cluster.connect(), cluster.redis()
    run = client.run("cartpole", ["llm:m"], episodes=1, keep_seconds=600)
    assert 0 < store.ttl(key := f"scrimmage:job:{run.id}:replies") <= 600
    cluster.kill(worker(cluster, "policy"))
    assert client.replay(run, 0).matches
    client.delete(run)
    assert not store.exists(key)


def test_time_outs_are_retried_until_the_job_fails(server):
    with Cluster(key_m=KEY, model_seconds=1, model_retries=1) as cluster:
        cluster.start("gateway grader env policy", arguments=["--model", server.declared()])
        delays = iter([60, 0, 60, 60])
        server.follow(lambda body: Scripted(first_legal(body).text, delay=next(delays)))
        with pytest.raises(ScrimmageError, match="kept taking over 1 s"):
            cluster.connect().run("cartpole", ["llm:m"], episodes=1)
        assert (len(server.requests), len(server.replied)) == (4, 1)
