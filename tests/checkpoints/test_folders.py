"""What is found beside a checkpoint."""

import pickle
import time
import zipfile
from collections import OrderedDict
from pathlib import Path

import pytest
import yaml
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from scrimmage.checkpoints import find, prepare
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.run_folders import files
from tests.services.policy.checkpoints.models import Noise, build, exported, mlp, read, saved

ATARI = "stable_baselines3.common.atari_wrappers.AtariWrapper"


def lay_out(folder, *names):
    """Zips get the member that marks them as SB3's; other files hold their own name."""
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".zip"):
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("policy.pth", b"")
        else:
            path.write_text(name)
    return folder / names[0]


def zoo_run(folder, **settings):
    checkpoint = lay_out(folder, "rl_model_10_steps.zip", "Pong.zip", "Pong/args.yml")
    (folder / "Pong/config.yml").write_text(yaml.dump(OrderedDict(settings)))
    return checkpoint


@pytest.mark.parametrize(
    ("names", "expected", "shared"),
    [
        (["Env.zip", "Env/vecnormalize.pkl", "best_model.zip"], 1, False),
        (["best_model.zip", "Env/vecnormalize.pkl", "Env.zip"], 1, True),
        (
            ["a_20_steps.zip", "a_vecnormalize_20_steps.pkl", "a_vecnormalize_10_steps.pkl"],
            1,
            False,
        ),
        (["a_20_steps.zip", "a_vecnormalize_10_steps.pkl", "a_10_steps.zip"], None, False),
        (["a_20_steps.zip", "vec_normalize.pkl", "a_10_steps.zip"], 1, True),
        (["ppo-Hopper-v3.zip", "vec_normalize.pkl"], 1, False),
        (["a.zip", "a_vecnormalize.pkl", "b.zip", "b_vecnormalize.pkl"], 1, False),
        (["a_20.zip", "vecnormalize_20.pkl", "vecnormalize_10.pkl", "a_10.zip"], 1, False),
        (["a.zip", "b.zip", "b_vecnormalize.pkl"], None, False),
        (["a.zip", "b.zip", "b/vecnormalize.pkl"], 2, True),
        (["a.zip", "other/vecnormalize.pkl", "other/model.zip"], None, False),
        (["a.zip", "x/vecnormalize.pkl", "y/vecnormalize.pkl"], None, False),
        (["a.onnx", "vecnormalize.pkl"], None, False),
    ],
)
def test_whose_statistics_are_taken(tmp_path, names, expected, shared):
    upload = prepare(lay_out(tmp_path, *names))
    assert upload.normalization == (expected and names[expected].encode())
    assert upload.options.shared_statistics == shared


@pytest.mark.filterwarnings("ignore")
def test_each_checkpoint_of_a_real_run_gets_its_own_statistics(tmp_path):
    env = VecNormalize(DummyVecEnv([Noise]))
    callback = CheckpointCallback(10, str(tmp_path), save_vecnormalize=True)
    build(A2C, "MlpPolicy", env).learn(20, callback)
    checkpoints, skipped = find(tmp_path)
    assert [why for _, why in skipped] == ["VecNormalize statistics"] * 2
    infos = [read(path)[0] for path in checkpoints]
    assert [(info.step, info.normalization) for info in infos] == [(10, "own"), (20, "own")]
    assert read(checkpoints[0], vecnormalize=skipped[1][0])[0].id != infos[0].id

    build(A2C, "MlpPolicy", Noise()).learn(5).save(tmp_path / "plain.zip")
    (tmp_path / "vecnormalize.pkl").write_bytes(pickle.dumps(env))
    assert read(tmp_path / "plain.zip")[0].normalization is None
    (note,) = read(tmp_path / "plain.zip", vecnormalize=skipped[0][0])[0].notes
    assert "seems trained without" in note
    (alone := tmp_path / "rerun").mkdir()
    for name in ("plain.zip", "vecnormalize.pkl"):
        (alone / name).write_bytes((tmp_path / name).read_bytes())
    with pytest.raises(ScrimmageError, match="an earlier run's"):
        read(alone / "plain.zip")
    assert read(alone / "plain.zip", allow_unnormalized=True)[0].normalization is None
    (tmp_path / "actor.onnx").write_bytes(exported(mlp(5, 4)))
    (tmp_path / "actor.pth").write_bytes(saved(mlp(5, 4).state_dict()))
    for path in tmp_path.glob("actor.*"):
        with pytest.raises(ScrimmageError, match=r"vecnormalize=FILE.*allow_unnormalized=True"):
            read(path)
        assert "vecnormalize=" in read(path, allow_unnormalized=True)[0].notes[0]
        assert read(path, vecnormalize=tmp_path / "vecnormalize.pkl")[0].normalization == "own"


