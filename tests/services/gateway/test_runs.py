"""A run's life cycle over plain HTTP."""

import csv
import io
import json

import pytest

from tests.cluster import until
from tests.conftest import ROOT

RUN = {"env": "tictactoe", "policies": ["random", "random"], "episodes": 3000}
ENDLESS = RUN | {"episodes": 100_000_000}


def events(text):
    blocks = [block for block in text.strip().split("\n\n") if not block.startswith(":")]
    fields = [dict(line.split(": ", 1) for line in block.split("\n")) for block in blocks]
    return [(event["id"], event["event"], json.loads(event["data"])) for event in fields]


@pytest.fixture(scope="module")
def done(client, http):
    posted = http("POST", "/v1/runs", RUN)
    assert posted.status == 202
    client.wait(posted.json)
    return posted.headers["Location"]


def test_the_stream_has_every_episode_once_and_one_end(http):
    run = http("POST", "/v1/runs", RUN).json
    assert [player["policy_id"] for player in run["players"]] == RUN["policies"]
    stream = events(http("GET", f"/v1/runs/{run['id']}/results").text)
    numbers = [n for _, kind, data in stream if kind == "episodes" for n in data["episode"]]
    assert numbers == list(range(3000))
    assert [kind for _, kind, _ in stream[-2:]] == ["summary", "end"]
    assert stream[-1][2] == http("GET", f"/v1/runs/{run['id']}").json


def test_the_stream_resumes_after_any_event(http, done):
    whole = events(http("GET", f"{done}/results").text)
    for index, (event_id, _, _) in enumerate(whole[:-1]):
        rest = http("GET", f"{done}/results", headers={"Last-Event-ID": event_id})
        assert events(rest.text) == whole[index + 1 :]
    assert http("GET", f"{done}/results", headers={"Last-Event-ID": whole[-1][0]}).status == 204
    assert [kind for _, kind, _ in events(http("GET", f"{done}/results?events=end").text)] == [
        "end"
    ]


def test_rows_agree_as_json_lines_and_csv(http, done):
    rows = [json.loads(line) for line in http("GET", f"{done}/episodes").text.splitlines()]
    assert list(rows[0]) == [
        "episode",
        "seed",
        "length",
        "end",
        "reason",
        "sides",
        "returns",
        "winner",
    ]
    part = http("GET", f"{done}/episodes?start=250&limit=600", headers={"Accept": "text/csv"})
    table = list(csv.DictReader(io.StringIO(part.text)))
    assert [(int(line["seed"]), float(line["return_1"])) for line in table] == [
        (row["seed"], row["returns"][1]) for row in rows[250:850]
    ]


def test_an_idempotency_key_starts_one_run(http):
    key = {"Idempotency-Key": "once {only}"}
    first, again = (http("POST", "/v1/runs", RUN, key) for _ in range(2))
    assert first.json["id"] == again.json["id"]
    assert http("POST", "/v1/runs", RUN | {"seed": 1}, key).status == 409


def test_cancel_keeps_the_committed_prefix(client):
    run = client.run(**ENDLESS, wait=False)
    until(lambda: client.get(run).episodes_done)
    cancelled = client.cancel(run)
    player, count = cancelled.players[0], cancelled.episodes_done
    assert cancelled.status == client.wait(run).status == "cancelled"
    assert player.wins + player.draws + player.losses == count
    assert [row.episode for row in client.episodes(run, start=count - 2)] == [count - 2, count - 1]
    client.delete(run)


def test_delete_ends_the_stream_and_forgets_the_run(client, http):
    run = client.run(**ENDLESS, wait=False)
    stream = client.results(run, ["summary", "end"])
    next(stream)
    client.delete(run)
    assert list(stream)[-1].data["status"] == "cancelled"
    assert http("GET", f"/v1/runs/{run.id}").status == 404
    assert run.id not in [listed.id for listed in client.jobs()]


def test_a_policy_is_stored_by_its_content_and_found_by_its_name(client, http):
    data = (ROOT / "examples" / "cartpole_ppo.zip").read_bytes()
    stored = http("POST", "/v1/policies?name=best/%3Cb%3E.zip", data).json
    assert client.upload(data).id == client.policy("best/<b>.zip").id == stored["id"]
    for reference in ("best/<b>.zip", stored["id"], stored["id"][:8]):
        player = client.run("cartpole", reference, episodes=2, max_steps=5).players[0]
        assert (player.policy, player.policy_id) == (reference, stored["id"])


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"{", 400, "not valid JSON"),
        (b'{"seed": NaN}', 400, "NaN"),
        (b'{"env": "\\ud800"}', 400, "not valid JSON"),
        (b"[" * 100_000, 400, "nested"),
        (b"[]", 422, "must be a JSON object"),
        ({"env": "cartpole"}, 422, "'policies' is required"),
        (RUN | {"episode": 3}, 422, "Unknown field 'episode'. Did you mean 'episodes'?"),
        (RUN | {"policies": [1, 2]}, 422, "policies.0 must be a valid string or a JSON object."),
        (RUN | {"episodes": 0}, 422, "episodes: Input should be greater"),
        (RUN | {"episodes": 10**9}, 422, "at most 100,000,000"),
        (RUN | {"bounds": [1, 0]}, 422, "low below high"),
        (RUN | {"env": "conect4"}, 404, "'connect4'"),
        (RUN | {"policies": ["random", "randon"]}, 404, "Did you mean 'random'?"),
        (RUN | {"policies": ["random", "mcts:x"]}, 422, "as in mcts:100"),
        (RUN | {"policies": ["random"]}, 422, "takes 2 policies"),
        ({"env": "cartpole", "policies": ["mcts:5"]}, 404, "has no bot"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_requests_name_their_cause(http, body, status, words):
    reply = http("POST", "/v1/runs", body)
    assert reply.status == status
    assert words in reply.json["error"]["message"]


def test_a_fault_within_one_form_of_a_field_is_the_only_one_named(http):
    reply = http("POST", "/v1/runs", RUN | {"policies": [{"policy": "random", "Seed": 1}]})
    assert reply.json["error"]["message"] == "Unknown field 'Seed'."


@pytest.mark.parametrize("path", ["/v1/runs", "/v1/policies"])
def test_a_body_that_is_not_encoded_as_it_says_is_the_clients_fault(http, path):
    reply = http("POST", path, b"plain text", {"Content-Encoding": "gzip"})
    assert (reply.status, reply.json["error"]["code"]) == (400, "malformed_body")


def test_no_repeated_parameter_is_dropped(http, done):
    stream = events(http("GET", f"{done}/results?events=summary&events=end").text)
    assert [kind for _, kind, _ in stream] == ["summary", "end"]
    assert http("GET", f"{done}/episodes?limit=1&limit=2").status == 422


def test_unknown_routes_and_methods_answer_in_json(http):
    assert http("GET", "/v1/nothing").json["error"]["code"] == "not_found"
    assert http("PUT", "/v1/runs").status == 405


def test_the_api_describes_itself(http):
    assert http("GET", "/health").json == {"status": "healthy"}
    assert http("HEAD", "/health").status == 200
    description = http("GET", "/openapi.json").json
    assert description["paths"]["/v1/runs"]["post"]["parameters"][0]["name"] == "Idempotency-Key"
    assert "202" in description["paths"]["/v1/runs"]["post"]["responses"]
    assert "episodes" in description["components"]["schemas"]["RunRequest"]["properties"]
    assert all(role["workers"] for role in http("GET", "/v1/status").json["roles"].values())
