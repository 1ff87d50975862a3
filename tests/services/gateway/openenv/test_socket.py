"""OpenEnv's WebSocket, frame by frame."""

import gymnasium
import jsonschema_rs
import pytest
from aiohttp import WSMsgType

from tests.cluster import until

FOLLOW = {"action_type": "follow_prompt"}


@pytest.mark.parametrize("prefix", ["", "/envs/llm-control"])
def test_llm_control_names_its_fields(connect, prefix):
    socket = connect(prefix)
    socket.send("reset", {"task": "hard", "episode_id": "mine"})
    first = socket.reply()
    assert (first["type"], first["data"]["reward"], first["data"]["done"]) == (
        "observation",
        None,
        False,
    )
    gauges = {"alignment": 80, "hallucination": 0, "user_trust": 80, "entropy_level": 20}
    gauges |= {"day": 0, "compute": 100, "moderation": 0.6, "filter_risk": 0}
    assert first["data"]["observation"] == gauges

    second = socket.ask("step", FOLLOW | {"target": None, "metadata": {"note": 1}})
    assert (second["reward"], second["observation"]["compute"]) == (1, 95)
    assert socket.ask("state") == {
        "episode_id": "mine",
        "step_count": 1,
        "day": 1,
        "max_days": 180,
        "cumulative_reward": 1,
        "is_alive": True,
        "is_hallucinating": False,
    }
    socket.send("close")
    assert socket.frame()[:2] == (WSMsgType.CLOSE, 1000)


def test_episodes_equal_gymnasium_and_keep_the_two_endings_apart(connect):
    socket = connect("/envs/CartPole-v1")
    for seed, limit in [(1, 500), (2, 500), (1, 500), (1, 3)]:
        local = gymnasium.make("CartPole-v1", max_episode_steps=limit)
        result = socket.ask("reset", {"seed": seed, "max_steps": limit})
        assert result["observation"]["obs"] == local.reset(seed=seed)[0].tolist()
        while not result["done"]:
            result = socket.ask("step", {"action": 1})
            seen, reward, terminated, truncated, _ = local.step(1)
            assert (result["observation"]["obs"], result["reward"]) == (seen.tolist(), reward)
            ending = result["metadata"]["terminated"], result["metadata"]["truncated"]
            assert ending == (terminated, truncated)
        assert ending == (limit == 500, limit == 3)


def test_the_opponent_answers_within_a_step(connect):
    socket = connect("/envs/connect4")
    result = socket.ask("reset", {"opponent": "mcts:200", "side": "yellow", "seed": 3})
    while not result["done"]:
        assert [move["policy_id"] for move in result["metadata"]["moves"]] == ["mcts:200"]
        result = socket.ask("step", {"action": result["observation"]["action_mask"].index(True)})
    assert (result["reward"], result["metadata"]["winner"]) == (-1, 0)


def test_bad_requests_leave_the_socket_open_and_the_episode_as_it_was(connect):
    socket = connect()
    assert socket.ask("step", FOLLOW)["cause"] == "needs_reset"
    assert socket.ask("state")["step_count"] == 0
    socket.ask("reset", {"episode_id": "kept"})
    socket.ask("step", FOLLOW)
    before = socket.ask("state")
    for text in ("{", '{"type": "step", "data": {"action": NaN}}', "[" * 5000):
        socket.run(socket.raw.send_str(text))
        assert socket.reply()["data"]["code"] == "INVALID_JSON"
    for kind, data, code, advice in [
        ("jump", {}, "UNKNOWN_TYPE", "reset, step"),
        (["step"], {}, "UNKNOWN_TYPE", "reset, step"),
        ("step", {"action_type": "follow_promt"}, "VALIDATION_ERROR", "'follow_prompt'"),
        ("step", {"action_type": 9}, "VALIDATION_ERROR", "9"),
        ("step", {"action_type": [0, 1]}, "VALIDATION_ERROR", "Discrete(9)"),
        ("step", {"action_type": None}, "VALIDATION_ERROR", "action"),
        ("step", {}, "VALIDATION_ERROR", "action_type"),
        ("step", 0, "VALIDATION_ERROR", "action_type"),
        ("reset", {"task": "hardd"}, "VALIDATION_ERROR", "'hard'"),
        ("reset", {"sed": 1}, "VALIDATION_ERROR", "'seed'"),
        ("reset", {"seed": -1}, "VALIDATION_ERROR", "seed"),
    ]:
        error = socket.ask(kind, data)
        assert error["code"] == code and advice in error["message"], error
        assert socket.ask("state") == before
    assert socket.ask("step", FOLLOW)["observation"]["day"] == 2


