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
