"""A checkpoint that needs its author's code is refused with the cause, and a loader that works."""

import pickle
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from stable_baselines3 import PPO
from torch import nn

import scrimmage
from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.policy.checkpoints.models import CHOICE, VECTOR, build, fit, mlp, read, saved

pytestmark = pytest.mark.filterwarnings("ignore")

BATCH = torch.randn(9, 5, generator=torch.Generator().manual_seed(0))


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(1, 2, 3)
        self.bn = nn.BatchNorm1d(2)
        self.policy = nn.Linear(6, 4)
        self.value = nn.Linear(6, 1)

    def forward(self, observations):
        hidden = self.bn(self.conv(observations[:, None])).flatten(1)
        return self.policy(hidden), self.value(hidden)


class Distributional(nn.Module):
    def __init__(self, count=51):
        super().__init__()
        self.layers = mlp(5, 8, 4 * count)

    def forward(self, observations):
        return self.layers(observations)


class Sine(nn.Module):
    def forward(self, x):
        return x.sin()


def refusal(source, **options):
    with pytest.raises(ScrimmageError) as refused:
        read(source, **options)
    return refused.value.message


@pytest.fixture
def printed(monkeypatch):
    """The loader at the end of a message, with `network` as the user's own class."""

    def load(message, network=None, **changes):
        monkeypatch.setitem(sys.modules, "model", SimpleNamespace(MyNetwork=network))
        names = {}
        exec(message.partition("\n\n")[2], names)
        names.update(changes)
        return lambda path: names["load"](str(path))

    return load


@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        safetensors.torch.save_file,
        lambda tensors, path: torch.save({"epoch": 3, "model": tensors}, path),
        lambda tensors, path: torch.save(({"net": tensors}, np.float64(1)), path),
        lambda tensors, path: torch.save({f"module.{k}": t for k, t in tensors.items()}, path),
    ],
)
def test_convolutions_are_named_before_any_option_is_asked_for(tmp_path, printed, save):
    network = TwoHeads().eval()
    save(network.state_dict(), tmp_path / "net.pt")
    message = refusal(tmp_path / "net.pt")
    assert "batch norm (" in message
    assert "a convolution (" in message
    assert "actor=" not in message
    assert "activation=" not in message
    loaded = printed(message, TwoHeads)(tmp_path / "net.pt").eval()
    assert torch.equal(loaded(BATCH)[0], network(BATCH)[0])


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ({"lstm": nn.LSTM(5, 8)}, "a recurrent layer (lstm)"),
        ({"mix": nn.MultiheadAttention(8, 2)}, "attention (mix)"),
        ({"norm": nn.LayerNorm(8)}, "a layer norm (norm)"),
        ({"quantile_net": mlp(5, 8, 40)}, "quantiles (quantile_net.0)"),
    ],
)
def test_other_layers_are_named_too(layers, cause):
    network = nn.ModuleDict(layers | {"head": nn.Linear(8, 4), "aux": nn.Linear(8, 1)})
    assert cause in refusal(saved(network.state_dict()))


def test_a_convolution_in_the_critic_is_no_cause():
    network = nn.ModuleDict({"critic": TwoHeads(), "actor": mlp(5, 8, 4)})
    assert "actor=PREFIX" in refusal(saved(network.state_dict()))
    assert read(saved(network.state_dict()), actor="actor", activation="tanh")


@pytest.mark.parametrize("count", [51, 200])
def test_quantiles_and_atoms(tmp_path, printed, count):
    network = Distributional(count)
    torch.save(network.state_dict(), tmp_path / "net.pt")
    outputs = network(BATCH).view(-1, 4, count)
    values = outputs.softmax(2) @ torch.linspace(-10, 10, 51) if count == 51 else outputs.mean(2)
    with pytest.raises(ScrimmageError, match=f"{count} for each action") as misfit:
        fit(read(tmp_path / "net.pt", activation="tanh")[0], VECTOR, CHOICE)

    class Own(Distributional):
        def __init__(self):
            super().__init__(count)

    loaders = [
        printed(refusal(tmp_path / "net.pt"), Own, ACTIONS=4),
        printed(misfit.value.message, Own),
    ]
    for load in loaders:
        assert torch.equal(load(tmp_path / "net.pt")(BATCH).argsort(1), values.argsort(1))


def export(network, path):
    shapes = [{0: torch.export.Dim.DYNAMIC}]
    with path.open("wb") as file:
        torch.export.save(torch.export.export(network, (BATCH,), dynamic_shapes=shapes), file)


@pytest.mark.parametrize(
    ("cause", "save"),
    [
        ("pickled object", torch.save),
        ("TorchScript", lambda network, path: torch.jit.trace(network, BATCH).save(path)),
        (".pt2", export),
    ],
)
def test_files_that_hold_code(tmp_path, printed, cause, save):
    network = mlp(5, 4)
    save(network, tmp_path / "net.pt")
    message = refusal(tmp_path / "net.pt")
    assert cause in message
    assert torch.equal(printed(message)(tmp_path / "net.pt")(BATCH[:3]), network(BATCH[:3]))


@pytest.mark.parametrize(
    ("cause", "name", "save"),
    [
        ("numpy array", "q.npy", np.save),
        ("plain pickle", "q.pkl", lambda path, table: path.write_bytes(pickle.dumps(table))),
    ],
)
def test_q_tables(tmp_path, printed, cause, name, save):
    table = np.arange(12.0).reshape(3, 4)
    save(tmp_path / name, table)
    message = refusal(tmp_path / name)
    assert cause in message
    assert 'head="values"' in message
    assert (printed(message)(tmp_path / name)(np.array([2, 0])) == table[[2, 0]]).all()


