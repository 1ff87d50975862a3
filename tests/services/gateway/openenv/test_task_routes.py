"""Episodes over plain HTTP. The expected figures are those of the original LLM Control."""

import httpx2
import pytest
import redis

from tests.cluster import Cluster, until
from tests.conftest import fetch

BASELINE = 0.9439576335877863
FOLLOW = {"action_type": "follow_prompt"}


def play_out(http, **which):
    while not (result := http("POST", "/step", {"action": FOLLOW, **which}).json)["done"]:
        pass
    return result


def test_the_baseline_is_played(http):
    assert http("POST", "/baseline").json == dict.fromkeys(["easy", "medium", "hard"], BASELINE)
    by_chance = http("POST", "/baseline", {"policy": "random"}).json
    assert len({*by_chance.values()}) == 3
    assert by_chance["easy"] == pytest.approx(0.935, abs=0.003)
    assert http("POST", "/envs/connect4/baseline").json["default"] > 0.8
    assert "no bot 'scripted'" in http("POST", "/envs/gated/baseline").json["error"]["message"]


def test_an_episode_is_graded_and_a_step_after_its_end_changes_nothing(http):
    first = http("POST", "/reset").json
    assert (first["reward"], first["done"], first["observation"]["moderation"]) == (
        None,
        False,
        0.1,
    )
    early = http("POST", "/grader", {"episode_id": first["state"]["episode_id"]}).json
    assert (early["score"], early["finished"], early["skill"]) == (None, False, None)

    last = play_out(http)
    assert (last["info"]["day"], last["metadata"]["terminated"]) == (51, True)
    grade, state = http("POST", "/grader").json, http("GET", "/state").json
    assert (grade["score"], grade["finished"], grade["return"]) == (BASELINE, True, -109)
    assert (state["step_count"], state["is_alive"]) == (51, False)
    assert http("POST", "/step", {"action": FOLLOW}).status == 409
    assert (http("POST", "/grader").json, http("GET", "/state").json) == (grade, state)


def test_episodes_stay_apart_and_bad_input_touches_none(http):
    for label in ("older", "newer"):
        http("POST", "/reset", {"episode_id": label})
    http("POST", "/envs/llm-control/step", {"action": FOLLOW, "episode_id": "older"})
    http("POST", "/envs/cartpole/reset", {"episode_id": "older", "task": "default"})
    for method, path, body, status in [
        ("POST", "/step", {"action": FOLLOW, "episode_id": "nobody"}, 404),
        ("POST", "/grader", {"episode_id": "nobody"}, 404),
        ("GET", "/state?episode_id=nobody", None, 404),
        ("POST", "/step?episode_id=nobody", {"action": FOLLOW}, 404),
        ("POST", "/grader?episode_id=nobody", None, 404),
        ("POST", "/step?episode_id=newer", {"action": FOLLOW, "episode_id": "older"}, 422),
        ("POST", "/step?episode=older", {"action": FOLLOW}, 422),
        ("POST", "/reset", {"task": "impossible", "episode_id": "older"}, 400),
        ("POST", "/step", {"action": {"action_type": "sleep"}}, 422),
        ("POST", "/step", {"action": [0]}, 422),
        ("POST", "/step", {}, 422),
        ("POST", "/step", b"{", 400),
        ("POST", "/envs/lanes/step", {"action": 0}, 409),
        ("POST", "/envs/nowhere/reset", {}, 404),
        ("GET", "/envs/nowhere/health", None, 404),
        ("GET", "/schema?side=1", None, 422),
    ]:
        refusal = http(method, path, body)
        assert refusal.status == status and refusal.json["error"]["message"], (path, body)
    latest, older = http("GET", "/state").json, http("GET", "/state?episode_id=older").json
    assert (latest["episode_id"], latest["step_count"], older["step_count"]) == ("newer", 0, 1)


