"""Declarations, addresses that are no OpenEnv server, and play on our own gateway."""

import base64
import random
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Literal

import pytest
from pydantic import BaseModel, Field

import scrimmage
from scrimmage import ScrimmageError
from scrimmage.services.env.environments.openenv import servers
from scrimmage.shared.contracts.environments.json_schemas import random_value

SCHEMAS = b'{"action": {"type": "object"}, "observation": {"type": "object"}}'


@contextmanager
def answering(answer):
    """A server whose `answer` to a path is a status, headers and a body. It lists its requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["Authorization"]))
            status, headers, body = answer(self.path)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def failure_at(host):
    with pytest.raises(ScrimmageError) as caught:
        scrimmage.evaluate("openenv:x", "random", env_servers=[f"x=http://me:s3cret@{host}"])
    assert f"http://{host}" in str(caught.value) and "s3cret" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    "declarations",
    [
        ["http://me:s3cret@host"],
        ["a=ftp://me:s3cret@host"],
        ["a=http://host?key=s3cret"],
        ["a=http://me:1/s3cret@host"],
        ["a b=http://host"],
        ["a=http://me:s3cret@one", "a=http://two"],
        "a=http://me:s3cret@host",
    ],
)
def test_a_bad_declaration_is_refused_and_not_repeated(declarations):
    with pytest.raises(ScrimmageError) as caught:
        servers.declared(declarations)
    assert caught.value.code == "bad_option" and "s3cret" not in str(caught.value)


def test_a_server_that_is_down_fails_with_its_address():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        assert "cannot be reached" in failure_at(f"127.0.0.1:{unlistening.getsockname()[1]}")


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (404, b"", "does not speak OpenEnv's protocol"),
        (200, b"<html>", "does not speak OpenEnv's protocol"),
        (401, b"", "user and password"),
        (200, SCHEMAS, "/ws gave status 200"),
    ],
)
def test_another_protocol_fails_with_its_address(status, body, said):
    with answering(lambda path: (status, {}, body)) as (host, requests):
        assert said in failure_at(host)
    assert {login for _, login in requests} == {f"Basic {base64.b64encode(b'me:s3cret').decode()}"}


@pytest.mark.parametrize("redirected", ["/schema", "/ws"])
def test_no_redirect_is_followed(redirected):
    with answering(lambda path: (200, {}, SCHEMAS)) as (elsewhere, followed):
        scheme = "ws" if redirected == "/ws" else "http"
        moved = (307, {"Location": f"{scheme}://{elsewhere}{redirected}"}, b"")
        with answering(lambda path: moved if path == redirected else (200, {}, SCHEMAS)) as (
            host,
            _,
        ):
            assert "redirect" in failure_at(host).lower()
    assert not followed


def test_a_request_cannot_choose_an_address(http):
    with answering(lambda path: (200, {}, SCHEMAS)) as (host, requests):
        for env in ("openenv:x", f"openenv:{host}", f"openenv:http://{host}"):
            reply = http("POST", "/v1/runs", {"env": env, "policies": ["random"]})
            assert reply.status in (404, 422)
    assert not requests


@pytest.mark.slow
def test_our_own_gateway_is_such_a_server(client):
    def balance(observation):
        return int(observation[2] > 0)

    served = scrimmage.evaluate(
        "openenv:pole",
        lambda observation: {"action": balance(observation["obs"])},
        episodes=4,
        env_servers=[f"pole={client.url}/envs/cartpole"],
    )
    direct = scrimmage.evaluate("cartpole", balance, episodes=4)
    assert [row["returns"][0] for row in served.rows] == [row["returns"][0] for row in direct.rows]


class Move(BaseModel):
    to: tuple[int, float]
    speed: float = Field(gt=2, lt=3)


class Order(BaseModel):
    kind: Literal["go", "stay"]
    moves: list[Move] = Field(min_length=2)
    depth: int = Field(lt=-5)
    word: str = Field(max_length=3)
    urgent: bool | None


def test_random_actions_fit_the_schema():
    orders = [random_value(Order.model_json_schema(), random.Random(seed)) for seed in range(50)]
    assert {Order.model_validate(order).kind for order in orders} == {"go", "stay"}
