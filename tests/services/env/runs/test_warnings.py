"""Warnings about episodes reach the job's result, once each, whatever becomes of the grader."""

import sys

import pytest
from typer.testing import CliRunner

from benchmarks.simulated import make_plan
from scrimmage.cli import make_app
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.jobs.plans import Plan
from tests.cluster import Cluster, until

# An env worker that warns of the first episode, of the last, and of every episode.
WORKER = """
import sys
from scrimmage.cli import make_app
from scrimmage.services.env.play.episode_batch import EpisodeBatch

start = EpisodeBatch.start

def start_and_warn(batch, slots, *episodes):
    start(batch, slots, *episodes)
    batch.warn(slots, "Every episode.")
    for number in (0, 599):
        batch.warn(slots[batch.episode[slots] == number], f"Episode {number}: try `openings=4`.")

EpisodeBatch.start = start_and_warn
make_app()(sys.argv[sys.argv.index("serve"):])
"""
FIRST, LAST = (f"Episode {number}: try `openings=4`." for number in (0, 599))


@pytest.mark.slow
def test_warnings_come_from_committed_episodes_and_outlive_the_grader():
    with Cluster() as cluster:
        _, grader = cluster.start("gateway", "grader")
        cluster.start("env", prefix=[sys.executable, "-c", WORKER])
        client = cluster.connect()
        short = client.run("tictactoe", ["random", "random"], episodes=598)
        assert short.warnings == [FIRST, "Every episode."]

        run = client.run("connect4", ["mcts:1000", "random"], episodes=600, wait=False)
        until(lambda: client.get(run).episodes_done)
        cluster.kill(grader)
        halfway = client.get(run)
        assert (halfway.status, halfway.warnings) == ("running", [FIRST, "Every episode."])
        cluster.restart(grader)
        assert client.wait(run).warnings == [FIRST, LAST, "Every episode."]

        shown = CliRunner().invoke(make_app(), ["jobs", "show", run.id, "--url", client.url])
        assert "Warning: Episode 0: try --openings 4.\n" in shown.stdout


def test_admissions_warnings_are_stored_in_the_plan():
    plan = make_plan(2, notes=("Changed.", "Changed."))
    policies = tuple(policy.model_copy(update={"notes": ("Odd.",)}) for policy in plan.policies)
    plan = plan.model_copy(update={"policies": policies})
    assert wire.load(Plan, wire.dump(plan)).warnings() == ["Changed.", "p0, p1: Odd."]
