"""Traces a torch module to ONNX, with the names that the server reads."""

import copy
import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributions, nn

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.networks.onnx_sessions import open_session

_PUFFERLIB_STATE = ("lstm_h", "lstm_c")


class _PolicyStep(nn.Module):
    """One step of a policy, from and to flat tensors that are named as the server reads them."""

    def __init__(self, module: Any, keys: list[str] | None, state: Any) -> None:
        super().__init__()
        self.module = module
        self.keys = keys
        self.state = state
        self.names: list[str] = []

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        count = len(self.keys or [None])
        seen = tensors[0] if self.keys is None else dict(zip(self.keys, tensors, strict=False))
        state = tensors[count:]
        if hasattr(self.module, "forward_eval"):  # PufferLib keeps its state in a dict.
            held = dict.fromkeys(_PUFFERLIB_STATE) | dict(
                zip(_PUFFERLIB_STATE, state, strict=False)
            )
            result = self.module.forward_eval(seen, held)
            after: Any = [held[key] for key in _PUFFERLIB_STATE[: len(state)]]
        elif state:
            result = self.module(seen, state[0] if isinstance(self.state, Tensor) else state)
            after = _listed(result[-1])
        else:
            result = self.module(seen)
            after = []
        outputs = _named(result[0] if isinstance(result, tuple) else result)
        value = result[1] if isinstance(result, tuple) and len(result) == 2 and not state else None
        if isinstance(value, Tensor) and value.shape[1:] in ((), (1,)) and value.ndim:
            outputs["value"] = value  # A search uses it.
        self.names = list(outputs)
        return (*outputs.values(), *after)


def _named(head: Any) -> dict[str, Tensor]:
    if isinstance(head, distributions.Independent):
        head = head.base_dist
    if isinstance(head, distributions.Normal):
        return {"mean": head.loc, "log_std": head.scale.log()}
    if isinstance(head, distributions.Categorical | distributions.Bernoulli):
        return {"logits": head.logits}
    if isinstance(head, list | tuple):  # One head for each part of a MultiDiscrete action.
        return {"logits": torch.cat([next(iter(_named(part).values())) for part in head], -1)}
    if not isinstance(head, Tensor):
        raise TypeError(f"it returns a {type(head).__name__}, and not logits or actions")
    return {"output": head}


def export(module: nn.Module, example: Any, state: Any) -> bytes:
    if example is None:
        raise _failure(
            f"To convert this {type(module).__name__}, pass one observation that it takes: "
            "client.upload(module, example=env.observation_space.sample())."
        )
    try:
        module = _copied(module).cpu().eval()
        if state is None:
            module, state = _from_pufferlib(module)
        keys = list(example) if isinstance(example, Mapping) else None
        parts = [example] if keys is None else example.values()
        states = [] if state is None else [part.detach().cpu() for part in _listed(state)]
        return _traced(_PolicyStep(module, keys, state), [_batched(part) for part in parts], states)
    except Exception as error:  # The module's own code may raise anything.
        raise _failure(
            f"Cannot convert this {type(module).__name__}: {error}. It must take a batch of "
            "observations like `example` and return logits, actions or a distribution. If only a "
            "part of it does, upload that part, such as agent.actor."
        ) from error


def _from_pufferlib(module: Any) -> tuple[nn.Module, tuple[Tensor, ...] | None]:
    """The part that gives logits, and its first state. Any other module is left as it is."""
    if hasattr(module, "forward_eval"):
        lstm = getattr(module, "lstm", None)
        return module, None if lstm is None else (torch.zeros(1, lstm.hidden_size),) * 2
    if hasattr(module, "get_action_and_value") and hasattr(module, "policy"):
        # Up to version 2 it saved its policy inside a wrapper that samples.
        lstm = getattr(module, "lstm", None)
        shape = None if lstm is None else (lstm.num_layers, 1, lstm.hidden_size)
        return module.policy, shape and (torch.zeros(shape),) * 2
    return module, None


def _copied(module: nn.Module) -> nn.Module:
    """A deep copy. Tensors cached by a forward pass are detached, so that they can be copied."""

    class Detaching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, call: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if call is Tensor.__deepcopy__ and not args[0].is_leaf:
                return args[0].detach().clone()
            return call(*args, **kwargs or {})

    with Detaching():
        return copy.deepcopy(module)


def _traced(step: _PolicyStep, inputs: list[Tensor], states: list[Tensor]) -> bytes:
    axes = [0] * len(inputs) + [1 if part.ndim == 3 else 0 for part in states]
    # With two rows, the tracer cannot mistake the batch for an axis of size one.
    tensors = tuple(torch.cat([t, t], a) for t, a in zip(inputs + states, axes, strict=True))
    state_names = [f"state{index}" for index in range(len(states))]
    names = [*(step.keys or ["observation"]), *state_names]
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), _plain_attention():
        step.eval()(*tensors)
        torch.onnx.export(
            step,
            tensors,
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            input_names=names,
            output_names=[*step.names, *(f"next_{name}" for name in state_names)],
            dynamic_axes={name: {axis: "rows"} for name, axis in zip(names, axes, strict=True)},
        )
    _check_export(buffer.getvalue(), step, dict(zip(names, tensors, strict=True)), axes)
    return buffer.getvalue()


@contextmanager
def _plain_attention() -> Iterator[None]:
    """Turn off the fused kernels of torch's attention layers, which ONNX has no operators for."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def _check_export(
    model: bytes, step: _PolicyStep, traced: dict[str, Tensor], axes: list[int]
) -> None:
    """A trace freezes Python's branches and sizes, so compare it on other rows."""
    session = open_session(model)
    noise = torch.Generator().manual_seed(0)
    for scale in (0.0, 0.5):
        feed = {}
        for (name, tensor), axis in zip(traced.items(), axes, strict=True):
            feed[name] = torch.cat([tensor, tensor, tensor.narrow(axis, 0, 1)], axis)
            whole = bool((tensor == tensor.long()).all()) and not name.startswith("state")
            if not whole:  # Integers may be indices, so they are not perturbed.
                feed[name] += scale * torch.randn(feed[name].shape, generator=noise)
        with torch.no_grad():
            expected = step(*(tensor.clone() for tensor in feed.values()))
        used = {given.name: feed[given.name].numpy() for given in session.get_inputs()}
        for ours, theirs in zip(session.run(None, used), expected, strict=True):
            if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-3, 1e-4, True):
                raise ValueError(
                    "its trace gives other outputs than it does, as happens when it samples, "
                    "keeps state of its own, or branches on its input"
                )


def _batched(observation: Any) -> Tensor:
    """A tensor keeps its dtype. Anything else becomes float32, as trainers make it."""
    if isinstance(observation, Tensor):
        return observation.detach().cpu()[None]
    return torch.tensor(np.asarray(observation), dtype=torch.float32)[None]


def _listed(state: Any) -> list[Tensor]:
    return [state] if isinstance(state, Tensor) else list(state)


def _failure(message: str) -> ScrimmageError:
    return ScrimmageError("cannot_convert", message)