@pytest.mark.slow
def test_flax_and_orbax(tmp_path, printed):
    import flax.linen
    import jax
    import orbax.checkpoint as ocp
    import safetensors.flax

    def make():
        return flax.linen.Dense(4)

    variables = make().init(jax.random.key(0), BATCH.numpy())
    (tmp_path / "checkpoint_5").write_bytes(flax.serialization.to_bytes(variables))
    (tmp_path / "params.pkl").write_bytes(pickle.dumps(variables))
    flat = flax.traverse_util.flatten_dict(variables, sep=".")
    safetensors.flax.save_file(flat, tmp_path / "params.safetensors")
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "alone", variables)
    with ocp.CheckpointManager(tmp_path / "managed") as manager:
        manager.save(5, args=ocp.args.StandardSave(variables))
    causes = {"checkpoint_5": "Flax", "params.pkl": "Flax", "params.safetensors": "Flax"}
    for name, cause in (causes | {"alone": "orbax", "managed/5": "orbax"}).items():
        message = refusal(tmp_path / name)
        assert cause in message.partition("\n")[0]
        outputs = printed(message, make)(tmp_path / name)(BATCH.numpy())
        assert (outputs == make().apply(variables, BATCH.numpy())).all()


def write_keras(path):
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("metadata.json", "config.json", "model.weights.h5"):
            archive.writestr(name, "{}")


def write_orbax(path):
    path.mkdir()
    (path / "_METADATA").write_text("{}")


FOLDERS = {
    "batch norm": ("net_{}.pt", lambda path: torch.save(TwoHeads().state_dict(), path)),
    "a Keras model": ("net_{}.keras", write_keras),
    "an HDF5 file": ("net_{}.h5", lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n")),
    "a numpy array": ("q_{}.npy", lambda path: np.save(path, np.eye(2))),
    "a set of numpy arrays": ("q_{}.npz", lambda path: np.savez(path, q=np.eye(2))),
    "as Flax saves": ("checkpoint_{}", lambda path: path.write_bytes(b"\x81\xa6params\x80")),
    "an orbax checkpoint": ("{}", write_orbax),
}


@pytest.mark.parametrize("cause", FOLDERS)
def test_a_folder_gets_its_cause_and_its_loader_once(tmp_path, client, cause):
    name, write = FOLDERS[cause]
    for seed in range(2):
        (tmp_path / f"seed{seed}").mkdir()
        (tmp_path / f"seed{seed}/log.txt").write_text("hello")
        for step in (100, 200, 300):
            write(tmp_path / f"seed{seed}" / name.format(step))
    for attempt in (
        lambda: scrimmage.rank("CartPole-v1", tmp_path),
        lambda: client.compare(f"{tmp_path}/seed{{seed}}", env="CartPole-v1"),
        lambda: client.compare(
            f"{tmp_path}/seed{{seed}}/{name.format('{step}')}", env="CartPole-v1"
        ),
    ):
        with pytest.raises(ScrimmageError) as refused:
            attempt()
        assert refused.value.message.count(cause) == 1
        assert refused.value.message.count("def load(path)") == 1
        assert refused.value.option == "loader"
        compile(refused.value.message.partition("\n\n")[2], "loader.py", "exec")


def test_a_loader_that_fails_on_a_whole_folder_shows_one_traceback(tmp_path):
    for step in range(3):
        np.save(tmp_path / f"table_{step}.npy", np.eye(2) * step)
    with pytest.raises(ScrimmageError) as refused:
        scrimmage.rank("cartpole", tmp_path, loader=lambda path: np.load(f"{path}.old"))
    assert refused.value.message.count("FileNotFoundError") == 1


@pytest.mark.parametrize(
    ("weights", "cause"), [(np.full((18, 9), np.nan), "NaN"), (np.ones((18, 5)), "shape")]
)
def test_a_model_that_fails_in_a_ranking_is_named_by_its_checkpoint(tmp_path, weights, cause):
    def load(path):
        matrix = np.load(path)
        # The two heads come as a list, as they do from Keras.
        return lambda boards: [boards.reshape(-1, 18) @ matrix, np.zeros((len(boards), 1))]

    for step in range(3):
        np.save(tmp_path / f"net_{step}.npy", np.eye(18, 9) * step)
    assert scrimmage.rank("tictactoe", tmp_path, loader=load, head="logits", max_games=30).players
    np.save(tmp_path / "net_1.npy", weights)
    with pytest.raises(ScrimmageError, match=rf"(?s)net_1\.npy.*{cause}.*test_refusals\.py"):
        scrimmage.rank("tictactoe", tmp_path, loader=load, head="logits", max_games=30)


def test_a_stable_baselines3_zip_with_an_activation_of_its_own(tmp_path):
    model = build(PPO, "MlpPolicy", "CartPole-v1", activation_fn=Sine)
    model.save(tmp_path / "model.zip")
    (tmp_path / "for_sb3.py").write_text(refusal(tmp_path / "model.zip").partition("\n\n")[2])
    loader = f"{tmp_path}/for_sb3.py:load"
    run = scrimmage.evaluate("CartPole-v1", tmp_path / "model.zip", loader=loader, head="actions")
    plain = scrimmage.evaluate("CartPole-v1", lambda x: model.predict(x, deterministic=True)[0])
    assert [row.length for row in run.rows] == [row.length for row in plain.rows]
