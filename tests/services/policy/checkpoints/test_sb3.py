"""Every algorithm and policy class, against Stable-Baselines3's own `predict`."""

import io
import json
import zipfile
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, MaskablePPO, RecurrentPPO
from scipy import stats
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.save_util import data_to_json
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from torch import nn

from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.policy.checkpoints.models import (
    CHOICE,
    IMAGE,
    MIXED,
    TORQUE,
    VECTOR,
    Noise,
    Served,
    build,
    read,
    saved,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DEVICES = ("cpu", "torch-cpu")
MULTI = spaces.MultiDiscrete([3, 2, 4])
BITS = spaces.MultiBinary(3)
ALGORITHMS = {
    "PPO": (PPO, CHOICE), "A2C": (A2C, TORQUE), "TRPO": (TRPO, MULTI), "DQN": (DQN, CHOICE),
    "QR-DQN": (QRDQN, CHOICE), "DDPG": (DDPG, TORQUE), "TD3": (TD3, TORQUE), "SAC": (SAC, TORQUE),
    "TQC": (TQC, TORQUE), "MaskablePPO": (MaskablePPO, CHOICE),
    "RecurrentPPO": (RecurrentPPO, TORQUE),
}  # fmt: skip


def assert_plays_alike(model, env, wrapped=None, source=None, **options):
    """We see `env`'s raw observations; the model sees them through `wrapped`."""
    source = source or saved(model)
    both = [Served(source, env.observation_space, env.action_space, d, **options) for d in DEVICES]
    wrapped = wrapped or DummyVecEnv([lambda: deepcopy(env)])
    taken = []
    for seed in range(3):
        wrapped.seed(seed)
        seen, (raw, _), state, done = wrapped.reset(), env.reset(seed=seed), None, False
        for served in both:
            served.reset()
        while not done:
            mask = env.action_masks() if isinstance(model, MaskablePPO) else None
            extra = {} if mask is None else {"action_masks": mask}
            expected, state = model.predict(seen, state, deterministic=True, **extra)
            for served in both:
                np.testing.assert_allclose(served.step(raw, mask), expected[0], atol=1e-4)
            taken.append(expected[0])
            seen = wrapped.step(expected)[0]
            raw, _, terminated, truncated, _ = env.step(expected[0])
            done = terminated or truncated
    assert len(np.unique(taken, axis=0)) > 1, "a constant action would prove nothing"
    return both[0].info


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize(
    ("kind", "space"), [("Mlp", VECTOR), ("Cnn", IMAGE), ("MultiInput", MIXED)]
)
def test_greedy_actions(name, kind, space):
    algorithm, actions = ALGORITHMS[name]
    recurrent = {"lstm_hidden_size": 8} if algorithm is RecurrentPPO else {}
    policy = f"{kind}{'Lstm' if recurrent else ''}Policy"
    model = build(algorithm, policy, Noise(space, actions), **recurrent)
    assert assert_plays_alike(model, Noise(space, actions)).algorithm == name


@pytest.mark.parametrize(
    ("algorithm", "policy", "observations", "actions", "kwargs"),
    [
        (PPO, "MlpPolicy", VECTOR, BITS, {}),
        (PPO, "MlpPolicy", spaces.Discrete(9), MULTI, {"net_arch": []}),
        (PPO, "MlpPolicy", MULTI, TORQUE, {"net_arch": {"pi": [9] * 7, "vf": [3]}}),
        (PPO, "MlpPolicy", IMAGE, CHOICE, {}),
        (PPO, "MlpPolicy", spaces.Box(0, 1, (6, 7, 2), np.int8), CHOICE, {}),
        (PPO, "MlpPolicy", VECTOR, spaces.Box(-1, 1, (2, 2)), {}),
        (PPO, "CnnPolicy", spaces.Box(0, 255, (2, 36, 36), np.uint8), TORQUE, {}),
        (PPO, "CnnPolicy", spaces.Box(0, 1, (2, 36, 36)), TORQUE, {"normalize_images": False}),
        (PPO, "CnnPolicy", IMAGE, TORQUE, {"share_features_extractor": False}),
        (PPO, "MlpPolicy", VECTOR, TORQUE, {"use_sde": True, "squash_output": True}),
        (SAC, "MlpPolicy", VECTOR, TORQUE, {"use_sde": True, "clip_mean": 0.5}),
        (TQC, "MlpPolicy", VECTOR, TORQUE, {"use_sde": True, "clip_mean": 0.0}),
        (SAC, "MlpPolicy", VECTOR, TORQUE, {"net_arch": []}),
        (TD3, "MlpPolicy", VECTOR, TORQUE, {"net_arch": {"pi": [8], "qf": [4, 4]}}),
        (MaskablePPO, "MlpPolicy", VECTOR, MULTI, {}),
        (MaskablePPO, "MlpPolicy", VECTOR, BITS, {}),
        (RecurrentPPO, "MlpLstmPolicy", VECTOR, CHOICE, {"n_lstm_layers": 2}),
        (ARS, "MlpPolicy", VECTOR, TORQUE, {}),
        (ARS, "LinearPolicy", VECTOR, TORQUE, {}),
    ],
)
def test_spaces_and_architectures(algorithm, policy, observations, actions, kwargs):
    model = build(algorithm, policy, Noise(observations, actions), **kwargs)
    assert_plays_alike(model, Noise(observations, actions))


@pytest.mark.parametrize(
    "name",
    "Tanh ReLU LeakyReLU PReLU RReLU ELU SELU CELU GELU SiLU Mish Sigmoid Softplus Softsign ReLU6 "  # noqa: SIM905
    "Hardtanh Hardswish Hardsigmoid LogSigmoid Tanhshrink Softshrink Hardshrink Identity".split(),
)
def test_activations(name):
    env = Noise(VECTOR, spaces.Box(-50, 50, (2,)))
    model = build(PPO, "MlpPolicy", env, activation_fn=getattr(nn, name), net_arch=[19, 13])
    assert_plays_alike(model, env)
    served = Served(saved(model), env.observation_space, env.action_space)
    observations = np.random.default_rng(0).normal(size=(70, 5)).astype(np.float32)
    alone = np.concatenate([served.greedy([row]) for row in observations])
    np.testing.assert_array_equal(served.greedy(observations), alone)


def repacked(model, tensors, **fields):
    """The model's zip, with other tensors in torch's old format, and more fields pickled."""
    data = json.loads(zipfile.ZipFile(io.BytesIO(saved(model))).read("data"))
    old = io.BytesIO()
    with zipfile.ZipFile(old, "w") as archive:
        archive.writestr("data", json.dumps(data | json.loads(data_to_json(fields))))
        archive.writestr("policy.pth", saved(tensors, _use_new_zipfile_serialization=False))
    return old.getvalue()


def test_layers_shared_with_the_critic_as_before_version_1_8():
    model = build(PPO, "MlpPolicy", Noise())
    tensors = {
        name.replace("policy_net.0", "shared_net.0").replace("policy_net.2", "policy_net.0"): tensor
        for name, tensor in model.policy.state_dict().items()
    }
    assert_plays_alike(model, Noise(), source=repacked(model, tensors))


def test_a_linear_ars_policy_as_before_version_1_7():
    model = build(ARS, "LinearPolicy", Noise())
    tensors = {"action_net.weight": model.policy.action_net[0].weight}
    source = repacked(model, tensors, num_timesteps=np.int64(70))
    assert assert_plays_alike(model, Noise(), source=source).step == 70


def test_gsde_noise_drawn_from_the_observation_leaves_the_means():
    env = Noise(VECTOR, TORQUE)
    model = build(SAC, "MlpPolicy", env, use_sde=True)
    tensors = model.policy.state_dict()
    tensors["actor.log_std"] = tensors["actor.log_std"][:5]  # As with sde_net_arch=[].
    assert not assert_plays_alike(model, env, source=repacked(model, tensors)).can_sample


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("algorithm", "actions", "kwargs"),
    [
        (PPO, CHOICE, {}),
        (A2C, MULTI, {}),
        (TRPO, BITS, {}),
        (MaskablePPO, MULTI, {}),
        (PPO, TORQUE, {}),
        (RecurrentPPO, TORQUE, {"lstm_hidden_size": 8}),
        (PPO, TORQUE, {"use_sde": True, "use_expln": True, "full_std": False}),
        (SAC, TORQUE, {}),
        (TQC, TORQUE, {"use_sde": True}),
    ],
)
def test_sampled_actions_follow_the_same_distribution(algorithm, actions, kwargs, device):
    count = 8000
    env = Noise(VECTOR, actions)
    model = build(
        algorithm, "MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy", env, **kwargs
    )
    observation, _ = env.reset(seed=1)
    mask = env.action_masks() if algorithm is MaskablePPO else None
    ours = Served(saved(model), VECTOR, actions, device).sample(observation, count, mask)
    if model.use_sde:
        getattr(model.policy, "actor", model.policy).reset_noise(count)
    extra = {} if mask is None else {"action_masks": np.tile(mask, (count, 1))}
    theirs = model.predict(np.tile(observation, (count, 1)), **extra)[0].reshape(count, -1)
    mix = np.random.default_rng(0).normal(size=(ours.shape[1], 1))
    for projection in (*np.eye(ours.shape[1]), mix[:, 0]):
        samples = [(sample.astype(float) @ projection).round(4) for sample in (ours, theirs)]
        assert stats.ks_2samp(*samples, method="asymp").pvalue > 1e-4
    assert len(np.unique(ours, axis=0)) > 1


