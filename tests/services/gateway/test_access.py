"""Tokens, and what a foreign web page can do with a gateway."""

import asyncio
import base64

import aiohttp
import pytest
from typer.testing import CliRunner

import scrimmage
from scrimmage.cli import make_app
from tests.cluster import Cluster
from tests.conftest import fetch

TOKEN = "s3cr3t-t0ken"
RUN = {"env": "tictactoe", "policies": ["random", "random"]}


@pytest.fixture(scope="module")
def guarded():
    with Cluster() as cluster:
        yield cluster.start("gateway", token=TOKEN, allowed_hosts="arena.example")[0]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_every_route_but_the_open_ones_needs_the_token(guarded):
    paths = fetch(f"{guarded.url}/openapi.json", headers=bearer(TOKEN)).json["paths"]
    routes = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    assert len(routes) > 15
    routes += [("GET", "/openapi.json"), ("GET", "/nowhere"), ("GET", "/static/../v1/status")]
    statuses = {route: fetch(guarded.url + route[1], route[0]).status for route in routes}
    assert statuses.pop(("GET", "/health")) == 200
    assert statuses.pop(("GET", "/static/../v1/status")) != 200
    statuses.pop(("GET", "/"), None)
    assert set(statuses.values()) == {401}


@pytest.mark.parametrize(
    "header", ["Bearer", "Bearer s3cr3t", f"Bearer {TOKEN}0", TOKEN, "Basic !", "Bearer é"]
)
def test_a_wrong_token_is_refused(guarded, header):
    reply = fetch(f"{guarded.url}/v1/status", headers={"Authorization": header})
    assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert "SCRIMMAGE_TOKEN" in reply.json["error"]["message"]


def test_the_ways_to_show_the_token(guarded, monkeypatch):
    runs = f"{guarded.url}/v1/runs"
    basic = {"Authorization": f"Basic {base64.b64encode(f'any:{TOKEN}'.encode()).decode()}"}
    assert fetch(runs, headers=basic).status == 200
    assert fetch(f"{runs}?limit=1&access_token={TOKEN}").status == 200
    assert fetch(f"{runs}?access_token={TOKEN}", "POST", RUN).status == 401

    with scrimmage.connect(guarded.url) as client, pytest.raises(scrimmage.ScrimmageError) as error:
        client.status()
    assert error.value.code == "unauthorized"
    with scrimmage.connect(guarded.url, token=TOKEN) as client:
        assert client.jobs() == []
    with scrimmage.connect(guarded.url.replace("//", f"//any:{TOKEN}@")) as client:
        assert client.jobs() == [] and TOKEN not in client.url
    status = ["status", "--url", guarded.url]
    assert CliRunner().invoke(make_app(), status).exit_code == 2
    assert CliRunner().invoke(make_app(), [*status, "--token", TOKEN]).exit_code == 0
    monkeypatch.setenv("SCRIMMAGE_TOKEN", f"{TOKEN}\n")
    assert CliRunner().invoke(make_app(), status).exit_code == 0
    assert fetch(runs, headers=bearer(f"{TOKEN}\x01")).status == 400
    assert TOKEN not in guarded.log.read_text()


def test_a_websocket_needs_the_token_and_our_origin(guarded):
    async def handshake(query="", **options):
        async with aiohttp.ClientSession() as session:
            try:
                async with session.ws_connect(f"{guarded.url}/ws{query}", **options):
                    return 101
            except aiohttp.WSServerHandshakeError as error:
                return error.status

    assert asyncio.run(handshake()) == 401
    assert asyncio.run(handshake(headers=bearer(TOKEN), origin="https://evil.example")) == 403
    assert asyncio.run(handshake(headers=bearer(TOKEN))) == 101
    assert asyncio.run(handshake(f"?access_token={TOKEN}", origin=guarded.url)) == 101


@pytest.mark.parametrize(
    "headers, code",
    [
        ({"Origin": "https://evil.example"}, "foreign_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
        ({"Origin": "http://["}, "foreign_origin"),
        ({"Sec-Fetch-Site": "cross-site"}, "foreign_origin"),
        ({"Host": "evil.example", "Origin": "http://evil.example"}, "foreign_host"),
        ({"Host": "127.0.0.1.evil.example"}, "foreign_host"),
    ],
)
def test_a_foreign_page_is_refused(http, headers, code):
    for reply in (http("POST", "/v1/runs", RUN, headers), http("GET", "/v1/runs", None, headers)):
        assert (reply.status, reply.json["error"]["code"]) == (403, code)


def test_our_own_page_and_a_named_proxy_are_let_in(client, http, guarded):
    for host in ("localhost:7860", "[::1]:7860", client.url.removeprefix("http://")):
        assert (
            http("GET", "/v1/runs", None, {"Host": host, "Origin": f"http://{host}"}).status == 200
        )
    proxied = bearer(TOKEN) | {"Origin": "https://arena.example"}
    assert fetch(f"{guarded.url}/v1/runs", headers=proxied).status == 200
