"""The OpenAPI document describes every response, and errors name the option that cures them."""

import json
import re
import secrets

import jsonschema_rs
import numpy as np
import pytest

from scrimmage import ScrimmageError
from scrimmage.checkpoints import write_mlp
from scrimmage.cli.output import error_text
from tests.cluster import until
from tests.conftest import ROOT

PPO = ROOT / "examples/cartpole_ppo.zip"
PAIR = {"env": "tictactoe", "policies": ["scripted", "random"]}
ALONE = {"env": "cartpole", "policies": ["scripted", "random"], "max_steps": 20}
JOBS = {
    "run": ("runs", PAIR | {"episodes": 8}),
    "run with one side": ("runs", ALONE | {"policies": ["random"], "episodes": 8}),
    "ranking": ("rankings", PAIR | {"max_games": 16}),
    "ranking with one side": ("rankings", ALONE | {"max_games": 16}),
    "duel": ("duels", PAIR | {"max_games": 16}),
    "duel with one side": ("duels", ALONE | {"max_games": 16}),
    "population": ("populations", {"env": "cartpole", "weights": [[0.5] * 10], "episodes": 2}),
}
TRAINED = [
    {"algorithm": bot, "policy": bot, "seed": seed}
    for bot in ("random", "scripted")
    for seed in (1, 2)
]
SHORT = {"env": "cartpole", "episodes": 4, "max_steps": 20}
PARENT_JOBS = [
    ("comparisons", SHORT | {"policies": TRAINED}),
    (
        "sweeps",
        SHORT
        | {
            "env": "CartPole-v1",
            "policies": ["random"],
            "sweep": {"sutton_barto_reward": [False, True]},
        },
    ),
]


def closed(schema):
    """`schema`, with each object that lists its fields refusing any other."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    # An OpenEnv state also has the environment's own fields.
    is_closed = "properties" in schema and schema.get("title") != "EpisodeState"
    strict = {"additionalProperties": False} if is_closed else {}
    return {name: closed(value) for name, value in schema.items()} | strict


@pytest.fixture(scope="module")
def openapi(http):
    return http("GET", "/openapi.json").json


def json_routes(openapi):
    """The schema of each route's successful reply, where that is JSON or JSON Lines."""
    return {
        (method.upper(), path): content.get("schema")
        for path, operations in openapi["paths"].items()
        for method, operation in operations.items()
        for status, response in operation["responses"].items()
        for media_type, content in response.get("content", {}).items()
        if status != "default" and "json" in media_type
    }


def test_every_json_response_has_a_schema(openapi):
    assert [route for route, schema in json_routes(openapi).items() if not schema] == []