def warmed(wrapped):
    wrapped.reset()
    for _ in range(20):
        wrapped.step(np.array([wrapped.action_space.sample()]))
    wrapped.training = False
    return wrapped


SKEWED = spaces.Box(np.float32([0, -0.1, 5]), np.float32([10, 0.1, 6]))
PARTS = spaces.Dict({"a": SKEWED, "b": VECTOR})
GREY = spaces.Box(0, 255, (36, 36, 1), np.uint8)


@pytest.mark.parametrize(
    ("policy", "space", "wrap"),
    [
        ("Mlp", SKEWED, lambda env: warmed(VecNormalize(env, clip_obs=1.2, epsilon=0.01))),
        ("Mlp", SKEWED, lambda env: warmed(VecNormalize(env, norm_obs=False))),
        ("MultiInput", PARTS, lambda env: warmed(VecNormalize(env, norm_obs_keys=["a"]))),
        ("Mlp", SKEWED, lambda env: VecFrameStack(env, 3)),
        ("Mlp", spaces.Box(-1, 1, (2, 3)), lambda env: VecFrameStack(env, 2)),
        ("Mlp", SKEWED, lambda env: VecFrameStack(warmed(VecNormalize(env)), 3)),
        ("Mlp", SKEWED, lambda env: warmed(VecNormalize(VecFrameStack(env, 3)))),
        ("MlpLstm", SKEWED, lambda env: VecFrameStack(env, 2)),
        ("Cnn", GREY, lambda env: VecFrameStack(env, 4)),
        ("Cnn", IMAGE, lambda env: VecFrameStack(env, 2)),
        ("MultiInput", spaces.Dict({"a": GREY, "b": VECTOR}), lambda env: VecFrameStack(env, 3)),
    ],
)
def test_a_live_model_brings_its_wrappers(policy, space, wrap):
    wrapped = wrap(DummyVecEnv([lambda: Noise(deepcopy(space), TORQUE)]))
    model = build(RecurrentPPO if "Lstm" in policy else PPO, f"{policy}Policy", wrapped)
    assert_plays_alike(model, Noise(space, TORQUE), wrapped, source=model)