def test_find_orders_naturally_and_says_what_it_skips(tmp_path):
    lay_out(tmp_path, "m_10.pt", "m_9.pt", "optimizer.pt", "log.csv", ".DS_Store", "old/m_1.onnx")
    checkpoints, skipped = find(tmp_path)
    assert [path.name for path in checkpoints] == ["m_9.pt", "m_10.pt", "m_1.onnx"]
    assert [path.name for path, _ in skipped] == ["log.csv", "optimizer.pt"]
    assert prepare(checkpoints[1]).options.step == 10


def test_the_zoo_config_gives_defaults(tmp_path):
    checkpoint = zoo_run(tmp_path, env_wrapper=[ATARI], frame_stack=4, normalize=False)
    options = prepare(checkpoint).options
    assert (options.trained_wrap, options.frame_stack) == ("atari", 4)
    assert options.normalized is False
    assert prepare(zoo_run(tmp_path / "other_tool", lr=1)).options.normalized is None
    assert prepare(checkpoint, frame_stack=2).options.frame_stack == 2


@pytest.mark.parametrize(
    ("wrapper", "wrap"),
    [
        ("sb3_contrib.common.wrappers.TimeFeatureWrapper", "TimeFeature"),
        ([{"utils.wrappers.HistoryWrapper": {"horizon": 3}}, "gym.wrappers.ClipAction"],
         "History(horizon=3),ClipAction"),
        ([{ATARI: {"frame_skip": 1, "clip_reward": False}}], "atari(frame_skip=1)"),
        ({"gymnasium.wrappers.ResizeObservation": {"shape": (8, 8)}},
         "ResizeObservation(shape=[8,8])"),
        ("mine.TimeFeatureWrapper", "mine.TimeFeatureWrapper"),
    ],
)  # fmt: skip
def test_the_zoos_wrappers_are_read(tmp_path, wrapper, wrap):
    checkpoint = zoo_run(tmp_path, env_wrapper=wrapper)
    assert prepare(checkpoint).options.trained_wrap == wrap
    assert prepare(checkpoint, wrap=["ClipAction"]).options.wrap == "ClipAction"
    kept = wrap if wrap.startswith("atari") else None
    assert prepare(checkpoint, ignore_wrappers=True).options.trained_wrap == kept


def test_an_unknown_vector_wrapper_is_refused_by_name(tmp_path):
    with pytest.raises(ScrimmageError, match=r"VecNormalize.*ignore_wrappers"):
        prepare(zoo_run(tmp_path, vec_env_wrapper=VecNormalize))


def test_env_kwargs_are_those_that_the_zoos_enjoy_would_use(tmp_path):
    def found(**options):
        return prepare(checkpoint, **options).options.trained_env_args

    checkpoint = zoo_run(tmp_path, env_kwargs="dict(g=5.0, size=(2, 3))")
    assert found() == {"g": 5.0, "size": [2, 3]}
    (tmp_path / "Pong/args.yml").write_text("env_kwargs: null")
    assert found() == {"g": 5.0, "size": [2, 3]}
    (tmp_path / "Pong/args.yml").write_text("env_kwargs: {g: 2}")
    (tmp_path / "Pong/env_kwargs.yml").write_text("{render_mode: rgb_array, wind: true}")
    assert (found(), found(ignore_wrappers=True)) == ({"g": 2, "wind": True}, {})
    (tmp_path / "Pong/args.yml").write_text("env_kwargs: {f: !!python/object:my.Thing {}}")
    with pytest.raises(ScrimmageError, match=r"args\.yml.*my\.Thing"):
        found()


