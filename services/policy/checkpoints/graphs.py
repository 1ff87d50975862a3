"""A user's ONNX model: checked, described by its inputs and outputs, and stored whole."""

import io
import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from scrimmage.services.policy.checkpoints import ml_agents
from scrimmage.services.policy.checkpoints.errors import CheckpointError, needs_code
from scrimmage.services.policy.checkpoints.graph_weights import CUT_OFF, split_weights
from scrimmage.shared.contracts.policies import example_loaders
from scrimmage.shared.contracts.policies.networks import (
    MASK_KEYS,
    Description,
    Input,
    Output,
    Question,
)
from scrimmage.shared.contracts.policies.records import ReadOptions
from scrimmage.shared.networks.description import NetworkFile, Origin, Tensors, check_network_size
from scrimmage.shared.networks.fit import ML_AGENTS
from scrimmage.shared.networks.graph_engine import GraphEngine, Port

_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_RANDOM = (
    "Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform",
    "RandomUniformLike",
)  # fmt: skip
_LAST_OPERATORS: dict[str | None, Output] = {
    "ArgMax": "actions", "Round": "actions", "Sigmoid": "probabilities", "LogSoftmax": "logits",
}  # fmt: skip
_RESHAPING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Cast")


def read_graph(source: BinaryIO, options: ReadOptions) -> NetworkFile:
    check_network_size(source.seek(0, io.SEEK_END))
    if options.max_action is not None:
        raise CheckpointError(
            "An ONNX model holds its own last layers, so `max_action=X` does not apply to it. For "
            'a Tianshou actor, pass `squash="rescale"` instead.'
        )
    origin = Origin(algorithm="ONNX")
    model, weights = _parsed(source)
    if ml_agents.is_from_ml_agents(model.graph):
        origin = Origin(algorithm=ML_AGENTS, notes=(ml_agents.NOTE,))
        source = io.BytesIO(ml_agents.deterministic_part(_whole(source)))
        model, weights = _parsed(source)
    description = _describe(model, weights, options, bounded=origin.algorithm == ML_AGENTS)
    del model, weights  # The weights must not be in memory twice.
    return NetworkFile(description, {"graph": np.frombuffer(_whole(source), np.uint8)}, origin)


def _whole(source: BinaryIO) -> bytes:
    size = source.seek(0, io.SEEK_END)
    source.seek(0)
    return source.read(size)  # Without its size, reading all of a buffered file would copy it.


def _describe(
    model: onnx.ModelProto, weights: Tensors, options: ReadOptions, bounded: bool = False
) -> Description:
    """`bounded` says that its continuous actions are known to be meant for the range -1 to 1."""
    _check_model(model, weights)
    engine = GraphEngine(model.SerializeToString(), weights)
    check_network_size(4 * (engine.memory + sum(math.prod(p.shape) for p in engine.inputs)))
    outputs = _trial(engine)
    last = _last_operator(model.graph, engine.results[0])
    output: Output = engine.output
    if options.head:
        _check_head(options.head, engine, outputs, last)
    if outputs.dtype.kind != "f":
        output = "actions"
    elif output != "gaussian" and options.head:
        output = options.head
    elif last == "Softmax":
        output = "probabilities"
    elif output == "auto":
        output = _LAST_OPERATORS.get(last, output)
    is_sb3 = _is_sb3_policy(model.graph)
    may_fit_box = outputs.dtype.kind == "f" and output in ("auto", "gaussian", "actions")
    squash = options.squash
    unanswered: list[Question] = []
    # Outputs from -1 to 1 need no `squash` where those are the bounds, which `fit` checks.
    if squash is None and last != "Tanh" and not bounded:
        if may_fit_box and not is_sb3:
            unanswered.append("squash")
        else:
            squash = "clip"
    if output == "auto" and options.squash is None and not is_sb3:
        unanswered.append("head")
    observed = [port for port in engine.inputs if port.name not in MASK_KEYS]
    return Description(
        inputs=tuple(_input(port, named=[port] != observed) for port in engine.inputs),
        graph=True,
        memory=engine.memory,
        output=output,
        outputs=outputs.shape[1],
        squash=squash,
        unanswered=tuple(unanswered),
    )


def _is_sb3_policy(graph: onnx.GraphProto) -> bool:
    """Whether it has the last layer of Stable-Baselines3's on-policy actors, which are clipped."""
    return any("action_net" in name.split(".") for node in graph.node for name in node.input)