@pytest.mark.parametrize("algorithm", [A2C, SAC])
@pytest.mark.parametrize("normalized", [False, True])
def test_a_zip_that_lacks_its_statistics_is_refused(algorithm, normalized):
    env = DummyVecEnv([lambda: gym.make("MountainCarContinuous-v0")])
    model = build(algorithm, "MlpPolicy", VecNormalize(env) if normalized else env).learn(30)
    if normalized:
        with pytest.raises(ScrimmageError, match=r"VecNormalize.*allow_unnormalized=True"):
            read(saved(model))
    info, _ = read(saved(model), allow_unnormalized=normalized)
    assert (info.step, info.normalization) == (30, None)
    assert any("It was trained under" in note for note in info.notes) == normalized


UNBOUNDED = spaces.Box(-np.inf, np.inf, (2,))
ROWS = np.array([[0.1, 7], [0.4, 3], [0.2, 4], [0.9, 5]])


@pytest.mark.parametrize(
    ("space", "original", "seen", "verdict"),
    [
        (spaces.Box(-1, 1, (2,)), [[np.cos(0.1), np.sin(0.1)]], [[0.45, 0.2]], "refused"),
        (spaces.Box(-1, 1, (2,)), [[np.cos(0.1), np.sin(0.1)]], [[np.cos(2), np.sin(2)]], "raw"),
        (UNBOUNDED, ROWS, (ROWS - [0.5, 4]) / [0.3, 2], "refused"),
        (UNBOUNDED, ROWS, ROWS + 0.5, "doubted"),
        (UNBOUNDED, ROWS, ROWS, "raw"),
        (UNBOUNDED, [[0.3, 5]], [[0.31, 5.2]], "raw"),
        (UNBOUNDED, [[0.3, 5]], [[0.9, 5]], "raw"),
        (UNBOUNDED, [[0.3, 0]], [[0.9, 0]], "doubted"),
    ],
)
def test_what_an_off_policy_zip_betrays_of_vecnormalize(space, original, seen, verdict):
    model = build(DQN, "MlpPolicy", Noise(space))
    model._last_original_obs, model._last_obs = np.float32(original), np.float32(seen)
    if verdict == "refused":
        with pytest.raises(ScrimmageError, match="allow_unnormalized=True"):
            read(saved(model))
    else:
        assert bool(read(saved(model))[0].notes) == (verdict == "doubted")
        assert not read(model)[0].notes


