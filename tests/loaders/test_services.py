"""Loaders on real services: installing them, every kind of job, and faults."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

import scrimmage
from scrimmage import ScrimmageError
from scrimmage.cli import make_app
from tests.cluster import Cluster, until

SOURCE = Path(__file__).with_name("linear.py")
LOADER = f"{SOURCE}:load"
LOGITS = {"loader": LOADER, "head": "logits"}


def save(path, seed=0, shape=(18, 9), **others):
    path.parent.mkdir(parents=True, exist_ok=True)
    weights = np.random.default_rng(seed).integers(-5, 6, shape).tolist()
    path.write_text(json.dumps({"weights": weights, **others}))
    return path


def outcomes(rows):
    return [(row.seed, row.returns, row.length) for row in rows]


@pytest.fixture
def joined(client, stack_data):
    """A client that brings the loader to the shared stack."""
    with scrimmage.connect(data=stack_data, loaders=[LOADER]) as connected:
        yield connected


@pytest.mark.parametrize(
    ("env", "shape", "others"),
    [("tictactoe", (18, 9), ["random"]), ("gym:Acrobot-v1", (6, 3), [])],
)
def test_the_services_give_the_rows_of_evaluate(joined, tmp_path, env, shape, others):
    path = save(tmp_path / "model_70.bin", shape=shape)
    options = LOGITS | {"episodes": 20, "max_steps": 150, "actions": "sample"}
    run = joined.run(env, [path, *others], **options)
    here = scrimmage.evaluate(env, path, *others, **options)
    assert outcomes(joined.episodes(run)) == outcomes(here.rows)
    assert joined.policy(run.players[0].policy_id).step == 70


def test_every_kind_of_job_takes_a_loader_which_each_process_calls_once(joined, tmp_path):
    logs = [tmp_path / f"calls_{n}.log" for n in range(3)]
    paths = [save(tmp_path / f"run/step_{n}.bin", n, log=str(logs[n])) for n in range(3)]
    ranking = joined.rank("tictactoe", tmp_path / "run", league="loaded", **LOGITS)
    assert len(ranking.players) == 3
    assert joined.duel("tictactoe", *paths[:2], max_games=20, **LOGITS).status == "done"
    assert joined.exploit("tictactoe", paths[0], **LOGITS).players[0].exploitability > 0
    env = joined.make("tictactoe", opponent="league:loaded")
    env.reset(seed=0)
    assert env.step(int(env.action_masks().argmax()))[0].sum() in (2, 3)
    env.close()
    for log in logs:  # A line names the process that loaded the checkpoint.
        calls = log.read_text().splitlines()
        assert len(calls) == len(set(calls)) > 0
    joined.delete_league("loaded")


def test_a_watch_ranks_each_checkpoint_that_arrives(joined, tmp_path):
    with closing(joined.watch("cartpole", tmp_path, loader=LOADER, episodes=4)) as rankings:
        assert next(rankings).players == []
        save(tmp_path / "model_50.bin", shape=(4, 2))
        assert [player.step for player in next(rankings).players] == [50]


def test_runs_in_folders_are_compared(joined, tmp_path):
    for seed, algorithm in enumerate("aabb"):
        folder = tmp_path / f"{algorithm}/seed{seed}/900"
        save(folder / "model.json", seed, shape=(4, 2))
        (folder / "_CHECKPOINT_METADATA").touch()
    result = joined.compare(f"{tmp_path}/{{algo}}/seed{{seed}}", env="cartpole", loader=LOADER)
    assert [score["step"] for score in result["scores"]] == [900] * 4


def test_an_id_comes_from_the_content_and_the_loaders_code(client, stack_data, tmp_path):
    first = save(tmp_path / "a.bin")
    second = save(tmp_path / "b.weights")
    moved = shutil.copy(SOURCE, tmp_path / "moved.py")
    (tmp_path / "linear.py").write_text(SOURCE.read_text().replace("0.002", "0.003"))
    loaders = [LOADER, f"{moved}:load", f"{tmp_path}/linear.py:load"]
    with scrimmage.connect(data=stack_data, loaders=loaders) as joined:
        ids = [joined.upload(first, loader=loader).id for loader in loaders]
        assert ids[0] == ids[1] != ids[2]
        assert joined.upload(second, loader=LOADER).id == ids[0]
        joined.export(ids[0], tmp_path / "exported.safetensors")
        assert joined.upload(tmp_path / "exported.safetensors").id == ids[0]


def test_a_gateway_offers_only_installed_loaders(client, cli, http, stack_data, tmp_path):
    loader = shutil.copy(SOURCE, tmp_path / "uninstalled.py")
    command = ["run", "cartpole", str(save(tmp_path / "m", shape=(4, 2))), "--loader"]
    command.append(f"{loader}:load")
    refused = cli(*command)
    assert refused.exit_code == 2
    assert "no loader 'uninstalled.py:load'" in refused.stderr
    assert CliRunner().invoke(make_app(), [*command, "--data", str(stack_data)]).exit_code == 0
    until(lambda: cli(*command).exit_code == 2, seconds=10)


def test_episodes_are_not_reused_once_the_model_plays_otherwise(client, stack_data, tmp_path):
    """The loader reads a file that no id covers."""
    (tmp_path / "pushing.py").write_text(
        "import numpy as np\n"
        "def load(path):\n"
        f"    return lambda x: x[:, 2:3] * np.load({str(tmp_path / 'sign.npy')!r})\n"
    )
    loader = f"{tmp_path}/pushing.py:load"
    policies = [save(tmp_path / "weights.bin"), "random"]
    means = []
    with scrimmage.connect(data=stack_data, loaders=[loader]) as joined:
        for sign in ([-1, 1], [1, -1]):
            np.save(tmp_path / "sign.npy", sign)
            ranking = joined.rank("cartpole", policies, loader=loader, episodes=20)
            means += [each.mean_return for each in ranking.players if each.policy != "random"]
    assert means[0] > 25 > means[1]


@pytest.mark.slow
@pytest.mark.parametrize("inference", ["auto", "bus"])
def test_a_crash_a_hang_or_nan_fails_only_its_own_job(tmp_path, inference):
    good = save(tmp_path / "good.bin", pause=0.01)
    options = LOGITS | {"episodes": 400}
    expected = outcomes(scrimmage.evaluate("tictactoe", good, "random", **options).rows)
    faults = {
        "crash": r'(?s)Segmentation fault.*linear.py", line \d+ in model',
        "hang": r'(?s)did not answer within 3 s.*linear.py", line \d+ in model',
        "nan": "NaN",
    }
    with Cluster(step_seconds=3) as cluster, ThreadPoolExecutor(1) as thread:
        arguments = [f"--loader={LOADER}", f"--inference={inference}"]
        workers = cluster.start("gateway grader", "env policy", arguments=arguments)
        client = cluster.connect()
        for fault, words in faults.items():
            bad = save(tmp_path / f"{fault}.bin", fault=fault)
            beside = thread.submit(client.run, "tictactoe", [good, "random"], **options)
            with pytest.raises(ScrimmageError, match=words):
                client.run("tictactoe", [bad, "random"], **options)
            assert outcomes(client.episodes(beside.result())) == expected
        assert [worker.exit_status for worker in workers] == [None, None]


@pytest.mark.chaos
def test_killing_each_worker_changes_no_row(tmp_path):
    options = LOGITS | {"episodes": 3000, "actions": "sample", "max_steps": 20}
    # A wrapper keeps the batches small, so that the run outlasts all of the kills.
    options["wrap"] = "FlattenObservation"
    quick = save(tmp_path / "quick.bin", shape=(4, 2))
    expected = outcomes(scrimmage.evaluate("gym:CartPole-v1", quick, **options).rows)
    log = tmp_path / "calls.log"
    slow = save(tmp_path / "slow.bin", shape=(4, 2), pause=0.1, log=str(log))
    with Cluster() as cluster:
        arguments = [f"--loader={LOADER}", "--device=torch-cpu"]
        workers = cluster.start("gateway", "grader", "env", "policy", arguments=arguments)
        client = cluster.connect()
        run = client.run("gym:CartPole-v1", [slow], wait=False, **options)
        until(lambda: client.get(run.id).episodes_done)
        first_child = psutil.Process(int(log.read_text().split()[0]))
        first_child.kill()
        until(lambda: len(log.read_text().splitlines()) == 2)
        second_child = psutil.Process(int(log.read_text().split()[2]))
        for worker in workers:
            assert client.get(run.id).status == "running"
            cluster.kill(worker)
            cluster.restart(worker)
        until(lambda: not second_child.is_running() or second_child.status() == "zombie")
        assert outcomes(client.episodes(client.wait(run.id))) == expected
        assert {*log.read_text().split()[1::2]} == {"cpu"}


@pytest.mark.slow
def test_models_beyond_the_caches_bound_are_freed(tmp_path):
    for index in range(6):
        save(tmp_path / f"run/model_{index}.bin", index, padding="x" * 100_000)
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with Cluster(network_cache_bytes=700_000) as cluster:
        prefix = ["env", f"TMPDIR={scratch}"]
        arguments = [f"--loader={LOADER}"]
        cluster.start("gateway grader", "env policy", arguments=arguments, prefix=prefix)
        ranking = cluster.connect().rank("tictactoe", tmp_path / "run", episodes=20, **LOGITS)
        assert len(ranking.players) == 6
        # A model's checkpoint stays unpacked for exactly as long as the model is loaded.
        until(lambda: len([*scratch.glob("*/*/checkpoint.bin")]) == 3, seconds=10)
