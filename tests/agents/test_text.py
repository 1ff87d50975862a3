"""Observations and actions that are text, for every kind of player and on every surface."""

import copy
import csv
import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scrimmage
from scrimmage import ScrimmageError
from scrimmage.checkpoints import write_mlp
from scrimmage.services.env.environments import foreign
from scrimmage.services.env.play.batch_driver import BlockingDriver, episode_batch
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvChoice, Habits
from scrimmage.shared.contracts.jobs.plans import RANDOM
from tests.agents.scripted_server import Scripted
from tests.cluster import Cluster
from tests.conftest import ROOT
from tests.plugins import texts
from tests.plugins.texts import WORDS

GRID = "MiniGrid-Dynamic-Obstacles-6x6-v0"
WITHOUT_MISSION = 'FilterObservation(filter_keys=["image","direction"])'


def network(folder, inputs, outputs):
    path = folder / "network.safetensors"
    weight = np.random.default_rng(0).normal(size=(outputs, inputs))
    path.write_bytes(write_mlp([(weight, np.zeros(outputs))]))
    return path


def said(body, role):
    return [message["content"] for message in body["messages"] if message["role"] == role]


def first_word(body):
    """It can answer only from the chat's first message."""
    return said(body, "user")[0].partition("\n\n")[2]


@given(st.text(max_size=6), st.sampled_from([np.int8, np.float16, np.float32, np.int64]))
def test_any_text_survives_a_row_of_numbers(text, dtype):
    space = Space.dict_of({"z": Space.box(-5, 5, [1], dtype), "text": Space.of_text(6)})
    row = space.pack({"z": np.array([-3], dtype), "text": text}).astype(space.row_dtype)
    assert Space.from_json(space.to_json()).unpack(row) == {"z": [-3], "text": text}
    assert space.unpack(np.stack([row, row]))["text"] == [text, text]
    assert space.numbers_in(row).tolist() == [-3]


@pytest.mark.parametrize(
    ("env", "players"),
    [
        ("signpost", ["bot:reader"]),
        ("recall", ["bot:mindful"]),
        ("whispers", ["bot:parrot"] * 2),
        ("whispers-in-turn", ["bot:parrot"] * 2),
    ],
)
def test_agents_read_and_write_text(client, env, players):
    run = client.run(env, players, episodes=14)
    assert [player.mean_return for player in run.players] == [1] * len(players)
    assert client.replay(run, 1).matches


def test_a_loaders_model_gets_a_list_of_strings(tmp_path):
    def load(path):
        return lambda seen: np.eye(2)[[["west", "東"].index(sign) for sign in seen["sign"]]]

    (tmp_path / "empty.bin").write_bytes(b"nothing")
    run = scrimmage.evaluate(texts.Signpost, tmp_path / "empty.bin", loader=load, episodes=20)
    assert run.players[0].mean_return == 1


def test_a_network_plays_as_if_the_text_had_been_filtered_out(tmp_path):
    pytest.importorskip("minigrid")
    options = {"episodes": 6, "max_steps": 10, "actions": "sample"}
    policy = network(tmp_path, 4 + 7 * 7 * 3, 3)
    filtered = scrimmage.evaluate(GRID, policy, wrap=WITHOUT_MISSION, **options)
    assert list(scrimmage.evaluate(GRID, policy, **options).rows) == list(filtered.rows)
    missions = set()
    scrimmage.evaluate(GRID, lambda seen: missions.add(seen["mission"]) or 0, max_steps=1)
    assert missions == {"get to the green goal square"}


def test_a_stored_job_that_saw_no_text_keeps_its_digests():
    pytest.importorskip("minigrid")

    def digest(env, admitted):
        options = {"policies": [RANDOM], "settings": None, "metrics": (), "bounds": None}
        batch = episode_batch(env, SimpleNamespace(spec=admitted.spec, **options))
        slot = np.zeros(1, np.int64)
        batch.start(slot, np.ones(1, np.uint32), np.ones(1, np.uint64), np.zeros((1, 1), np.int32))
        BlockingDriver(batch).advance(slot)
        return batch.slot_state.digest[0]

    choices = [EnvChoice(id=GRID, wrap=wrap, habits=Habits()) for wrap in (None, WITHOUT_MISSION)]
    whole, filtered = (foreign.find(choice).make(1, False) for choice in choices)
    assert digest(whole, filtered) == digest(filtered, filtered) != digest(whole, whole)