class Doubled(FlattenExtractor):
    def forward(self, observations):
        return 2 * self.flatten(observations)


@pytest.mark.parametrize(
    ("algorithm", "observations", "actions", "kwargs"),
    [
        (PPO, spaces.Discrete(9), MULTI, {}),
        (A2C, IMAGE, TORQUE, {"use_sde": True, "squash_output": True}),
        (MaskablePPO, VECTOR, MULTI, {}),
        (RecurrentPPO, VECTOR, TORQUE, {"lstm_hidden_size": 8}),
        (QRDQN, VECTOR, CHOICE, {}),
        (SAC, VECTOR, TORQUE, {}),
        (TD3, VECTOR, TORQUE, {}),
    ],
)
def test_a_custom_extractor_is_refused_in_a_zip_and_converted_live(
    algorithm, observations, actions, kwargs
):
    policy = "MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy"
    env = Noise(observations, actions)
    model = build(algorithm, policy, deepcopy(env), features_extractor_class=Doubled, **kwargs)
    if algorithm is A2C:
        model.learn(5)
    with pytest.raises(ScrimmageError, match=r"custom feature extractor.*ONNX"):
        read(saved(model))
    info = assert_plays_alike(model, env, source=model)
    assert info.can_sample == (algorithm not in (QRDQN, TD3))


def test_an_activation_with_arguments_is_refused():
    model = build(PPO, "MlpPolicy", Noise(), activation_fn=lambda: nn.LeakyReLU(0.3))
    with pytest.raises(ScrimmageError, match="activation"):
        read(saved(model))


def test_ppo_is_known_without_its_schedules():
    model, file = build(PPO, "MlpPolicy", Noise(VECTOR, CHOICE)), io.BytesIO()
    model.save(file, exclude=["lr_schedule", "clip_range"])
    served = assert_plays_alike(model, Noise(VECTOR, CHOICE), source=file.getvalue())
    assert served.algorithm == "PPO"
