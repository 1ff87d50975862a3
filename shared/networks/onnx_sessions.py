"""How onnxruntime is set up."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

LANES = 16
"""Some operators round differently the last few numbers, which do not fill a vector register.
A multiple of this many rows leaves none over, so a row's place cannot change its result."""
RUN_OPTIONS = onnxruntime.RunOptions()
"""A call that is given none makes its own, which is a seventh of a small network's pass."""


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Workers scale by processes, and one thread adds in one order.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # An arena for each of many networks would hold memory, and never be in the processor's cache.
    options.enable_cpu_mem_arena = False
    # It would keep a plan for every batch size that it meets, and those fragment the heap.
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
