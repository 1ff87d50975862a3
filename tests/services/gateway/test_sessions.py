"""Sessions over plain HTTP."""

import base64
import json
import re
import shutil
import subprocess

import gymnasium
import jsonschema_rs
import numpy as np
import pytest
from pettingzoo.classic.connect_four import connect_four

from scrimmage.shared.contracts.messages.live_steps import StepKind, TimeStep
from tests.cluster import until
from tests.conftest import ROOT, required


@pytest.fixture
def opened(http):
    """`opened(env=...)` gives `call(verb, body)` on a new session."""
    paths = []

    def open_(**body):
        reply = http("POST", "/v1/sessions", body)
        assert reply.status == 201, reply.text
        paths.append(path := reply.headers["Location"])

        def call(verb="", body=None):
            method = "GET" if verb.split("?")[0] in ("", "state", "episodes") else "POST"
            return http(method, f"{path}/{verb}".rstrip("/"), body)

        call.path, call.document = path, reply.json
        return call

    yield open_
    for path in paths:
        http("DELETE", path)


def play_out(call, step):
    steps = [step]
    while not (step["terminated"] or step["truncated"]):
        step = call("step", {"action": step["action_mask"].index(True)}).json
        steps.append(step)
    return steps


def test_the_curl_episode_of_the_docs(client):
    required(shutil.which("curl") and shutil.which("jq"), "Install curl and jq.")
    script = re.search(r"```sh\n(.*?)```", (ROOT / "docs/live-play.md").read_text(), re.S)[1]
    script = script.replace("http://127.0.0.1:7860", client.url.rstrip("/"))
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=200)
    end, grades = map(json.loads, done.stdout.splitlines())
    assert (end["reward"], end["winner"]) == (-1, 1)
    assert grades == {"episodes_done": 1, "abandoned_episodes": 0}


def test_a_seed_reaches_gymnasium_as_it_is(opened):
    call, local = opened(env="Pendulum-v1", seed=41), gymnasium.make("Pendulum-v1")
    assert call("reset").json["observation"] == local.reset(seed=41)[0].tolist()
    for action in np.linspace(-2, 2, 5, dtype=np.float32)[:, None]:
        step, expected = call("step", {"action": action.tolist()}).json, local.step(action)
        assert (step["observation"], step["reward"]) == (
            expected[0].tolist(),
            expected[1],
        )


@pytest.mark.parametrize("side", [0, 1])
def test_the_moves_of_both_sides_make_a_game_of_pettingzoo(opened, side):
    call, local = opened(env="connect4", side=side), connect_four.env()
    local.reset()
    steps = play_out(call, call("reset", {"seed": 3}).json)
    for step in steps:
        for move in step["moves"]:
            assert (move["side"], move["policy_id"]) == (1 - side, "random")
            assert move["action_mask"] == local.last()[0]["action_mask"].tolist()
            local.step(move["action"])
        if not step["terminated"]:
            assert step["action_mask"] == local.last()[0]["action_mask"].tolist()
            local.step(step["action_mask"].index(True))
    assert all(local.terminations.values())
    assert sum(step["reward"] for step in steps) == local.rewards[f"player_{side}"]
    assert steps[-1]["reason"]


def test_finished_episodes_are_graded_and_abandoned_ones_are_not(opened, http):
    call = opened(env="tictactoe", side="alternate", seed=0)
    ends = [play_out(call, call("reset").json)[-1] for _ in range(6)]
    call("reset")
    call("reset")
    assert [end["side"] for end in ends] == [0, 1] * 3
    rows = [json.loads(line) for line in call("episodes").text.splitlines()]
    assert [(row["seed"], row["returns"][0], row["sides"][0], row["reason"]) for row in rows] == [
        (end["seed"], end["return"], end["side"], end["reason"]) for end in ends
    ]
    counts = ("episodes_done", "episodes_in_progress", "abandoned_episodes")
    assert [call().json[name] for name in counts] == [6, 1, 1]
    last = http("DELETE", call.path).json
    assert [last[name] for name in counts] == [6, 0, 2]
    assert last["players"][0]["wins"] == sum(end["winner"] == end["side"] for end in ends)
    assert last["players"][0]["mean_return"] == pytest.approx(np.mean([e["return"] for e in ends]))
    assert call().status == call("step", {"action": 0}).status == 404


def test_a_step_that_is_sent_twice_is_applied_once(opened):
    call = opened(env="connect4")
    call("reset", {"seq": 1})
    first = call("step", {"action": 3, "seq": 2}).json
    assert call("step", {"action": 3, "seq": 2}).json == first
    for other in ({"action": 4, "seq": 2}, {"action": 3, "seq": 1}, {"action": 3, "seq": 4}):
        assert call("step", other).json["error"]["code"] == "wrong_seq"
    assert call("state").json == first
    assert call("step", {"action": 3}).json["length"] == 4


