"""Our ONNX bytes, against the `onnx` package's."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from onnx import TensorProto, helper, numpy_helper

from scrimmage.shared.networks import onnx_writer

WHOLE = st.integers(-(2**63), 2**63 - 1)
SHAPES = array_shapes(min_dims=0, max_dims=3, max_side=9)
ATTRIBUTES = st.dictionaries(
    st.sampled_from(["alpha", "axis", "strides"]),
    WHOLE | st.floats(width=32, allow_nan=False) | st.lists(WHOLE, min_size=1, max_size=3),
)


@given(arrays(np.float32, SHAPES) | arrays(np.int64, SHAPES), ATTRIBUTES, SHAPES)
def test_a_model_has_the_bytes_that_onnx_writes(constant, attributes, shape):
    ours = onnx_writer.model(
        [onnx_writer.node("Add", ["x", "c"], "y", **attributes)],
        [onnx_writer.tensor("c", constant.T)],
        {"x": shape},
        ["y"],
    )
    graph = helper.make_graph(
        [helper.make_node("Add", ["x", "c"], ["y"], "y", **attributes)],
        "policy",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", *shape])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(constant.T, "c")],
    )
    opsets = [helper.make_opsetid("", onnx_writer.OPSET)]
    theirs = helper.make_model(graph, opset_imports=opsets, ir_version=onnx_writer.IR_VERSION)
    assert ours == theirs.SerializeToString()