def test_real_responses_have_the_declared_fields_and_no_others(client, http, openapi):
    schemas, components, called = json_routes(openapi), closed(openapi["components"]), set()
    lists = {"/v1/jobs", *(f"/v1/{kind}" for kind, _ in (*JOBS.values(), *PARENT_JOBS))}

    def check(schema, value):
        jsonschema_rs.validate(closed(schema) | {"components": components}, value)
        return value

    def call(method, route, body=None, **names):
        # Which other tests' jobs a list holds depends on how the tests were shared out.
        newest = "?limit=1" if method == "GET" and route in lists else ""
        reply = http(method, route.format(**names) + newest, body)
        assert reply.status < 300, reply.text
        called.add((method, route))
        rows = [check(schemas[method, route], json.loads(x)) for x in reply.text.splitlines()]
        return rows[-1] if rows else None

    for kind, body in (*JOBS.values(), *PARENT_JOBS):
        job = client.wait(call("POST", f"/v1/{kind}", body)).id
        call("GET", f"/v1/{kind}")
        for route in ("", "/{id}", "/{id}/episodes", "/{id}/settings", "/{id}/provenance"):
            call("GET", "/v1/jobs" + route, id=job)
        call("POST", "/v1/jobs/{id}/cancel", id=job)
        if kind in ("runs", "rankings", "duels"):
            call("GET", "/v1/jobs/{id}/episodes/{episode}/replay", id=job, episode=0)

    name = call("POST", "/v1/leagues", {"name": secrets.token_hex(), "env": "tictactoe"})["name"]
    members = {"policies": PAIR["policies"], "games": 8}
    ranking = client.wait(call("POST", "/v1/leagues/{name}/members", members, name=name))
    call("GET", "/v1/jobs/{id}", id=ranking.id)
    call("GET", "/v1/leagues/{name}", name=name)
    call(
        "GET", "/v1/policies/{policy}", policy=call("POST", "/v1/policies", PPO.read_bytes())["id"]
    )
    unused = call("POST", "/v1/policies", write_mlp([(np.full((3, 3), 0.25), np.ones(3))]))["id"]
    call("POST", "/v1/policies/prune", {"dry_run": True})
    call("DELETE", "/v1/policies/{policy}", policy=unused)
    call("GET", "/v1/envs/{env}", env="tictactoe")
    call("POST", "/v1/folders", {"files": [{"path": "run/model.zip"}, {"path": "notes.txt"}]})
    call("POST", "/v1/exploits", {"env": "tictactoe", "policies": ["random"]})
    for route in ("/v1/leagues", "/v1/policies", "/v1/envs", "/v1/status", "/health"):
        call("GET", route)
    client.delete_league(name)

    session = call("POST", "/v1/sessions", {"env": "tictactoe"})["id"]
    step = call("POST", "/v1/sessions/{id}/reset", {"seed": 1, "render": ["text"]}, id=session)
    call("GET", "/v1/sessions/{id}/state", id=session)
    call("DELETE", "/v1/sessions/{id}", id=call("POST", "/v1/sessions/{id}/fork", id=session)["id"])
    while not step["terminated"]:
        action = {"action": step["action_mask"].index(True)}
        step = call("POST", "/v1/sessions/{id}/step", action, id=session)
    until(lambda: call("GET", "/v1/sessions/{id}", id=session)["episodes_done"])
    call("GET", "/v1/sessions/{id}/episodes", id=session)
    call("DELETE", "/v1/sessions/{id}", id=session)

    call("POST", "/reset", {"seed": 1})
    while not call("POST", "/step", {"action": {"action_type": "follow_prompt"}})["done"]:
        pass
    for route in ("/state", "/metadata", "/schema", "/tasks", "/envs/{env}/health"):
        call("GET", route, env="tictactoe")
    call("POST", "/grader", {})
    call("POST", "/baseline", {"episodes": 1})
    call("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})

    check({"$ref": "#/components/schemas/Error"}, http("GET", "/v1/runs/none").json)
    assert {route for route in schemas if route[1].startswith("/v1/")} <= called


def test_each_surface_names_the_cure_in_its_own_terms(client, http, cli, tmp_path):
    path = tmp_path / "stacked.safetensors"
    path.write_bytes(write_mlp([(np.ones((2, 16)), np.zeros(2))]))
    body = {"env": "cartpole", "policies": [client.upload(path).id]}
    assert http("POST", "/v1/runs", body).json["error"]["option"] == "frame_stack"
    with pytest.raises(ScrimmageError, match="pass `frame_stack=4`") as refused:
        client.run("cartpole", path)
    assert refused.value.option == "frame_stack"
    assert "pass --frame-stack 4." in cli("run", "cartpole", path).stderr


def test_a_policy_workers_refusal_keeps_its_option(client):
    with pytest.raises(ScrimmageError, match="cannot be 3 stacked frames") as refused:
        client.upload(PPO, frame_stack=3)
    assert refused.value.option == "frame_stack"


def test_another_librarys_keyword_does_not_become_a_flag():
    error = ScrimmageError("env_failed", 'Make it with `render_mode="ansi"`.')
    assert error_text(error.to_json()) == error.message


def test_every_reference_leads_to_a_schema(http):
    reply = http("GET", "/openapi.json")
    known = {f"#/components/schemas/{name}" for name in reply.json["components"]["schemas"]}
    assert {*re.findall(r'"\$ref":"([^"]*)"', reply.text)} - known == set()