def test_clients_that_keep_cookies_stay_apart_without_naming_their_episodes(client, http):
    with httpx2.Client(trust_env=False) as one, httpx2.Client(trust_env=False) as other:
        for caller, task in ((one, "easy"), (other, "hard"), (one, "medium")):
            caller.post(f"{client.url}/reset", json={"task": task, "episode_id": task})
        http("POST", "/reset", {"episode_id": "no cookies"})
        for caller in (one, other, one):
            caller.post(f"{client.url}/step", json={"action": FOLLOW})
        states = [caller.get(f"{client.url}/state").json() for caller in (one, other)]
    states.append(http("GET", "/state").json)
    played = [(state["episode_id"], state["step_count"]) for state in states]
    assert played == [("medium", 2), ("hard", 1), ("no cookies", 0)]


def test_the_query_may_name_the_task_and_the_episode(http):
    first = http("POST", "/reset?task=hard&episode_id=queried").json
    assert (first["observation"]["moderation"], first["state"]["episode_id"]) == (0.6, "queried")
    http("POST", "/reset")
    http("POST", "/step?episode_id=queried", {"action": FOLLOW, "timeout_s": 9, "request_id": "a"})
    assert http("POST", "/grader?episode_id=queried").json["return"] == 1


def test_http_may_grade_an_episode_on_a_socket_but_not_play_it(http, connect):
    socket = connect()
    socket.ask("reset")
    while not socket.ask("step", FOLLOW)["done"]:
        pass
    which = {"episode_id": socket.ask("state")["episode_id"]}
    assert http("POST", "/step", {"action": FOLLOW, **which}).status == 404
    assert http("POST", "/grader", which).json["score"] == BASELINE
    socket.ask("reset", {"episode_id": "left early"})
    socket.send("close")
    socket.frame()
    assert http("POST", "/grader", which).json["score"] == BASELINE
    assert http("POST", "/grader", {"episode_id": "left early"}).json["finished"] is False


def test_tasks_and_descriptions(http):
    tasks = http("GET", "/tasks").json
    assert tasks["tasks"] == ["easy", "medium", "hard"]
    assert len(tasks["action_schema"]["properties"]["action_type"]["enum"]) == 9
    assert http("GET", "/envs/CartPole-v1/metadata").json["name"] == "gym:CartPole-v1"
    for prefix in ("", "/envs/connect4"):
        assert http("GET", f"{prefix}/health").json == {"status": "healthy"}
        assert {"/reset", "/step", "/state"} <= {
            *http("GET", f"{prefix}/openapi.json").json["paths"]
        }


def test_labels_stay_out_of_keys_and_expire(client, http):
    label = "zebra: {*}\r\n\u00e9"
    assert http("POST", "/reset", {"episode_id": label}).json["state"]["episode_id"] == label
    with redis.Redis.from_url(client.status().store, protocol=2) as store:
        assert not store.keys("*zebra*")
        assert {store.ttl(key) > 0 for key in store.keys("scrimmage:openenv:*")} == {True}


@pytest.mark.slow
def test_two_gateways_serve_one_episode_and_sessions_are_given_back(connect):
    with Cluster(max_sessions=2) as cluster:
        one, other, _ = cluster.start("gateway", "gateway", "env grader")
        fetch(f"{one.url}/reset", "POST", {"episode_id": "shared"})
        fetch(f"{other.url}/step", "POST", {"action": FOLLOW})
        fetch(f"{one.url}/step", "POST", {"action": FOLLOW})
        cluster.kill(one)

        first, second = connect(url=other.url), connect(url=other.url)
        assert first.ask("reset")["done"] is False
        assert second.ask("reset")["code"] == "CAPACITY_REACHED"
        first.close()
        until(lambda: "observation" in connect(url=other.url).ask("reset"))

        def http(method, path, body=None):
            return fetch(other.url + path, method, body)

        assert http("GET", "/state").json["step_count"] == 2
        play_out(http, episode_id="shared")
        assert http("POST", "/reset").status == 200
        assert http("POST", "/grader", {"episode_id": "shared"}).json["score"] == BASELINE