@pytest.mark.parametrize(
    ("env", "policy", "cause"),
    [
        (lambda: texts.Recall("x" * 21), "random", "21 characters, and the limit is 20"),
        (texts.Recall, lambda seen: "é" * 21, "21 characters, and the limit is 20"),
        (texts.Recall, lambda seen: 3, "expected text, got 3"),
        (texts.Recall, None, "gives only text"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_cause(tmp_path, env, policy, cause):
    with pytest.raises(ScrimmageError, match=cause):
        scrimmage.evaluate(env, policy or network(tmp_path, 80, 2), episodes=1)


def test_no_space_lifts_the_limit_in_bytes():
    with pytest.raises(ValueError, match="65,538 bytes, and the limit is 65,536"):
        Space.of_text(10**9).pack("é" * (2**15 + 1))


def test_text_stays_text_in_terminals_csv_and_trajectories(client, cli, http):
    run = client.run("recall", "bot:mindful", episodes=40, record=True)
    words = [WORDS[row.seed % len(WORDS)] for row in client.episodes(run)]
    recorded = client.trajectories(run)
    assert recorded["observations"].tolist() == [t for w in words for t in (w, "Wait.", "Which?")]
    assert recorded["actions"].tolist() == np.repeat(words, 3).tolist()

    printed = cli("replay", run.id, words.index("\x1b[2Jwiped")).output
    assert "\\x1b[2Jwiped" in printed and "\x1b" not in printed
    table = http("GET", f"/v1/runs/{run.id}/episodes?format=csv").text
    assert [*csv.DictReader(io.StringIO(table))][words.index("=1+1")]["reason"] == "'=1+1"

    mixed = client.trajectories(client.run("signpost", "bot:reader", episodes=9, record=True))
    assert mixed["observations"].shape == (9, 2)
    assert mixed["observations.sign"].tolist() == [["west", "東"][a] for a in mixed["actions"]]


def test_a_live_session_takes_text_and_its_fork_is_rebuilt_from_the_log(client):
    with client.make("recall") as env:
        assert env.reset(seed=1)[0] == "右 🙂"
        with pytest.raises(ScrimmageError, match="21 characters, and the limit is 20"):
            env.step("x" * 21)
        assert [env.step(text)[0] for text in ("a longer one", "")] == ["Wait.", "Which?"]
        with copy.deepcopy(env) as fork:
            assert fork.step("右 🙂")[:3] == ("Over.", 1, True)
    envs = client.make_vec("recall", 3)
    words, _ = envs.reset(seed=0)
    assert words == tuple(WORDS[:3])
    assert [envs.step(words)[1].tolist() for _ in range(3)][-1] == [1, 1, 1]
    envs.close()


def test_a_live_team_has_a_text_for_each_seat(client):
    with client.make("whispers-as-team") as env:
        seen, _ = env.reset(seed=0)
        assert seen["word"] == tuple(WORDS[:2])
        assert env.step(seen)[1] == 1
    with pytest.raises(ScrimmageError, match="cannot be vectorised"):
        client.make_vec("whispers-as-team", 2)


def test_an_openenv_client_sends_text(http):
    first = http("POST", "/envs/recall/reset", {"seed": 1, "episode_id": "text"}).json
    assert first["observation"]["obs"] == "右 🙂"
    step = {"action": {"action": "右 🙂"}, "episode_id": "text"}
    assert [http("POST", "/envs/recall/step", step).json["reward"] for _ in range(3)] == [0, 0, 1]
    schema = http("GET", "/envs/recall/schema").json["action"]["properties"]["action"]
    assert schema == {"type": "string", "maxLength": 20}


def test_a_network_is_trained_on_the_numbers_beside_the_text(client):
    assert client.train("signpost", "reinforce", target=0.1).curve
    with pytest.raises(ScrimmageError, match="needs numbers"):
        client.train("recall", "reinforce")


def test_stable_baselines3_gets_the_parts_that_it_can_hold(client):
    envs = client.make_sb3("signpost", 2)
    assert list(envs.observation_space) == list(envs.reset()) == ["state"]
    assert list(envs.step(np.array([0, 1]))[3][0]["terminal_observation"]) == ["state"]
    envs.close()


def test_an_episode_is_one_chat_whose_replies_are_the_actions(models, server):
    server.follow(lambda body: Scripted(f"<think>Hm.</think>{first_word(body)}"))
    run = models.run("recall", 'llm:m(system="Be good.")', episodes=9)
    (player,) = run.players
    assert (player.mean_return, player.replies.total, len(server.requests)) == (1, 27, 27)
    assert player.tokens == {name: server.tokens[f"{name}_tokens"] for name in player.tokens}
    last = next(body for body in server.requests if len(said(body, "user")) == 3)
    roles = [message["role"] for message in last["messages"]]
    assert roles == ["system", "user", "assistant", "user", "assistant", "user"]
    assert said(last, "user")[0].startswith("You are told a word")
    assert said(last, "user")[1:] == ["Wait.", "Which?"]
    assert said(last, "assistant") == [first_word(last)] * 2

    server.follow(None)
    replay = models.replay(run, 4)
    word = WORDS[replay.row.seed % len(WORDS)]
    assert replay.matches and not server.requests
    assert [entry.action for entry in replay.transcript] == [word] * 3
    assert [len(entry.prompt) for entry in replay.transcript] == [2, 1, 1]


@pytest.mark.parametrize(
    ("reply", "told", "counts"),
    [
        (Scripted("x" * 21), "the limit is 20", {"illegal": 2, "cut_off": 0}),
        (Scripted("lef", cut_off=True), "token limit", {"illegal": 0, "cut_off": 2}),
    ],
)
def test_a_part_of_a_reply_is_never_played(models, server, reply, told, counts):
    server.follow(lambda body: reply)
    run = models.run("recall", "llm:m", episodes=1)
    assert run.players[0].replies == {"total": 2, **counts}
    assert told in said(server.requests[1], "user")[-1]
    assert [(row.length, row.reason) for row in models.episodes(run)] == [(1, "forfeit")]


def test_a_chat_that_has_begun_is_finished_although_the_budget_ends(models, server):
    server.follow(lambda body: Scripted(first_word(body)))
    whole = models.run("recall", "llm:m", episodes=14)
    budget = sum(whole.players[0].tokens.values()) // 2
    server.follow(lambda body: Scripted(first_word(body)))
    run = models.run("recall", "llm:m", episodes=14, max_tokens=budget)
    assert 5 <= run.episodes_done <= 8 and "ended at its budget" in run.warnings[-1]
    assert models.episodes(run) == models.episodes(whole)[: run.episodes_done]
    assert len(server.requests) == 3 * run.episodes_done
    assert server.tokens.total() == sum(run.players[0].tokens.values()) < 1.1 * budget


def test_an_action_with_text_and_other_parts_is_written_in_json(models, server):
    def order(body):
        return json.dumps({"count": 3, "item": first_word(body)}, ensure_ascii=False)

    server.follow(lambda body: Scripted(f"Here it is:\n```json\n{order(body)}\n```"))
    run = models.run("order", "llm:m", episodes=9)
    assert (run.players[0].mean_return, len(server.requests)) == (1, 18)
    last = next(body for body in server.requests if said(body, "assistant"))
    assert '"count": {"type": "integer", "minimum": 1, "maximum": 5}' in said(last, "user")[0]
    assert said(last, "assistant") == [order(last)]
    assert models.replay(run, 3).matches


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("Three, please.", "a JSON object with the fields count, item"),
        ('{"count": 3}', "a JSON object with the fields count, item"),
        ('{"count": 259, "item": "a"}', "count has a number that the schema does not allow"),
        ('{"count": 2.5, "item": "a"}', "count has a number that the schema does not allow"),
        ('{"count": "3", "item": "a"}', "expected numbers"),
        ('{"count": 3, "item": 4}', "expected text"),
    ],
)
def test_json_that_is_no_action_is_refused_with_its_cause(models, server, reply, told):
    server.follow(lambda body: Scripted(reply))
    run = models.run("order", "llm:m", episodes=1, on_illegal="random")
    assert told in said(server.requests[1], "user")[-1]
    assert said(server.requests[2], "assistant") == ["..."]
    assert run.players[0].illegal_actions == 2


def test_a_model_reads_an_instruction_and_chooses_a_named_action(models, server):
    server.follow(lambda body: Scripted(f"action_{int('sign: 東' in said(body, 'user')[0])}"))
    assert models.run("signpost", "llm:m", episodes=8).players[0].mean_return == 1


@pytest.mark.slow
def test_rows_with_text_are_the_same_on_the_bus(client, tmp_path):
    loader = tmp_path / "reader.py"
    loader.write_text(
        "import numpy as np\n"
        "def load(path):\n"
        "    return lambda seen: np.eye(2)[[int(sign != 'west') for sign in seen['sign']]]\n"
    )
    policy = network(tmp_path, 2, 2)
    plugin = ["--plugin", str(ROOT / "tests/plugins/texts.py")]
    with Cluster() as cluster:
        cluster.start("gateway grader")
        arguments = ["--inference=bus", "--loader", f"{loader}:load", *plugin]
        cluster.start("env policy", arguments=arguments)
        on_bus = cluster.connect()
        runs = [(each, each.run("signpost", policy, episodes=30)) for each in (client, on_bus)]
        here, there = (list(each.episodes(run)) for each, run in runs)
        assert here == there
        read = on_bus.run("signpost", policy, loader=f"{loader}:load", episodes=30)
        assert read.players[0].mean_return == 1
