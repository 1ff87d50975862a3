"""Each bad file is played rightly or refused with its cause, and none runs code."""

import base64
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from stable_baselines3 import PPO

from scrimmage.checkpoints import write_mlp
from scrimmage.services.policy.checkpoints.pickles import read_pickle, to_array
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.records import ReadOptions
from scrimmage.shared.runtime import settings as limits
from tests.services.policy.checkpoints.models import (
    Noise,
    build,
    exported,
    mlp,
    read,
    read_bytes,
    saved,
)

pytestmark = pytest.mark.filterwarnings("ignore")

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 141262\n"


@pytest.fixture(scope="module")
def good():
    return saved(build(PPO, "MlpPolicy", Noise()))


def members(data):
    archive = zipfile.ZipFile(io.BytesIO(data))
    return {name: archive.read(name) for name in archive.namelist()}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def with_nan(good):
    tensors = torch.load(io.BytesIO(members(good)["policy.pth"]), weights_only=True)
    tensors["action_net.bias"][1] = torch.nan
    return zipped(members(good) | {"policy.pth": saved(tensors)})


def written_by(save, thing):
    buffer = io.BytesIO()
    save(thing, buffer)
    return buffer.getvalue()


BAD = {
    "cut off": lambda good: good[: len(good) // 2],
    "damaged": lambda good: good[:200] + bytes(50) + good[250:],
    "Git LFS pointer": lambda good: LFS_POINTER,
    "optimiser": lambda good: members(good)["policy.optimizer.pth"],
    "no tensors": lambda good: members(good)["pytorch_variables.pth"],
    "NaN": with_nan,
    "Unzip it": lambda good: zipped({"run/model.zip": good, "__MACOSX/run/._model.zip": b""}),
    "no policy.pth": lambda good: zipped({"notes.txt": b"hello"}),
    "deflate": lambda good: zipped(members(good), zipfile.ZIP_BZIP2),
    "it is empty": lambda good: b"",
    "no checkpoint.*DOCTYPE": lambda good: b"<!DOCTYPE html><title>404</title>",
    r"pickled object.*Sequential.*loader=": lambda good: saved(mlp(5, 8, 4)),
    r"TorchScript.*loader=": lambda good: written_by(
        torch.jit.save, torch.jit.trace(mlp(5, 4), torch.ones(1, 5))
    ),
    r"\.pt2.*loader=": lambda good: written_by(
        torch.export.save, torch.export.export(mlp(5, 4), (torch.ones(1, 5),))
    ),
    "format 9.*Upgrade": lambda good: read(good)[1].replace(b'format\\": 1', b'format\\": 9'),
    "give 4 outputs": lambda good: read(good)[1].replace(b'outputs\\": 4', b'outputs\\": 9'),
}


@pytest.mark.parametrize("cause", BAD)
def test_refused_with_its_cause(good, cause):
    with pytest.raises(ScrimmageError, match=cause) as refusal:
        read(BAD[cause](good))
    assert refusal.value.status == 422


def test_a_folder_zipped_again_by_a_desktop_is_the_same_policy(good, tmp_path):
    again = {f"My Model/{name}": content for name, content in members(good).items()}
    again |= {"My Model/": b"", "My Model/.DS_Store": b"x", "__MACOSX/My Model/._data": b"x"}
    zipfile.ZipFile(io.BytesIO(good)).extractall(tmp_path / "model")
    assert read(zipped(again)) == read(tmp_path / "model") == read(good)


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_NETWORK_BYTES"])
def test_limits(good, limit, monkeypatch, request):
    monkeypatch.setenv(f"SCRIMMAGE_{limit}", "1000")
    limits.settings.cache_clear()
    request.addfinalizer(limits.settings.cache_clear)
    with pytest.raises(ScrimmageError, match=f"past the limit.*SCRIMMAGE_{limit}") as refusal:
        read(good)
    assert refusal.value.status == 413


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_pickle_is_run(good, tmp_path):
    marker = Marker(tmp_path / "marker")
    payload = pickle.dumps(marker)

    def in_field(name):
        fields = json.loads(members(good)["data"])
        fields[name] = {":serialized:": base64.b64encode(payload).decode()}
        return zipped(members(good) | {"data": json.dumps(fields)})

    assert read(in_field("lr_schedule")) == read(good)
    assert read(saved({**mlp(5, 4).state_dict(), "extra": marker}))[0].parameters == 24
    for data, statistics in [
        (payload, None),
        (saved(marker), None),
        (good, payload),
        (zipped(members(good) | {"policy.pth": saved(marker)}), None),
        *((in_field(name), None) for name in ("policy_class", "policy_kwargs", "action_space")),
    ]:
        with pytest.raises(ScrimmageError):
            read_bytes(data, ReadOptions(), statistics)
    assert not marker.path.exists()
    pickle.loads(payload)
    assert marker.path.exists(), "the payload must be live for this test to mean anything"


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
NUMERIC = arrays.floating_dtypes(sizes=(32, 64)) | arrays.integer_dtypes() | arrays.boolean_dtypes()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(PLAIN, arrays.arrays(NUMERIC, arrays.array_shapes(max_side=3)), st.integers(2, 5))
def test_pickles_read_as_python_reads_them(plain, array, protocol):
    found = read_pickle(pickle.dumps([plain, array, array.T, array.flat[0]], protocol))
    assert found[0] == plain
    for ours, theirs in zip(found[1:], (array, array.T, array.flat[0]), strict=True):
        np.testing.assert_array_equal(to_array(ours), theirs)


def test_any_changed_byte_is_read_or_refused(good):
    tensors = mlp(5, 3, 2).state_dict()
    files = members(saved(tensors))
    samples = [
        (write_mlp([(np.ones((2, 5)), np.ones(2))]), bytes),
        (saved(tensors, _use_new_zipfile_serialization=False), bytes),
        (exported(mlp(5, 3, 2)), bytes),
        (files["archive/data.pkl"], lambda data: zipped(files | {"archive/data.pkl": data})),
        (
            zipped({name: members(good)[name] for name in ("data", "policy.pth")})[::-1],
            lambda data: data[::-1],
        ),
    ]
    random = np.random.default_rng(0)
    refused = 0
    for sample, finish in samples:
        for _ in range(80):
            changed = bytearray(sample)
            changed[random.integers(min(len(sample), 600))] = random.integers(256)
            try:
                read_bytes(finish(bytes(changed)), ReadOptions(activation="tanh"), None)
            except ScrimmageError:
                refused += 1
    assert refused > 100
