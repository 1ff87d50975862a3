"""`hf:` policies, through huggingface_hub itself, from a mock of the Hub on loopback."""

import hashlib
import json
import pickle
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import gymnasium as gym
import pytest
from huggingface_hub import constants, hf_api
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from scrimmage.checkpoints import prepare
from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.policy.checkpoints.models import build, saved

pytestmark = pytest.mark.filterwarnings("ignore")
COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        found = re.fullmatch(r"(?:/api/models)?/(\w+/[\w-]+)(?:/(\w+)/[^/]+/?(.*))?", path)
        files = self.server.repositories.get(found and found[1])
        if files is None:
            return self.send(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        if found[2] == "resolve":
            self.server.fetched.add(found[3])
            data = files[found[3]]
            return self.send(200, data, {"X-Repo-Commit": COMMIT, "ETag": _hash(data)})
        tree = [
            {"type": "file", "path": n, "size": len(d), "oid": _hash(d)} for n, d in files.items()
        ]
        info = {"id": found[1], "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
        return self.send(200, json.dumps(tree if found[2] == "tree" else info).encode(), {})

    do_HEAD = do_GET

    def send(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


def _hash(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The library reads HF_ENDPOINT only when it is imported, so what it derives is set too."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(hf_api.api, "endpoint", url)
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        server.repositories, server.fetched = {}, set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_zoo_repository_plays_with_its_statistics_and_arguments(hub, cli, monkeypatch):
    env = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1", g=3.0)]))
    env.reset()
    hub.repositories["sb3/ppo-Pendulum-v1"] = {
        "ppo-Pendulum-v1.zip": saved(build(PPO, "MlpPolicy", env)),
        "ppo-Pendulum-v1/policy.pth": b"",
        "train_eval_metrics.zip": b"",
        "replay.mp4": b"",
        "config.yml": b"normalize: true",
        "args.yml": b"env_kwargs: {g: 3.0}",
        "env_kwargs.yml": b"{g: 3.0, render_mode: rgb_array}",
        "vec_normalize.pkl": pickle.dumps(env),
    }
    name = "hf:sb3/ppo-Pendulum-v1"
    run = json.loads(cli("run", "Pendulum-v1", name, "-n", 2, "--json").stdout)
    assert (run["players"][0]["policy"], run["env_args"], run["warnings"]) == (name, {"g": 3.0}, [])
    assert len(hub.fetched) == 5
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert json.loads(cli("policies", "show", name, "--json").stdout)["normalization"] == "own"


def test_a_new_process_fetches_before_anything_has_loaded_the_library(hub):
    hub.repositories["me/one"] = {"a.pt": b"first"}
    program = "from scrimmage.checkpoints import prepare; print(prepare('hf:me/one').data)"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"b'first'"


def test_a_repository_that_is_missing_or_ambiguous_says_so(hub):
    hub.repositories["me/two"] = {"a.pt": b"first", "old/b.pt": b"second"}
    assert prepare("hf:me/two@main/old/b.pt").data == b"second"
    for name, cause in [
        ("hf:me/two", r"2 checkpoints.*hf:me/two/a\.pt"),
        ("hf:me/two/b.pt", "no file hf:me/two/b.pt"),
        ("hf:me/none", "Cannot fetch hf:me/none.*HF_TOKEN"),
        ("hf:me", "hf:OWNER/REPO"),
    ]:
        with pytest.raises(ScrimmageError, match=cause):
            prepare(name)
