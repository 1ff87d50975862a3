"""Each comparison with the release finds what breaks a user, and allows what only adds."""

import json

import pytest

from tests.release import commands, openapi, responses, signatures
from tests.release.snapshots import released


@pytest.mark.parametrize(
    ("now", "fault"),
    [
        (lambda a, b=1, c=2, d=3, **more: 0, None),
        (lambda a, b=1, **options: 0, "c is gone"),
        (lambda a, b=1, *, c=2: 0, "*options is gone"),
        (lambda a, *, b=1, c=2, **options: 0, "b is now KEYWORD_ONLY"),
        (lambda a, c=2, b=1, **options: 0, "b has moved"),
        (lambda a, b=5, *, c=2, **options: 0, "b has another default"),
        (lambda a, b=1, *, c=2, d, **options: 0, "d is newly required"),
    ],
)
def test_signatures(now, fault):
    then = {"f": signatures.parameters(lambda a, b=1, *, c=2, **options: 0)}
    found = list(signatures.breaks(then, {"f": signatures.parameters(now)}))
    assert found == ([f"f: {fault}"] if fault else [])
    assert list(signatures.breaks(then, {})) == ["f is gone"]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda run: run["properties"].update(colour={"type": "string"}), None),
        (lambda run: run["properties"]["episodes"].update(minimum=0), None),
        (lambda run: run["properties"]["actions"]["anyOf"][0]["enum"].append("other"), None),
        (lambda run: run["properties"].pop("seed"), "seed is gone"),
        (lambda run: run["required"].append("seed"), "seed is newly required"),
        (lambda run: run["properties"]["seed"].update(default=1), "seed has another default"),
        (lambda run: run["properties"]["seed"].update(maximum=9), "seed has a tighter maximum"),
        (lambda run: run["properties"]["task"]["anyOf"].pop(), "task no longer takes null"),
        (
            lambda run: run["properties"]["actions"]["anyOf"][0]["enum"].pop(),
            "actions has lost a value",
        ),
        (
            lambda run: run["properties"]["policies"]["items"]["anyOf"].pop(),
            "policies[] no longer takes object",
        ),
    ],
)
def test_request_fields(change, fault):
    now = json.loads(json.dumps(released("openapi")).replace("RunRequest", "Renamed"))
    change(now["components"]["schemas"]["Renamed"])
    found = list(openapi.breaks(released("openapi"), now))
    assert found == ([f"POST /v1/runs body.{fault}"] if fault else [])


def test_routes_and_parameters():
    now = released("openapi")
    now["paths"]["/v1/runs"]["get"]["parameters"].clear()
    del now["paths"]["/health"]
    assert list(openapi.breaks(released("openapi"), now)) == [
        "GET /v1/runs query.limit is gone",
        "GET /health is gone",
    ]


def test_response_fields():
    then = {"run": responses.fields({"players": [{"wins": 1}]})}
    now = {"run": responses.fields({"players": [{"won": 1}], "new": 0})}
    assert list(responses.breaks(then, now)) == ["run: players[].wins is gone"]


def test_commands():
    now = released("commands")
    del now["scrimmage status"], now["scrimmage run"]["--seed"]
    now["scrimmage run"]["--episodes"]["default"] = 7
    now["scrimmage run"]["--optional"] = {"values": 1}
    now["scrimmage run"]["--needed"] = {"values": 1, "required": True}
    assert set(commands.breaks(released("commands"), now)) == {
        "scrimmage status is gone",
        "scrimmage run --seed is gone",
        "scrimmage run --episodes differs in its default",
        "scrimmage run --needed is newly required",
    }
