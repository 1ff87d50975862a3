"""Plays with the `openenv` package's clients, in its own venv, and prints what they saw as JSON.

real_clients.py GATEWAY GATE
"""

import asyncio
import json
import sys
from pathlib import Path

from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from openenv.cli.__main__ import app
from openenv.core import GenericEnvClient
from openenv.core.env_server.mcp_types import CallToolAction, ListToolsAction
from openenv.core.mcp_client import MCPToolClient
from typer.testing import CliRunner

GATEWAY, GATE = sys.argv[1], Path(sys.argv[2])
PREFIXES = ["", "/envs/llm-control", "/envs/CartPole-v1", "/envs/connect4"]


def action_for(observation):
    if "day" in observation:
        return {"action_type": "follow_prompt"}
    return {"action": (observation["action_mask"] or [True]).index(True)}


def play_sync(url):
    with GenericEnvClient(url).sync() as env:
        result, rewards = env.reset(seed=5), []
        while not result.done:
            result = env.step(action_for(result.observation))
            rewards.append(result.reward)
        return {"rewards": rewards, "steps": env.state()["step_count"], "last": result.observation}


async def play_async(url):
    async with GenericEnvClient(url) as env:
        result, rewards = await env.reset(seed=5), []
        while not result.done:
            result = await env.step(action_for(result.observation))
            rewards.append(result.reward)
        steps = (await env.state())["step_count"]
        return {"rewards": rewards, "steps": steps, "last": result.observation}


async def play_tools(url):
    async with MCPToolClient(url) as env:
        assert await env.has_tool("act")
        assert (await env.step(ListToolsAction())).observation.tools == await env.list_tools()
        await env.reset(seed=5)
        seen = await env.step(CallToolAction(tool_name="observe"))
        result, rewards = seen.observation.result["data"], []
        while not result["done"]:
            result = await env.call_tool("act", **action_for(result["observation"]))
            rewards.append(result["reward"])
        steps = (await env.state()).step_count
        return {"rewards": rewards, "steps": steps, "last": result["observation"]}


async def play_plain_mcp(url):
    async with streamable_http_client(f"{url}/mcp") as (read, write, _):  # noqa: SIM117
        async with ClientSession(read, write) as session:
            await session.initialize()
            assert (await session.call_tool("act", {"action": 0})).isError
            result, rewards = (await session.call_tool("new_episode", {"seed": 5})), []
            while not (data := result.structuredContent)["done"]:
                result = await session.call_tool("act", action_for(data["observation"]))
                rewards.append(result.structuredContent["reward"])
    return {"rewards": rewards, "steps": data["state"]["step_count"], "last": data["observation"]}


async def give_up():
    async with GenericEnvClient(f"{GATEWAY}/envs/gated") as env:
        await env.reset(env_args={"gate": GATE.name})
        slow = asyncio.ensure_future(env.step({"action": 1}))
        while not (GATE / "entered").exists():
            await asyncio.sleep(0.01)
        slow.cancel()
        await asyncio.wait([slow])
        (GATE / "open").touch()
        try:
            after = (await env.step({"action": 0})).observation
        except RuntimeError as error:
            after = str(error)
        return {"step": after, "reset": (await env.reset()).observation["obs"]}


def use(url):
    validation = CliRunner().invoke(app, ["validate", "--url", url, "--json"])
    players = (play_async, play_tools, play_plain_mcp)
    episodes = [play_sync(url), *(asyncio.run(play(url)) for play in players)]
    return {"validate": [validation.exit_code, validation.output], "episodes": episodes}


seen = {prefix: use(GATEWAY + prefix) for prefix in PREFIXES}
print(json.dumps(seen | {"gave up": asyncio.run(give_up())}))
