"""Cuts an ONNX graph from Unity's ML-Agents down to its deterministic actions.

Such a graph also gives sampled actions, whose random operators no seed could repeat.
"""

import onnx

from scrimmage.services.policy.checkpoints.errors import needs_code
from scrimmage.shared.contracts.policies import example_loaders

NOTE = "It plays by ML-Agents' deterministic outputs. Unity samples its actions by default."
_ACTIONS = ("deterministic_continuous_actions", "deterministic_discrete_actions")
_MEMORY = "recurrent_out"


def is_from_ml_agents(graph: onnx.GraphProto) -> bool:
    return any(output.name in _ACTIONS for output in graph.output)


def deterministic_part(data: bytes) -> bytes:
    """The model with only what its deterministic actions and its memory depend on."""
    model = onnx.load_from_string(data)
    graph = model.graph
    chosen = [output for output in graph.output if output.name in _ACTIONS]
    if len(chosen) > 1:
        what = "is an ML-Agents graph with both continuous and discrete actions"
        raise needs_code(what, example_loaders.ONNX)
    actions = onnx.helper.make_tensor_value_info(
        "actions", chosen[0].type.tensor_type.elem_type, None
    )
    outputs = [actions, *(output for output in graph.output if output.name == _MEMORY)]
    graph.node.append(onnx.helper.make_node("Identity", [chosen[0].name], [actions.name]))
    needed = {output.name for output in outputs}
    nodes = []
    for node in reversed(graph.node):  # Nodes are in topological order.
        if needed.intersection(filter(None, node.output)):
            nodes.append(node)
            needed.update(node.input)
    inputs = [given for given in graph.input if given.name in needed]
    weights = [tensor for tensor in graph.initializer if tensor.name in needed]
    graph.CopyFrom(onnx.helper.make_graph(nodes[::-1], graph.name, inputs, outputs, weights))
    return bytes(model.SerializeToString())
