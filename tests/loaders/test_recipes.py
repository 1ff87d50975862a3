"""The manual's loaders, played in the caller's process, against plain loops."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from pettingzoo.classic import connect_four_v3

import scrimmage
from scrimmage import ScrimmageError
from tests.conftest import ROOT
from tests.local.test_objects import episodes_of, plain_loop

RECIPES = ROOT / "examples/loaders"


def recipe(name):
    return f"{RECIPES}/load_{name}.py:load"


@pytest.fixture(autouse=True)
def model_classes(monkeypatch):
    monkeypatch.syspath_prepend(RECIPES)
    torch.manual_seed(0)


def frozen_lake_table():
    """The optimal Q-values, by value iteration."""
    moves = gym.make("FrozenLake-v1").unwrapped.P
    table = np.zeros((16, 4))
    for _ in range(300):
        for state, action in np.ndindex(16, 4):
            table[state, action] = sum(
                chance * (reward + 0.99 * (not ends) * table[after].max())
                for chance, after, reward, ends in moves[state][action]
            )
    return table.astype(np.float32)


def saved_resnet(path):
    """Its batch norm has seen boards, so that it differs between training and evaluation."""
    from resnet import ResNet

    net = ResNet()
    for _ in range(10):
        net(torch.randint(2, (16, 6, 7, 2)).float())
    torch.save(net.state_dict(), path)
    return net.eval()


@pytest.mark.parametrize("path", sorted(RECIPES.glob("load_*.py")), ids=lambda path: path.name)
def test_a_recipe_has_at_most_ten_lines(path):
    assert len(path.read_text().splitlines()) <= 10


def test_a_q_table(tmp_path):
    table = frozen_lake_table()
    np.save(tmp_path / "q_table.npy", table)
    run = scrimmage.evaluate("FrozenLake-v1", tmp_path / "q_table.npy", loader=recipe("q_table"))
    env = gym.make("FrozenLake-v1")
    assert episodes_of(run) == plain_loop(env, lambda state: table[state].argmax(), run.rows)
    assert run.players[0].mean_return > 0.6
    assert any("replay is not promised" in warning for warning in run.warnings)


def test_a_resnet_with_batch_norm_and_two_heads(tmp_path):
    paths = [tmp_path / f"resnet_{step}.pt" for step in range(4)]
    nets = [saved_resnet(path) for path in paths]
    env = connect_four_v3.env()
    for first, second in [(0, 1), (1, 2), (2, 3), (3, 0)]:
        run = scrimmage.evaluate(
            "connect4",
            paths[first],
            paths[second],
            loader=recipe("resnet"),
            actions="greedy",
            fixed_sides=True,
            episodes=2,
        )
        env.reset()
        moves = 0
        while not any(env.terminations.values()):
            seen = env.last()[0]
            board = torch.tensor(seen["observation"][None], dtype=torch.float32)
            logits = nets[second if moves % 2 else first](board)[0][0].detach().numpy()
            env.step(int(np.where(seen["action_mask"], logits, -np.inf).argmax()))
            moves += 1
        assert episodes_of(run) == [(env.rewards["player_0"], moves)] * 2


def test_a_folder_is_ranked_with_its_steps_once_the_head_is_known(tmp_path):
    for step in (100, 200, 300):
        saved_resnet(tmp_path / f"resnet_{step}.pt")
    (tmp_path / "resnet_400.pt").write_bytes(b"cut off")
    (tmp_path / "train.log").write_text("loss 0.3")
    with pytest.raises(ScrimmageError, match='head="values"'):
        scrimmage.rank("connect4", tmp_path, loader=recipe("resnet"))
    ranking = scrimmage.rank(
        "connect4", tmp_path, loader=recipe("resnet"), head="logits", episodes=20
    )
    assert sorted(player.step for player in ranking.players) == [100, 200, 300]
    reasons = {entry.policy.rpartition("/")[2]: entry.reason for entry in ranking.skipped}
    assert reasons["train.log"] == "not a checkpoint"
    assert 'load_resnet.py", line 7, in load' in reasons["resnet_400.pt"]


def test_a_c51_network(tmp_path):
    from networks import c51_layers

    layers = c51_layers(4, 2, 101)
    for weights in layers.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    atoms = torch.linspace(-100, 100, 101)
    weights = {f"network.{name}": tensor for name, tensor in layers.state_dict().items()}
    path = tmp_path / "c51.cleanrl_model"
    torch.save({"model_weights": weights | {"atoms": atoms}, "args": {"n_atoms": 101}}, path)

    def act(observation):
        chances = layers(torch.tensor(observation)).view(2, 101).softmax(1)
        return int((chances * atoms).sum(1).argmax())

    options = {"loader": recipe("c51"), "head": "values", "episodes": 30}
    run = scrimmage.evaluate("CartPole-v1", path, **options)
    assert episodes_of(run) == plain_loop(gym.make("CartPole-v1"), act, run.rows)
    with pytest.raises(ScrimmageError, match="no action distribution"):
        scrimmage.evaluate("CartPole-v1", path, actions="sample", **options)


@pytest.mark.slow
def test_a_flax_mlp_in_a_folder_that_orbax_wrote(tmp_path):
    import jax
    import orbax.checkpoint as ocp
    from flax_mlp import MLP

    mlp = MLP(actions=2)
    params = mlp.init(jax.random.key(3), np.zeros(4))
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "500", params)
    run = scrimmage.evaluate("CartPole-v1", tmp_path / "500", loader=recipe("flax"), episodes=10)
    env = gym.make("CartPole-v1")
    apply = jax.jit(mlp.apply)
    assert episodes_of(run) == plain_loop(env, lambda x: int(apply(params, x).argmax()), run.rows)
    ranking = scrimmage.rank("CartPole-v1", [tmp_path, "random"], loader=recipe("flax"), episodes=4)
    assert {player.step for player in ranking.players} == {500, None}


@pytest.mark.slow
def test_cleanrls_atari_agent(tmp_path):
    import ale_py
    from networks import AtariAgent
    from stable_baselines3.common.atari_wrappers import AtariWrapper

    gym.register_envs(ale_py)
    name = "BoxingNoFrameskip-v4"
    env = AtariWrapper(gym.make(name), clip_reward=False, terminal_on_life_loss=False)
    env = gym.wrappers.TimeLimit(gym.wrappers.FrameStackObservation(env, 4), 300)
    agent = AtariAgent(env.action_space.n)
    for name_of_weights, weights in agent.named_parameters():
        if name_of_weights.endswith("weight"):
            torch.nn.init.kaiming_normal_(weights)
    # With the first screen's logits taken away, its choices follow what moves on the screen.
    first = torch.tensor(env.reset(seed=0)[0][None, ..., 0]) / 255
    agent.actor.bias.data -= agent.actor(agent.network(first))[0].detach()
    torch.save(agent.state_dict(), tmp_path / "agent.cleanrl_model")
    chosen = set()

    def act(frames):
        action = int(agent.actor(agent.network(torch.tensor(frames[None, ..., 0]) / 255)).argmax())
        chosen.add(action)
        return action

    run = scrimmage.evaluate(
        name,
        tmp_path / "agent.cleanrl_model",
        loader=recipe("atari"),
        wrap=["atari", "FrameStackObservation(stack_size=4)"],
        episodes=3,
        max_steps=300,
    )
    assert episodes_of(run) == plain_loop(env, act, run.rows)
    assert len(chosen) > 3
    assert any(row.returns[0] for row in run.rows)


def test_memory_starts_from_the_declared_state_in_every_episode(tmp_path):
    class Recurrent(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = torch.nn.LSTM(3, 8, num_layers=2)
            self.mean = torch.nn.Linear(8, 1)
            self.initial_state = (torch.randn(2, 1, 8), torch.randn(2, 1, 8))

        def forward(self, observations, state):
            features, state = self.lstm(observations[None], state)
            return torch.distributions.Normal(9 * self.mean(features[0]), 1.0), state

    net = Recurrent()
    path = tmp_path / "net.pt"
    path.touch()
    options = {"loader": lambda path: net, "episodes": 20, "max_steps": 12}
    with pytest.raises(ScrimmageError, match='squash="tanh"'):
        scrimmage.evaluate("Pendulum-v1", path, **options)
    run = scrimmage.evaluate("Pendulum-v1", path, squash="tanh", **options)
    expected = []
    for row in run.rows:
        memory = [net.initial_state]

        def act(observation, memory=memory):
            normal, memory[0] = net(torch.tensor(observation[None]), memory[0])
            return 2 * normal.loc[0].tanh().detach().numpy()

        expected += plain_loop(gym.make("Pendulum-v1", max_episode_steps=12), act, [row])
    assert episodes_of(run) == expected


def test_sampling_keeps_to_the_masks_and_to_the_models_chances(tmp_path):
    """Every game begins in the centre or a corner, so those are soon taken and must be masked."""
    path = tmp_path / "logits.npy"
    np.save(path, np.log([1, 1e-9, 1e-9, 1e-9, 3, 1e-9, 1e-9, 1e-9, 1e-9]))
    openings = []

    def load(path):
        def logits(boards):
            one_move = boards[boards.sum(axis=(1, 2, 3)) == 1]
            openings.extend(one_move[:, 1, 1].sum(axis=1))
            return np.tile(np.load(path), (len(boards), 1))

        return logits

    options = {"loader": load, "head": "logits", "episodes": 200}
    run = scrimmage.evaluate("tictactoe", path, path, **options)
    assert len(openings) == 200
    assert np.mean(openings) == pytest.approx(0.75, abs=0.1)
    assert run.rows == scrimmage.evaluate("tictactoe", path, path, **options).rows


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import no_such_module", ["cannot be imported", "line 1", "No module named"]),
        ("def load(path:", ["cannot be imported", "SyntaxError"]),
        ("lode = print", ["has no function load"]),
        ("def load(path):\n    return 1 / 0", ["line 2, in load", "ZeroDivisionError"]),
        ("def load(path):\n    return {}", ["returned a dict"]),
        ("def load(path):\n    return lambda x: x[9999]", ["line 2", "IndexError"]),
        ("def load(path):\n    return lambda x: x", ["line 2", ", 4). For actions", "[rows, 2]"]),
        ("def load(path):\n    return lambda x: x.argmax(1) % 2", ['head="actions"']),
        ("def load(path):\n    return lambda x: None", ["returned a NoneType"]),
    ],
)
def test_a_bad_loader_is_named_with_its_traceback(tmp_path, code, words):
    (tmp_path / "faulty.py").write_text(code)
    (tmp_path / "weights").touch()
    with pytest.raises(ScrimmageError) as caught:
        loader = f"{tmp_path}/faulty.py:load"
        scrimmage.evaluate("CartPole-v1", tmp_path / "weights", loader=loader)
    assert [word for word in ["faulty.py", *words] if word not in caught.value.message] == []
