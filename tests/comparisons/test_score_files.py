"""Scores as people already have them: trees of CSV files, and what SB3 and TensorBoard write."""

import json
import shutil

import numpy as np
import pandas
import pytest

import scrimmage
from scrimmage import ScrimmageError


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def file(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return file


def scores(source, **options):
    """Each run's reported step and score."""
    result = scrimmage.compare_scores(source, normalize="none", **options)
    return {(s.algorithm, s.env, s.seed): (s.step, s.score) for s in result.scores if s.chosen}


def log_scalars(folder, points, number=0, **how):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(f"{folder}/new") as writer:
        writer.add_text("config", "eval/return is the score")
        for step, value in points:
            writer.add_scalar("eval/return", value, step, **how)
            writer.add_scalar("eval/return_std", -1, step + 1)
    (file,) = (folder / "new").iterdir()
    return file.rename(folder / f"events.out.tfevents.{number}.host")


def test_a_pattern_and_a_named_column_read_a_tree_of_curves(cli, write):
    for algo, finals in (("new", (30, 50)), ("old", (1, 2))):
        lines = "".join(f"{seed},{final},900\n{seed},99,80\n" for seed, final in enumerate(finals))
        write(f"results/{algo}/hop.csv", "Run,Return,frame\n" + lines)
    command = ["compare", "--scores", "results/{algo}/{env}.csv", "--normalize", "none", "--json"]
    for flag, cure in (
        ("score=return", "--column score=NAME. Its other columns are: run, return, frame"),
        ("seed=run", "Put {seed} in a pattern, or name its column with --column seed=NAME"),
        ("step=frame", "{step} in a pattern or --column step=NAME"),
    ):
        asked = cli(*command)
        assert asked.exit_code == 2 and cure in " ".join(asked.stderr.split())
        command += ["--column", flag]
    result = json.loads(cli(*command).stdout)
    assert [(a["algorithm"], a["mean"]) for a in result["algorithms"]] == [
        ("new", 40),
        ("old", 1.5),
    ]


def test_a_named_column_replaces_the_one_of_our_name():
    frame = pandas.DataFrame({"agent": ["a"], "method": ["td"], "score": [1], "ret": [7.5]})
    chosen = scores(frame, columns={"algo": "agent", "score": "ret"}, env="hop")
    assert chosen == {("a", "hop", "0"): (None, 7.5)}


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a/1.csv": "task,seed,score\nx,0,1\ny,1,2\n"}, {}, "has no column env"),
        ({"a/1.csv": "algo,score\nb,1\n"}, {}, "line 2: its algo is 'b', but 'a' was given"),
        ({"a/1.csv": "score\n1\n", "a/2.csv": "score\n2\n"}, {}, "duplicate of a/1.csv, line 2"),
        (
            {"a/1.csv": "step,score\n1,1\n5,1\n", "a/2.csv": "step,score\n2,2\n6,2\n"},
            {},
            "a/1.csv and a/2.csv both have a on",
        ),
        ({"a/1.csv": "step,score,t\n1,1,0\n2,1,0\n3,,0\n"}, {}, "line 4: it has no score"),
        ({"a/1.csv": "step,Step,score\n1,2,3\n"}, {}, "two columns are step"),
        ({"a/1.csv": "score\n1\n"}, {"columns": {"step": "frame"}}, "has no column 'frame'"),
        ({"a/1.csv": "score\n1\n"}, {"columns": {"reward": "score"}}, "not 'reward'"),
        ({"a/1.npz": "score\n1\n"}, {}, "Cannot read a/1.npz as SB3's"),
        ({"a/x.tfevents": "step,score\n1,2\n3,4\n"}, {}, "is not a TensorBoard event file"),
        ({"a/1/notes.txt": ""}, {}, "a/1 holds no evaluations.npz"),
    ],
)
def test_what_could_be_read_in_two_ways_is_asked(write, files, options, message):
    for name, text in files.items():
        write(name, text)
    with pytest.raises(ScrimmageError, match=message):
        scores("{algo}/*", **options)


def test_the_files_of_a_real_sb3_training_give_its_own_last_evaluation(tmp_path):
    import gymnasium
    from stable_baselines3 import A2C
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.logger import configure
    from stable_baselines3.common.monitor import Monitor

    last = {}
    for seed in (1, 2):
        folder = str(tmp_path / f"logs/a2c/CartPole-v1_{seed}")
        env = Monitor(gymnasium.make("CartPole-v1", max_episode_steps=30))
        evaluator = EvalCallback(env, n_eval_episodes=3, eval_freq=20, log_path=folder, verbose=0)
        model = A2C("MlpPolicy", "CartPole-v1", seed=seed, device="cpu")
        model.set_logger(configure(folder, ["csv", "tensorboard"]))
        model.learn(50, evaluator, log_interval=1)
        model.logger.close()
        last["a2c", "CartPole-v1", str(seed)] = (40, pytest.approx(evaluator.last_mean_reward))
    run = "logs/{algo}/{env}_{seed}"
    tag = {"score": "eval/mean_reward"}
    assert scores(run) == scores(f"{run}/evaluations.npz") == last
    assert scores(run, columns=tag) == scores(f"{run}/events.*", columns=tag) == last
    assert scores(f"{run}/progress.csv", columns=tag | {"step": "time/total_timesteps"}) == last
    (algorithm,) = scrimmage.compare_scores(run, curves=True).algorithms
    assert algorithm.env_curves["CartPole-v1"].x == [20, 40]
    with pytest.raises(ScrimmageError, match=r"Say which scalar .* are eval/mean_ep_length, eval"):
        scores(f"{run}/events.*")
    with pytest.raises(ScrimmageError, match="Did you mean 'eval/mean_reward'"):
        scores(run, columns={"score": "eval/mean_rewrd"})
    with pytest.raises(ScrimmageError, match="needs the arrays timesteps and successes"):
        scores(run, columns={"score": "successes"})
    with pytest.raises(ScrimmageError, match="may be two training runs"):
        scores("logs/{algo}")


def test_an_npz_file_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "evaluations.npz", timesteps=[1], results=np.array([{}], object))
    with pytest.raises(ScrimmageError, match="Object arrays cannot be loaded"):
        scores("evaluations.npz")


def test_event_files_of_a_resumed_or_killed_run_are_read_and_damaged_ones_refused(tmp_path):
    def last(**options):
        (found,) = scores("{algo}", columns={"score": "eval/return"}, **options).values()
        return found

    log_scalars(tmp_path / "a", [(0, np.nan), (10, 1), (10, 2), (20, 3)], number=9)
    resumed = log_scalars(tmp_path / "a", [(30, 4), (40, 5.5)], number=10, new_style=True)
    assert last() == (40, 5.5)
    with pytest.raises(ScrimmageError, match="step 0: the score nan is not a finite number"):
        last(curves=True)
    whole = resumed.read_bytes()
    resumed.write_bytes(whole[: whole.rindex(np.float32(5.5).tobytes())])
    assert last() == (30, 4)
    resumed.write_bytes(whole.replace(np.float32(5.5).tobytes(), np.float32(6).tobytes()))
    with pytest.raises(ScrimmageError, match="is damaged"):
        last()
    log_scalars(tmp_path / "a", [(20, 7)], number=10)
    with pytest.raises(ScrimmageError, match=r"step 20 has the score 7, and .* has 3"):
        last()
    shutil.copy(resumed.with_name("events.out.tfevents.9.host"), resumed)
    with pytest.raises(ScrimmageError, match="may be two training runs"):
        last()
