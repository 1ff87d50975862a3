"""Our parsers, each as a function that fails unless its bytes are read or cleanly refused."""

import io
import json
import pickle
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from scrimmage.services.policy.checkpoints import read_checkpoint
from scrimmage.services.policy.checkpoints.pickles import read_pickle
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.records import ReadOptions
from scrimmage.shared.networks.description import write_mlp
from tests.conftest import ROOT
from tests.fuzz import text_targets as text


class Target(NamedTuple):
    read: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]
    """Sound inputs, for the fuzzer to start from."""


def read_wire(data):
    try:
        value = wire.unpack(data)
    except ValueError:
        return
    packed = wire.pack(value)
    assert wire.pack(wire.unpack(packed)) == packed


def wire_seeds():
    arrays = [np.arange(6, dtype=kind).reshape(2, 3) for kind in ("u1", "i8", "f4")]
    values = [*arrays, np.ones(11, bool), np.array(1.5), {"a": [1, None, b"x", 0.5, arrays[0]]}]
    values += [np.arange(520) % 2, np.arange(520) % 7]
    return [wire.pack(value, tight=True) for value in values]


def read_space(data):
    try:
        space = Space.from_json(json.loads(data))
    except (ValueError, RecursionError):
        return
    if space.size < 10_000:
        assert Space.from_json(json.loads(space.text)) == space
        assert space.mask_size >= 0 and str(space)


def space_seeds():
    leaves = [
        Space.box([-np.inf, 0], 1, (2,)),
        Space.box(0, 255, (2, 2), np.uint8),
        Space.discrete(3, start=-1),
        Space.multi_discrete([2, 3]),
        Space.multi_binary((2,)),
    ]
    nested = [Space.tuple_of(leaves[:3]), Space.dict_of({"a": leaves[3], "b": leaves[4]})]
    return [space.text.encode() for space in leaves + nested]


def read_opcodes(data):
    with suppress(ValueError):
        read_pickle(data)


def pickle_seeds():
    value = {"a": [1, 2.0, (None, True)], "b": np.arange(3.0), "c": {1, 2}, "d": np.float32(1)}
    return [pickle.dumps(value, protocol) for protocol in range(6)]


def read_file(data):
    """What is accepted must also read back from its stored form, as the same policy."""
    try:
        info, stored = read_checkpoint(io.BytesIO(data), ReadOptions(activation="tanh"), None)
    except ScrimmageError:
        return
    assert read_checkpoint(io.BytesIO(stored.to_bytes()), ReadOptions(), None)[0].id == info.id


def file_seeds():
    import onnx.parser
    import safetensors.torch
    import torch

    weights = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)).state_dict()
    saved = [io.BytesIO(), io.BytesIO()]
    for file, zipped in zip(saved, (True, False), strict=True):
        torch.save(weights, file, _use_new_zipfile_serialization=zipped)
    graph = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        policy (float[N, 2] x) => (float[N, 2] logits) <float[2, 2] w = {1, 2, 3, 4}> {
            logits = MatMul(x, w)
        }""")
    return [
        write_mlp([(np.eye(2), np.ones(2))] * 2, log_std=np.zeros(2)),
        safetensors.torch.save(weights),
        graph.SerializeToString(),
        *(file.getvalue() for file in saved),
    ]


def read_sb3_settings(data):
    """A zip's checksums would stop every mutation, so the zip is made around the mutated part."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data", data)
        archive.writestr("policy.pth", _SB3.read("policy.pth"))
    read_file(file.getvalue())


_SB3 = zipfile.ZipFile(io.BytesIO((ROOT / "examples" / "cartpole_ppo.zip").read_bytes()))

TARGETS = {
    "wire": Target(read_wire, wire_seeds),
    "spaces": Target(read_space, space_seeds),
    "pickles": Target(read_opcodes, pickle_seeds),
    "checkpoints": Target(read_file, file_seeds),
    "sb3": Target(read_sb3_settings, lambda: [_SB3.read("data")]),
    "arguments": Target(text.read_arguments, lambda: text.ARGUMENT_SEEDS),
    "wrappers": Target(text.read_wrappers, lambda: text.WRAPPER_SEEDS),
    "answers": Target(text.read_reply, lambda: text.ANSWER_SEEDS),
    "scores": Target(text.read_score_file, lambda: text.SCORE_SEEDS),
    "zoo": Target(text.read_zoo_config, lambda: text.CONFIG_SEEDS),
}