def _check_head(head: Output, engine: GraphEngine, outputs: np.ndarray, last: str | None) -> None:
    """Refuse a declared head that the graph's own outputs contradict."""
    gives = None
    if outputs.dtype.kind != "f" and head != "actions":
        gives = "whole numbers, which are finished actions"
    elif engine.output == "gaussian" and head not in ("actions", "gaussian"):
        gives = "a mean and a log_std"
    elif head == "logits" and last == "Softmax":
        gives = "the probabilities of a Softmax"
    elif head == "probabilities" and ((outputs < 0) | (outputs > 1)).any():
        gives = f"numbers from {outputs.min():.3g} to {outputs.max():.3g}"
    if gives:
        raise CheckpointError(
            f'This ONNX model gives {gives}, so `head="{head}"` does not fit it. Leave that out, '
            "or name what it gives.",
            "wrong_head",
        )


def check_stored_graph(file: NetworkFile) -> None:
    """Check the graph in a policy file as an ONNX upload is checked, since anyone can write one."""

    def interface(network: Description) -> tuple[Any, ...]:
        return [given.shape for given in network.inputs], network.memory, network.outputs

    fresh = _describe(*_parsed(io.BytesIO(file.tensors["graph"].tobytes())), ReadOptions())
    if interface(fresh) != interface(file.description):
        raise ValueError("its description is not that of its ONNX graph")


def _parsed(source: BinaryIO) -> tuple[onnx.ModelProto, Tensors]:
    try:
        return split_weights(source)
    except DecodeError:
        raise ValueError(CUT_OFF) from None


def _check_model(model: onnx.ModelProto, weights: Tensors) -> None:
    _check_parts(model)
    for name, numbers in weights.items():
        _check_weights(name, numbers)
    try:
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ValueError(str(error)) from None
    for value in (*inferred.value_info, *inferred.output):
        check_network_size(
            4 * math.prod(d.dim_value or 1 for d in value.type.tensor_type.shape.dim)
        )


def _check_parts(model: onnx.ModelProto) -> None:
    local = {(function.domain, function.name) for function in model.functions}
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto):
            _check_tensor(part)
        elif isinstance(part, onnx.NodeProto) and (part.domain, part.op_type) not in local:
            _check_node(part)


def _parts(message: Any) -> Iterator[Any]:
    """Every nested message, so that subgraphs, functions and attributes are checked too."""
    yield message
    if not isinstance(message, onnx.TensorProto):
        for field, value in message.ListFields():
            if field.message_type is not None:
                for part in [value] if isinstance(value, Message) else value:
                    yield from _parts(part)


def _check_tensor(tensor: onnx.TensorProto) -> None:
    if tensor.external_data or tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise CheckpointError(
            "This ONNX model keeps its weights in another file (external data). Give its path to "
            "the command line or the Python client, which join the two, or export it as one file: "
            "torch.onnx.export(..., external_data=False)."
        )
    if tensor.data_type in (tensor.FLOAT, tensor.DOUBLE, tensor.FLOAT16):
        _check_weights(tensor.name, onnx.numpy_helper.to_array(tensor))


def _check_weights(name: str, numbers: np.ndarray) -> None:
    if np.isnan(numbers).any():
        raise CheckpointError(
            f"This ONNX model has NaN weights ({name:.80}): its training diverged. Use an "
            "earlier checkpoint."
        )


def _check_node(node: onnx.NodeProto) -> None:
    if node.domain not in _DOMAINS:
        raise CheckpointError(
            f"This ONNX model uses the custom operator {node.domain:.80}.{node.op_type:.80}. "
            "Export it with standard operators only."
        )
    if node.op_type in _RANDOM:
        raise CheckpointError(
            f"This ONNX model draws its own random numbers ({node.op_type}), so no seed could "
            "repeat its episodes. Export its logits, or its mean and log_std."
        )
    if node.op_type == "Loop":
        raise needs_code(
            "is an ONNX model with a Loop, which might never end", example_loaders.ONNX
        )


def _trial(engine: GraphEngine) -> np.ndarray:
    """Its outputs for two batch sizes, which checks that it takes the sizes that it declares."""
    results = []
    for rows in (1, 17):
        inputs = [
            np.full((rows, *port.shape), port.name in MASK_KEYS, np.float32)
            for port in engine.inputs
        ]
        memory = np.zeros((rows, engine.memory), np.float32) if engine.memory else None
        results.append(engine.forward(inputs, memory).outputs)
    if results[0].shape[1] != results[1].shape[1]:
        raise CheckpointError(
            "This ONNX model's output does not have one row for each observation."
        )
    return results[0]


def _last_operator(graph: onnx.GraphProto, name: str) -> str | None:
    for node in reversed(graph.node):  # Nodes are in topological order.
        if name in node.output:
            if node.op_type not in _RESHAPING:
                return node.op_type
            name = node.input[0]
    return None


def _input(port: Port, named: bool) -> Input:
    image = len(port.shape) == 3 and port.shape[0] < min(port.shape[1:])
    return Input(key=port.name if named else None, shape=port.shape, channels_first=image)
