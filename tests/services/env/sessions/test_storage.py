"""What a session leaves in the store."""

import numpy as np
import pytest

from tests.cluster import Cluster, until


@pytest.fixture(scope="module")
def cluster():
    with Cluster(session_rows=100) as cluster:
        cluster.start("gateway env")
        cluster.start("grader")
        yield cluster


@pytest.mark.slow
def test_grades_count_the_episodes_whose_rows_were_dropped(cluster):
    client, rng, returns = cluster.connect(), np.random.default_rng(0), []
    with client.session("cartpole", num_envs=64, seed=0) as session:
        session.reset()
        for step in range(1, 241):
            time_step = session.step(rng.integers(2, size=64))
            returns += time_step["return"][time_step.terminated].tolist()
            if step % 20 == 0:
                session.get()
            if step == 140:  # The next grader has only the stored totals and the last rows.
                cluster.kill(grader := cluster.workers[-1])
                cluster.restart(grader)
        until(lambda: session.get().episodes_done == len(returns))
        graded, rows = session.get(), session.episodes()
        entries = cluster.redis().xrange(f"scrimmage:job:{session.id}:results")

    assert graded.steps == sum(returns)
    assert graded.players[0].mean_return == pytest.approx(np.mean(returns))
    assert sum(graded.players[0].return_histogram.counts) == len(returns)
    assert graded.notable.best == np.argmax(returns)
    assert 100 <= len(rows) <= 200 < len(returns) / 3
    assert [row.returns[0] for row in rows] == returns[rows[0].episode :]
    assert f"first {rows[0].episode} episodes are no longer kept" in graded.warnings[-1]
    assert int(entries[0][0].split(b"-")[0]) > rows[0].episode


@pytest.mark.parametrize("channels", ["allchannels", "resetchannels"])
def test_steps_take_channels_where_the_server_allows_them(cluster, channels):
    client, store = cluster.connect(), cluster.redis()
    store.execute_command("ACL", "SETUSER", "default", channels)

    def stream_writes():
        return store.info("commandstats")["cmdstat_xadd"]["calls"]

    with client.session("connect4", num_envs=256) as session:
        time_step = session.reset()
        before = stream_writes()
        for _ in range(10):
            time_step = session.step(time_step.action_mask.argmax(axis=1))
        assert time_step.seq == 11
        # One is the log's entry. The call and the reply are the two others.
        assert (stream_writes() - before) // 10 == (1 if channels == "allchannels" else 3)