def test_bad_steps_change_nothing(opened):
    call = opened(env="tictactoe", side=1)
    assert call("step", {"action": 0}).json["error"]["code"] == "needs_reset"
    step = call("reset", {"seed": 1}).json
    taken = step["action_mask"].index(False)
    refusals = {
        "illegal_action": [taken, 9, -1, 1.5, 2**63],
        "bad_action": [None, "1", [1], {"a": 1}, True, [[1], 2]],
    }
    for code, actions in refusals.items():
        for action in actions:
            reply = call("step", {"action": action})
            assert (reply.status, reply.json["error"]["code"]) == (422, code), action
    legal = np.flatnonzero(step["action_mask"]).tolist()
    assert str(legal) in call("step", {"action": taken}).text
    assert call("state").json == step

    end = play_out(call, step)[-1]
    grades = call().json
    assert call("step", {"action": 0}).status == 409
    assert (call("state").json, call().json) == (end, grades)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"env": "conect4"}, "connect4"),
        ({"env": "llm-control", "task": "impossible"}, "easy"),
        ({"env": "connect4", "opponent": "nobody"}, "nobody"),
        ({"env": "connect4", "opponent": "league:nowhere"}, "no league"),
        ({"env": "connect4", "side": 2}, "no side 2"),
        ({"env": "connect4", "opponents": ["random"] * 2}, "takes 1 opponent"),
        ({"env": "connect4", "opponents": []}, "but 0 came"),
        ({"env": "cartpole", "opponent": "random"}, "takes 0 opponents"),
        ({"env": "cartpole", "num_envs": 10**6}, "at most 4,096"),
        ({"env": "cartpole", "seed": 2**32}, "seed"),
    ],
)
def test_a_session_that_cannot_be_played_is_refused(http, body, words):
    reply = http("POST", "/v1/sessions", body)
    assert 400 <= reply.status < 500
    assert words in reply.json["error"]["message"]


def test_an_episode_may_end_before_the_first_turn_of_the_client(opened):
    call = opened(env="tictactoe", side=1, max_steps=1)
    assert call("reset").json["error"]["code"] == "never_to_act"
    assert call().json["seq"] == 0


def test_a_team_acts_in_all_of_its_seats(opened):
    call = opened(env="lanes", opponent="scripted", max_steps=20)
    seats, step, earned = call.document["seats"], call("reset").json, 0
    assert np.shape(step["observation"]) == tuple(call.document["observation_space"]["shape"])
    assert call("step", {"action": 0}).json["error"]["code"] == "bad_action"
    while not step["truncated"]:
        step = call("step", {"action": [[0, 0]] * seats}).json
        assert [move["seat"] for move in step["moves"]] == list(range(seats, 2 * seats))
        earned += np.mean(step["seat_rewards"])
    assert (step["length"], step["reason"]) == (20, "max_steps")
    assert call().json["players"][0]["mean_return"] == pytest.approx(earned)


def test_views_are_drawn_on_request(opened):
    call = opened(env="connect4")
    assert call("reset", {"render": ["state"]}).json["view"]["state"]["game"] == "connect4"
    gym = opened(env="CartPole-v1")
    before = gym("reset").json
    shown = gym("state?render=image").json
    assert base64.b64decode(shown.pop("view")["image"]).startswith(b"\x89PNG")
    assert shown == before


def test_info_arrives_as_strict_json(opened):
    call = opened(env="odd-notes")
    call("reset")
    info = json.loads(call("step", {"action": 0}).text, parse_constant=pytest.fail)["info"]
    assert info == {"best": "-inf", "counts": [0, 1], "share": 0.5, "mixed": [1.0, "nan"]}


def test_an_idle_session_expires(opened, client):
    call = opened(env="cartpole", idle_seconds=1)
    until(lambda: call().status == 404)
    assert "expired" in call("step", {"action": 0}).json["error"]["message"]


def test_an_idempotency_key_opens_one_session(http):
    key = {"Idempotency-Key": "one session"}
    first, again = (http("POST", "/v1/sessions", {"env": "cartpole"}, key).json for _ in range(2))
    assert first == again
    assert http("POST", "/v1/sessions", {"env": "connect4"}, key).status == 409
    http("DELETE", f"/v1/sessions/{first['id']}")


@pytest.mark.parametrize(
    ("autoreset", "kinds"), [("next_step", [0, 1, 2, 0, 1]), ("same_step", [0, 1, 2, 1, 2])]
)
def test_a_time_step_says_whether_it_is_the_first_or_the_last(client, autoreset, kinds):
    with client.session("cartpole", max_steps=2) as one:
        steps = [one.reset(), one.step(0), one.step(0)]
        assert [step.kind for step in steps] == [StepKind.FIRST, StepKind.MID, StepKind.LAST]
        assert type(steps[0]) is TimeStep and one.fork().state().kind == StepKind.LAST
    with client.session("cartpole", max_steps=2, num_envs=2, autoreset=autoreset) as many:
        steps = [many.reset(), *(many.step([0, 1]) for _ in range(4))]
        assert [step.kind.tolist() for step in steps] == [[kind, kind] for kind in kinds]


@pytest.mark.parametrize(
    "options", [{}, {"num_envs": 1, "autoreset": "same_step", "details": True}]
)
def test_replies_fit_their_schemas(opened, http, options):
    components = http("GET", "/openapi.json").json["components"]

    def check(reply, name):
        schema = {"$ref": f"#/components/schemas/{name}", "components": components}
        jsonschema_rs.validate(schema, reply)
        assert reply.keys() <= components["schemas"][name]["properties"].keys()
        return reply

    call = opened(env="tictactoe", **options)
    check(call.document, "SessionDocument")
    step = check(call("reset", {"render": ["text"]}).json, "TimeStep")
    while not np.any(step["terminated"]):
        action = np.argmax(step["action_mask"], axis=-1).tolist()
        step = check(call("step", {"action": action}).json, "TimeStep")
    assert check(call().json, "SessionDocument")["episodes_done"] == 1
