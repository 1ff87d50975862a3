"""Which engine runs a network on each device."""

from importlib.util import find_spec

from scrimmage.services.policy.engines.threaded import ThreadedEngine
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.networks.description import NetworkFile
from scrimmage.shared.networks.network import Network, cpu_network
from scrimmage.shared.runtime.cores import cores
from scrimmage.shared.runtime.this_machine import cpu_device

_DEVICE_NUMBERS = 2**26
"""The most numbers in the widest layer of one pass on a device."""


def load_network(stored: bytes, device: str) -> Network:
    """`stored` is what `read_checkpoint` gave. A user's ONNX graph always runs on the CPU."""
    file = NetworkFile.from_bytes(stored)
    if file.description.loader:
        from scrimmage.shared.networks.loaders.network import supervised_network

        return supervised_network(file, torch_device(device))
    if device == "cpu":
        return cpu_network(file)
    if file.description.graph:
        # A machine has one worker for its GPU, and not one for each core, so this uses them all.
        network = cpu_network(file)
        network.engine = ThreadedEngine(network.engine, cores())
        return network
    from scrimmage.services.policy.engines.torch_engine import TorchEngine

    engine = TorchEngine(file, torch_device(device))
    return Network(file, engine, _DEVICE_NUMBERS)


def torch_device(device: str) -> str:
    """What torch calls a `--device`."""
    return "cpu" if device == "torch-cpu" else device


def describe_device(device: str) -> str:
    """A `--device` as results name it, with its model and the library that runs networks on it."""
    if device == "cpu":
        return cpu_device()
    if device == "torch-cpu":
        return cpu_device(device, "torch")
    import torch

    return f"cuda: {torch.cuda.get_device_name(device)}, torch {torch.__version__}"


def require_device(device: str) -> None:
    """Raise unless networks can run on `device`: `cpu`, `cuda`, `cuda:N` or `torch-cpu`."""
    if device == "cpu":
        return
    if not find_spec("torch"):
        message = f"--device {device} needs torch. Install it: pip install 'scrimmage[gpu]'"
        raise ScrimmageError("no_cuda", message)
    if device == "torch-cpu":
        return
    kind, colon, index = device.partition(":")
    if kind != "cuda" or (colon and not index.isdecimal()):
        message = f"There is no device {device!r}. Use cpu, cuda or cuda:N."
        raise ScrimmageError("unknown_device", message)
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(index or 0) >= count:
        built = torch.version.cuda is not None
        cause = f"torch finds {count} GPUs" if built else f"torch {torch.__version__} lacks CUDA"
        message = (
            f"--device {device} was asked for, and CUDA has no such device: {cause}. Install a "
            "CUDA build of torch on a machine with a GPU, or use --device cpu."
        )
        raise ScrimmageError("no_cuda", message)
    from scrimmage.services.policy.engines.torch_engine import run_kernel

    try:
        run_kernel(torch.device(device))
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        message = (
            f"--device {device} is there, and cannot run torch {torch.__version__}: {cause:.300}. "
            "Install a build of torch for this GPU and its driver, or use --device cpu."
        )
        raise ScrimmageError("no_cuda", message) from None