@pytest.mark.parametrize(
    "text", ["", "\n", "{}", "# Nothing was set.\n", "\ufeffframe_stack: 1\r\n"]
)
def test_a_config_may_be_empty(tmp_path, text):
    checkpoint = zoo_run(tmp_path)
    (tmp_path / "Pong/config.yml").write_text(text)
    assert prepare(checkpoint).options.trained_wrap is None


def test_a_config_that_normalizes_needs_its_statistics(tmp_path):
    prepare(zoo_run(tmp_path, normalize="{'norm_obs': False, 'norm_reward': True}"))
    with pytest.raises(ScrimmageError, match="vecnormalize="):
        prepare(zoo_run(tmp_path, normalize="{'norm_obs': True, 'norm_reward': False}"))


def test_no_yaml_tag_is_run(tmp_path):
    checkpoint = zoo_run(tmp_path)
    tag = f"!!python/object/apply:os.mkdir ['{tmp_path}/marker']"
    (tmp_path / "Pong/config.yml").write_text(f"frame_stack: 3\nseed: {tag}")
    assert prepare(checkpoint).options.frame_stack == 3
    assert not (tmp_path / "marker").exists()


def test_bad_arguments_are_named(tmp_path):
    checkpoint = lay_out(tmp_path, "model.zip")
    with pytest.raises(ScrimmageError, match=r"Did you mean 'model\.zip'"):
        prepare(tmp_path / "modle.zip")
    with pytest.raises(ScrimmageError, match="Did you mean 'frame_stack'"):
        prepare(checkpoint, framestack=4)
    with pytest.raises(ScrimmageError, match="activation cannot be 'swish'"):
        prepare(checkpoint, activation="swish")


def test_a_large_folder_is_listed_once_and_again_when_it_changes(tmp_path, monkeypatch):
    lay_out(tmp_path, *(f"model_{step}_steps.zip" for step in range(20)))
    listed, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda path: listed.append(path) or iterdir(path))
    monkeypatch.setattr(files, "_SETTLED_SECONDS", 0.05)
    time.sleep(0.1)
    assert not any(prepare(path).normalization for path in tmp_path.glob("*.zip"))
    assert listed.count(tmp_path) == 1
    lay_out(tmp_path, name := "model_vecnormalize_7_steps.pkl")
    for pause in (0, 0.1):
        time.sleep(pause)
        assert prepare(tmp_path / "model_7_steps.zip").normalization == name.encode()


def test_checkpoints_are_found_under_any_name(tmp_path):
    import torch
    from stable_baselines3.common.save_util import save_to_zip_file

    from scrimmage.shared.run_folders.trees import find_runs

    run = tmp_path / "seed1"
    run.mkdir()
    weights = torch.nn.Linear(4, 2).state_dict()
    names = ["model_100.pth.tar", "model_200.pkl", "model_300", "model_400.old", "model_500.sb3"]
    for name in (*names[:3], "optimizer_300", "model_600.pt.tmp"):
        torch.save(weights, run / name)
    torch.save(weights, run / names[3], _use_new_zipfile_serialization=False)
    save_to_zip_file(run / names[4], data={}, params={"policy": weights})
    (run / "args.pkl").write_bytes(b"\x80\x04}.")
    (run / "LICENSE").write_text("MIT")
    assert [path.name for path in find(run)[0]] == names
    for pattern in ("seed{seed}", "seed{seed}/*"):
        (found,) = find_runs(tmp_path / pattern)
        assert list(found.steps.values()) == [100, 200, 300, 400, 500]
