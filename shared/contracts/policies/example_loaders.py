"""The loaders that a refused checkpoint's message offers to copy, one for each kind of file."""

from typing import NamedTuple


class ExampleLoader(NamedTuple):
    code: str
    head: str | None = None
    """The `head` option that goes with it, where the code decides what the outputs are."""

    def offer(self) -> str:
        """The end of a message. The code follows an empty line, unindented, so that it pastes."""
        head = f' with `head="{self.head}"`' if self.head else ""
        return (
            'A loader can play it. Save this as loader.py, adapt it, and pass `loader="loader.py:'
            f'load"`{head}.\n\n{self.code.strip()}'
        )


def torch_load(keys: tuple[str | int, ...] = (), weights_only: bool = True) -> str:
    """The code that reads the state_dict which lies under `keys` in a `torch.save` file."""
    lookups = "".join(f"[{key!r:.100}]" for key in keys)
    return f'torch.load(path, map_location="cpu", weights_only={weights_only}){lookups}'


SAFETENSORS_LOAD = "safetensors.torch.load_file(path)"


_MEMORY = """
    # It is called as network(observations, state), and returns its next state last.
    network.initial_state = torch.zeros(1, 1, 128)  # your own size; a pair of these for an LSTM"""


def _torch_imports(weights: str) -> str:
    safetensors = "import safetensors.torch\n" if weights.startswith("safetensors") else ""
    return f"{safetensors}import torch\nfrom model import MyNetwork  # your own class"


def state_dict(weights: str, prefix: str = "", recurrent: bool = False) -> ExampleLoader:
    """`weights` is the code that reads the state_dict, and `prefix` starts each name in it."""
    if prefix:
        weights += f"\n    weights = {{k.removeprefix({prefix!r}): v for k, v in weights.items()}}"
    return ExampleLoader(f"""
{_torch_imports(weights)}

def load(path):
    weights = {weights}
    network = MyNetwork()
    network.load_state_dict(weights){_MEMORY if recurrent else ""}
    return network  # It gets a batch of observations, shaped as the environment gives them.
""")


def distributional(weights: str, actions: int | None = None, atoms: bool = False) -> ExampleLoader:
    """For a network with many outputs for each action: C51's `atoms`, or else quantiles.

    C51's atoms are evenly spaced, so their indices rank the actions as their returns do.
    """
    means = [
        "return outputs.mean(2)  # quantiles, as in QR-DQN",
        "return outputs.softmax(2) @ torch.arange(outputs.shape[2]).to(outputs)  # C51's logits",
    ]
    chosen, other = reversed(means) if atoms else means
    code = f"""
{_torch_imports(weights)}

ACTIONS = {actions or "...  # how many actions the environment has"}

class Values(MyNetwork):
    def forward(self, observations):
        outputs = super().forward(observations).reshape(len(observations), ACTIONS, -1)
        {chosen}
        # {other}

def load(path):
    network = Values()
    network.load_state_dict({weights})
    return network
"""
    return ExampleLoader(code, "values")


WHOLE_MODULE = ExampleLoader("""
import torch

def load(path):  # This runs the code in the file, and its classes must be importable.
    return torch.load(path, map_location="cpu", weights_only=False)
""")

TORCHSCRIPT = ExampleLoader("""
import torch

def load(path):
    return torch.jit.load(path, map_location="cpu")
""")

TORCH_EXPORT = ExampleLoader("""
import torch

def load(path):  # The program must have been exported with a dynamic batch size.
    with open(path, "rb") as file:
        program = torch.export.load(file).module()
    return lambda observations: program(torch.tensor(observations, dtype=torch.float32))
""")

STABLE_BASELINES3 = ExampleLoader(
    """
from stable_baselines3 import PPO  # the algorithm that saved it

def load(path):  # VecNormalize's scaling and an LSTM's state are yours to add.
    model = PPO.load(path, device="cpu")
    return lambda observations: model.predict(observations, deterministic=True)[0]
""",
    "actions",
)

ONNX = ExampleLoader("""
import onnxruntime

def load(path):
    session = onnxruntime.InferenceSession(path)
    name = session.get_inputs()[0].name
    return lambda observations: session.run(None, {name: observations.astype("float32")})[0]
""")

KERAS = ExampleLoader("""
import keras

def load(path):  # For a file from save_weights, build the model and call its load_weights(path).
    return keras.models.load_model(path, compile=False).predict_on_batch
""")

NUMPY_ARRAY = ExampleLoader(
    """
import numpy as np

def load(path):
    table = np.load(path)  # a Q-table, with a row for each observation
    return lambda observations: table[observations]
""",
    "values",
)

NUMPY_ARRAYS = ExampleLoader("""
import numpy as np

def load(path):
    arrays = dict(np.load(path))
    return lambda observations: observations @ arrays["weight"] + arrays["bias"]  # your own pass
""")

PICKLE = ExampleLoader(
    """
import pickle
import numpy as np

def load(path):  # This runs the code in the file.
    with open(path, "rb") as file:
        table = pickle.load(file)  # a Q-table, with an entry for each observation
    return lambda observations: np.array([table[observation] for observation in observations])
""",
    "values",
)


def _flax(imports: str, variables: str) -> ExampleLoader:
    return ExampleLoader(f"""
{imports}
from model import MyNetwork  # your own Flax module

def load(path):
    {variables}
    network = MyNetwork()  # If you saved a whole TrainState, apply variables["params"] instead.
    return lambda observations: network.apply(variables, observations)
""")


FLAX = _flax(
    "from flax.serialization import msgpack_restore",
    'with open(path, "rb") as file:\n        variables = msgpack_restore(file.read())',
)
FLAX_PICKLE = _flax(
    "import pickle",
    'with open(path, "rb") as file:\n        variables = pickle.load(file)  # This runs its code.',
)
FLAX_SAFETENSORS = _flax(
    "import safetensors.flax\nfrom flax.traverse_util import unflatten_dict",
    'variables = unflatten_dict(safetensors.flax.load_file(path), sep=".")  # your own separator',
)


def orbax(item: str | None) -> ExampleLoader:
    """`item` is the folder in which a CheckpointManager put the parameters of one step."""
    place = "path" if item is None else f"os.path.join(path, {item!r})"
    imports = "import orbax.checkpoint as ocp"
    return _flax(
        imports if item is None else f"import os\n{imports}",
        f"variables = ocp.StandardCheckpointer().restore({place})",
    )
