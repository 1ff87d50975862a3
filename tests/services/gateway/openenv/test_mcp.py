"""MCP, over HTTP and on the socket."""

import json

import pytest

PREFIX = "/envs/tictactoe"


def request(method, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


@pytest.fixture
def rpc(http):
    def call(method, **params):
        response = http("POST", f"{PREFIX}/mcp", request(method, **params))
        assert (response.status, response.json["id"]) == (200, 7)
        return response.json.get("result") or response.json["error"]

    return call


def test_tools_and_an_attached_socket_play_one_episode(rpc, connect):
    session = rpc("openenv/session/create")

    def tool(name, **arguments):
        return rpc("tools/call", name=name, arguments=arguments, **session)

    assert [t["name"] for t in rpc("tools/list")["tools"]] == ["new_episode", "observe", "act"]
    assert tool("act", action=4)["data"] == {"code": "needs_reset"}
    socket = connect(PREFIX, f"?session_id={session['session_id']}")
    socket.ask("reset", {"seed": 1})
    played = tool("act", action=4)
    assert json.loads(played["content"][0]["text"]) == played["data"]
    assert socket.ask("state")["step_count"] == 1
    assert tool("act", action=4)["code"] == tool("akt")["code"] == -32602
    assert tool("observe")["data"]["observation"] == played["data"]["observation"]

    tool("new_episode", episode_id="next", opponent="scripted")
    assert socket.ask("state")["episode_id"] == "next"
    socket.send("close")
    socket.frame()
    assert tool("act", action=4)["data"]["state"]["step_count"] == 1
    assert rpc("openenv/session/close", **session)["closed"] is True
    assert tool("observe")["data"] == {"code": "unknown_session"}


def test_a_socket_is_a_session_of_its_own(rpc, connect):
    socket = connect(PREFIX)
    socket.ask("mcp", request("tools/call", name="new_episode"))
    socket.ask("step", {"action": 0})
    session = socket.ask("mcp", request("openenv/session/create"))["result"]
    assert rpc("tools/call", name="observe", **session)["data"]["state"]["step_count"] == 1
    socket.send("close")
    socket.frame()
    assert rpc("tools/call", name="observe", **session)["data"] == {"code": "unknown_session"}


@pytest.fixture
def post(http):
    """Posts within a session that began as MCP's own clients begin one."""
    begun = http("POST", f"{PREFIX}/mcp", request("initialize", protocolVersion="2025-03-26"))
    assert begun.json["result"]["protocolVersion"] == "2025-03-26"

    def send(body, version=None):
        headers = {"Mcp-Session-Id": begun.headers["Mcp-Session-Id"]}
        headers |= {"MCP-Protocol-Version": version} if version else {}
        return http("POST", f"{PREFIX}/mcp", body, headers)

    return send


def test_a_tools_failure_is_a_result_that_a_model_can_read(post):
    def tool(name, **arguments):
        return post(request("tools/call", name=name, arguments=arguments), "2025-06-18").json

    assert tool("act", action=4)["result"]["isError"] is True
    tool("new_episode", seed=1)
    assert tool("act", action=4)["result"]["isError"] is False
    refused = tool("act", action=4)["result"]
    assert refused["isError"] is True and "4" in refused["content"][0]["text"]
    assert tool("observe")["result"]["structuredContent"]["state"]["step_count"] == 1
    assert tool("akt")["error"]["code"] == -32602


def test_batches_and_versions_follow_each_versions_spec(post):
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    calls = [request("tools/call", name=name) | {"id": name} for name in ("new_episode", "observe")]
    first, second, third = post([notice, *calls, 5]).json
    assert (first["id"], second["id"], third["error"]["code"]) == ("new_episode", "observe", -32600)
    assert first["result"]["data"]["observation"] == second["result"]["data"]["observation"]
    for unanswered in ([notice], notice, {"jsonrpc": "2.0", "id": 1, "result": {}}):
        assert post(unanswered)[::2] == (202, "")
    assert post(calls, "2025-06-18").json["error"]["code"] == -32600
    assert post([request("initialize")]).json["error"]["code"] == -32600
    assert post(request("ping"), "1999-01-01").status == 400


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", -32700),
        ({}, -32600),
        ([], -32600),
        (request("tools/call") | {"params": 3}, -32600),
        (request("resources/list"), -32601),
        (request("tools/call", name="observe"), -32602),
        (request("openenv/session/close"), -32602),
    ],
)
def test_failures_are_json_rpc(http, body, code):
    response = http("POST", "/mcp", body)
    assert (response.status, response.json["jsonrpc"]) == (200, "2.0")
    assert response.json["error"]["code"] == code