def test_a_masked_move_and_a_step_after_the_end_are_refused(connect):
    socket = connect("/envs/tictactoe")
    socket.ask("reset", {"seed": 0})
    result = socket.ask("step", {"action": 4})
    assert socket.ask("step", {"action": 4})["cause"] == "illegal_action"
    while not result["done"]:
        result = socket.ask("step", {"action": result["observation"]["action_mask"].index(True)})
    last = socket.ask("state")
    assert socket.ask("step", {"action": 0})["code"] == "EXECUTION_ERROR"
    assert socket.ask("state") == last


@pytest.mark.parametrize(
    ("prefix", "query", "code"),
    [("/envs/conect4", "", "FACTORY_ERROR"), ("", "?session_id=gone", "SESSION_ERROR")],
)
def test_errors_that_close_the_socket(connect, prefix, query, code):
    socket = connect(prefix, query)
    assert socket.ask("reset")["code"] == code
    assert socket.frame().type == WSMsgType.CLOSE


def test_two_clients_may_pick_one_label(connect):
    one, other = connect(), connect()
    for socket in (one, other):
        socket.ask("reset", {"episode_id": "same"})
    one.ask("step", FOLLOW)
    states = [socket.ask("state") for socket in (one, other)]
    assert [(s["episode_id"], s["step_count"]) for s in states] == [("same", 1), ("same", 0)]


def test_numpy_values_and_infinities_arrive_as_json(connect, http):
    socket = connect("/envs/three-steps")
    socket.ask("reset", {"seed": 1})
    assert socket.ask("step", {"action": 5})["metadata"]["info"]["far"] == "inf"
    assert socket.ask("state")["far"] == "inf"
    http("POST", "/envs/three-steps/reset", {"seed": 1})
    assert http("POST", "/envs/three-steps/step", {"action": 5}).json["info"]["far"] == "inf"


def test_a_slow_step_misses_no_ping_and_keeps_its_place_in_the_order(connect, gate):
    socket = connect("/envs/gated")
    assert socket.ask("reset", {"env_args": {"gate": gate.name}})["done"] is False
    socket.send("step", {"action": 1})
    until((gate / "entered").exists)
    socket.send("state")
    socket.run(socket.raw.ping(b"there?"))
    assert socket.frame()[:2] == (WSMsgType.PONG, b"there?")
    (gate / "open").touch()
    assert [socket.reply()["type"] for _ in range(2)] == ["observation", "state"]


@pytest.mark.parametrize(
    ("env", "side", "good", "bad"),
    [
        ("llm-control", 0, FOLLOW, {"action_type": "sleep"}),
        ("cartpole", 0, {"action": "push_left"}, {"action": 2}),
        ("connect4", 1, {"action": 6}, {"action": 0.5}),
        ("underdog", 0, {"action": [[1, 0], [1, 0]]}, {"action": [[2, 0], [1, 0]]}),
        ("underdog", 1, {"action": [0.5]}, {"action": 0.5}),
    ],
)
def test_schemas_agree_with_the_server(connect, http, env, side, good, bad):
    schemas = http("GET", f"/envs/{env}/schema?side={side}").json
    socket = connect(f"/envs/{env}")
    for result in (socket.ask("reset", {"side": side}), socket.ask("step", good)):
        jsonschema_rs.validate(schemas["observation"], result["observation"])
    jsonschema_rs.validate(schemas["state"], socket.ask("state"))
    jsonschema_rs.validate(schemas["action"], good)
    socket.ask("reset", {"side": side})
    assert not jsonschema_rs.is_valid(schemas["action"], bad)
    assert socket.ask("step", bad)["code"] == "VALIDATION_ERROR"
