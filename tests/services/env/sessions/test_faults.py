"""Sessions while workers and gateways come and go."""

import signal

import gymnasium
import numpy as np
import pytest

from scrimmage import ScrimmageError
from tests.cluster import Cluster, until
from tests.conftest import ROOT, fetch

PLUGIN = ["--plugin", str(ROOT / "tests/plugins/live.py")]


def session_keys(store):
    return store.keys("scrimmage:session*") + store.keys("scrimmage:job:*")


def owner(cluster, client, session):
    node = cluster.redis().hget(f"scrimmage:session:{session.id}", "owner").decode()
    pid = next(worker.pid for worker in client.status().workers if worker.id == node)
    return next(worker for worker in cluster.workers if worker.process.pid == pid)


@pytest.mark.slow
def test_64_sessions_equal_gymnasium_although_their_worker_is_killed():
    with Cluster(max_sessions=64) as cluster:
        _, doomed = cluster.start("gateway grader", "env")
        client, store, rng = cluster.connect(), cluster.redis(), np.random.default_rng(0)
        envs = [client.make("CartPole-v1") for _ in range(64)]
        with pytest.raises(ScrimmageError, match="64 sessions are open"):
            client.make("CartPole-v1")
        cluster.start("env")

        local = [gymnasium.make("CartPole-v1") for _ in envs]
        for seed, (ours, theirs) in enumerate(zip(envs, local, strict=True)):
            assert (ours.reset(seed=seed)[0] == theirs.reset(seed=seed)[0]).all()
        playing, returns = list(range(64)), np.zeros(64)
        while playing:
            if returns.max() == 10:
                cluster.kill(doomed)
            for index in rng.permutation(playing).tolist():
                action = int(rng.integers(2))
                ours, theirs = envs[index].step(action), local[index].step(action)
                assert (ours[0].tolist(), *ours[1:4]) == (theirs[0].tolist(), *theirs[1:4])
                returns[index] += theirs[1]
                if theirs[2]:
                    playing.remove(index)

        for env, expected in zip(envs, returns, strict=True):
            last = env.session.close()
            assert (last.episodes_done, last.abandoned_episodes) == (1, 0)
            assert last.players[0].mean_return == expected
        assert session_keys(store) == []

        expiring = client.session("CartPole-v1", max_steps=1, idle_seconds=3)
        expiring.reset()
        expiring.step(0)
        until(lambda: session_keys(store) == [])
        until(lambda: not any(w.details.get("sessions") for w in client.status().workers))


@pytest.mark.chaos
def test_a_session_outlives_each_fault():
    with Cluster() as cluster:
        first, second, grader = cluster.start("gateway", "gateway", "grader")
        plain, *_ = cluster.start("env")
        cluster.start("env", "env", arguments=PLUGIN)
        client = cluster.connect(first)
        options = {"num_envs": 8, "autoreset": "same_step", "side": "alternate", "seed": 2}

        def play(disturb):
            session = client.session("tictactoe", **options)
            positions = [session.reset()]
            for step in range(16):
                disturb(step, session, positions[-1])
                positions.append(session.step(positions[-1]["action_mask"].argmax(axis=1)))
            return [p["observation"].tolist() for p in positions], session.episodes()

        paused = []

        def disturb(step, session, position):
            if step == 2:  # Another gateway applies the very step that the client then sends.
                body = {"action": position["action_mask"].argmax(axis=1).tolist(), "seq": step + 2}
                url = f"{second.url}/v1/sessions/{session.id}/step"
                assert fetch(url, "POST", body).status == 200
            elif step == 4:
                cluster.kill(first)
                cluster.restart(first)
            elif step == 6:
                paused.append(owner(cluster, client, session))
                paused[0].process.send_signal(signal.SIGSTOP)
            elif step == 9:  # The second gateway still takes the paused worker for the owner.
                paused[0].process.send_signal(signal.SIGCONT)
                state = fetch(f"{second.url}/v1/sessions/{session.id}/state").json
                assert state["seq"] == position["seq"]
            elif step == 11:
                session.get()
                cluster.kill(grader)
                cluster.restart(grader)
            elif step == 13:
                cluster.kill(cluster.store, signal.SIGTERM)
                cluster.restart(cluster.store)
                until(lambda: len(client.status().workers) == len(cluster.workers))

        assert play(disturb) == play(lambda *_: None)

        declared, undeclared = (client.session(name) for name in ("weather", "climate"))
        with pytest.raises(ScrimmageError, match="not deterministic"):
            declared.fork()
        for session in (declared, undeclared):
            session.reset()
        holders = [owner(cluster, client, session) for session in (declared, undeclared)]
        owners = [worker for worker in cluster.workers if worker in holders]
        assert plain not in owners
        for worker in owners:
            cluster.kill(worker, signal.SIGTERM)
        cluster.restart(*owners)
        for session, cause in ((declared, "not deterministic"), (undeclared, "other observations")):
            with pytest.raises(ScrimmageError, match=cause):
                session.step(0)
            session.reset()
            assert session.step(0)["length"] == 1
            assert (session.get().episodes, session.get().abandoned_episodes) == (0, 1)
