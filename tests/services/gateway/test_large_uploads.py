"""Uploads pass in pieces, and take little memory."""

import asyncio
import io
import json
import tempfile
import tracemalloc
import zipfile

import numpy as np
import onnx.parser
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from scrimmage import ScrimmageError
from scrimmage.checkpoints import write_mlp
from scrimmage.services.policy.checkpoints import read_checkpoint
from scrimmage.shared.contracts.policies.records import ReadOptions, StoredPolicy
from scrimmage.shared.networks import tensor_files
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store import keys
from scrimmage.shared.store.policies import PolicyStore
from tests.cluster import Cluster
from tests.conftest import ROOT

WIDTH = 1600
LAYERS = [
    (np.random.default_rng(0).random(shape, np.float32), np.zeros(shape[0], np.float32))
    for shape in ((WIDTH, 4), (WIDTH, WIDTH), (2, WIDTH))
]
ARRAYS = arrays.arrays(
    st.sampled_from(["<f4", "<f8", "u1", "<i8", "?"]), arrays.array_shapes(min_dims=0, min_side=0)
)


@given(st.dictionaries(st.text(max_size=5), ARRAYS, max_size=4))
def test_tensor_files_are_those_of_the_library(tensors):
    def contents(found):
        return {name: (each.dtype, each.shape, each.tobytes()) for name, each in found.items()}

    theirs = safetensors.numpy.save(tensors, {"note": "é"})
    read = {
        name: np.frombuffer(view, tensor_files.DTYPES[kind]).reshape(shape)
        for name, kind, shape, view in tensor_files.read_tensors(theirs)
    }
    assert (contents(read), tensor_files.read_metadata(theirs)) == (
        contents(tensors),
        {"note": "é"},
    )
    for damaged in (theirs[:-1], theirs + b"\0"):
        with pytest.raises(ValueError):
            list(tensor_files.read_tensors(damaged))


def test_a_file_of_many_pieces_arrives_whole(client, tmp_path):
    policy = client.upload(data := write_mlp(LAYERS))
    client.export(policy.id, file := tmp_path / "back.safetensors")
    assert file.read_bytes() == data
    client.delete_policy(policy.id)


def graph(middle=LAYERS[1][0]):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        policy (float[rows, 4] seen) => (float[rows, 2] logits) {
            one = Gemm<transB = 1>(seen, first)
            two = Gemm<transB = 1>(one, middle)
            logits = Gemm<transB = 1>(two, last)
        }""")
    named = {"first": LAYERS[0][0], "middle": middle, "last": LAYERS[2][0]}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in named.items())
    return model.SerializeToString()


def test_a_large_graph_is_checked_as_a_small_one_is():
    def read(data):
        return read_checkpoint(io.BytesIO(data), ReadOptions(), None)[1]

    network = read(data := graph())
    assert network.tensors["graph"].tobytes() == data
    assert [given.shape for given in network.description.inputs] == [(4,)]
    assert read(network.to_bytes()).id == network.id
    with pytest.raises(ScrimmageError, match=r"NaN weights \(middle"):
        read(graph(LAYERS[1][0] * np.nan))
    with pytest.raises(ScrimmageError, match="not a whole one"):
        read(data[:-100_000])
    with pytest.raises(ScrimmageError, match="ONNX model"):
        read(graph(LAYERS[1][0][:, 1:]))


@pytest.mark.parametrize("saved", [lambda: write_mlp(LAYERS), graph], ids=["own", "onnx"])
def test_reading_holds_the_tensors_once(saved, tmp_path):
    with tempfile.TemporaryFile() as source:
        size = source.write(saved())
        source.seek(0)
        tracemalloc.start()
        try:
            read_checkpoint(source, ReadOptions(), None)[1].save(tmp_path / "policy")
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert size < peak < 1.5 * size


def test_a_fault_in_saving_keeps_its_error_number(tmp_path):
    _, network = read_checkpoint(io.BytesIO(write_mlp(LAYERS)), ReadOptions(), None)
    with pytest.raises(FileNotFoundError):
        network.save(tmp_path / "absent/policy")


def test_a_small_zip_that_unpacks_large_is_refused_unread(client):
    with zipfile.ZipFile(ROOT / "examples/cartpole_ppo.zip") as good:
        members = {name: good.read(name) for name in ("data", "policy.pth")}
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as padded:
        padded.writestr("data", members["data"] + b" " * 2**26)
        padded.writestr("policy.pth", members["policy.pth"])
    with pytest.raises(ScrimmageError, match="'data' unpacks to 64") as refusal:
        client.upload(file.getvalue())
    assert refusal.value.status == 413


def test_options_are_bounded(http):
    parts = {"file": "x", "options": json.dumps({"actor": "a" * 2**19})}
    form = "".join(
        f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{text}\r\n'
        for name, text in parts.items()
    )
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    reply = http("POST", "/v1/policies", f"{form}--b--\r\n".encode(), headers)
    assert (reply.status, reply.json["error"]["code"]) == (413, "too_large")


def test_weights_that_the_store_lost_in_part_are_never_stored():
    class Losing(io.BytesIO):
        def read(self, size):
            if self.tell() == 2 * size:
                store.delete(*store.keys(keys.upload("*").weights))
            return super().read(size)

    async def add():
        node = Node([], cluster.store_url)
        try:
            await PolicyStore(node).add(policy, Losing(data))
        finally:
            await node.close()

    info, _ = read_checkpoint(io.BytesIO(data := write_mlp(LAYERS)), ReadOptions(), None)
    policy = StoredPolicy(info=info, source=None, size=len(data), created="")
    with Cluster() as cluster:
        store = cluster.redis()
        with pytest.raises(ScrimmageError, match="Send it again"):
            asyncio.run(add())
        # Only the upload's hold is left, which keeps no data and ends by itself.
        (hold,) = store.keys()
        assert hold.decode() == keys.policy_holds(info.id) and store.ttl(hold) > 0
