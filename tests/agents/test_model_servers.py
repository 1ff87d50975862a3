"""What OpenAI-compatible servers really send, and what they are sent."""

import asyncio

import httpx2
import pytest

from scrimmage import ScrimmageError
from scrimmage.services.policy.language_models import server as model_server
from scrimmage.shared.contracts.policies.language_models import ModelOptions, ModelServer
from scrimmage.shared.runtime.settings import Settings
from tests.agents.scripted_server import KEY, MODEL, Scripted, first_legal

PROMPT = [{"role": "user", "content": "Choose one of these cells."}]
SOON = {"retry-after-ms": "1"}
FAILURES = {
    "Overloaded": {"body": {"error": {"code": 503, "message": "Overloaded"}}},
    "Out of memory": {"body": {"error": "Out of memory"}},
    "no choices": {"body": {"choices": []}},
    "is error": {"finish_reason": "error"},
    "is abort": {"finish_reason": "abort"},
    "is insufficient_system_resource": {"finish_reason": "insufficient_system_resource"},
    "is content_filter": {"finish_reason": "content_filter"},
    "refused: I cannot": {"message": {"content": None, "refusal": "I cannot."}},
    "refused: Sorry": {"message": {"content": [{"type": "refusal", "refusal": "Sorry."}]}},
}


@pytest.fixture
def ask(server, monkeypatch):
    """Ask through a new client: `rounds` times, with `at_once` requests in each."""
    monkeypatch.setenv("SCRIMMAGE_KEY_M", KEY)

    def ask(rounds=1, at_once=1, url=server.url, limits=(), **options):
        chosen = Settings(**{"model_retries": 2, **dict(limits)})
        monkeypatch.setattr(model_server, "settings", lambda: chosen)

        async def ask_all():
            client = model_server.ModelClient(ModelServer("m", MODEL, url))
            await client.check()
            completions = []
            for _ in range(rounds):
                asked = (client.complete(PROMPT, ModelOptions(**options)) for _ in range(at_once))
                completions += await asyncio.gather(*asked)
            return completions

        return asyncio.run(ask_all())

    return ask


def test_a_failure_with_status_200_is_asked_again_and_changes_no_game(models, server):
    server.follow(first_legal)
    expected = models.run("tictactoe", ["llm:m", "random"], episodes=4)
    failures = iter(FAILURES.values())

    def failing_at_first(body):
        failure = next(failures, None)
        return Scripted("Answer: cell_8", headers=SOON, **failure) if failure else first_legal(body)

    server.follow(failing_at_first)
    run = models.run("tictactoe", ["llm:m", "random"], episodes=4)
    assert len(server.requests) == run.players[0].replies.total + len(FAILURES)
    assert (run.players, models.episodes(run)) == (expected.players, models.episodes(expected))


@pytest.mark.parametrize("cause", FAILURES)
def test_a_failure_that_lasts_is_an_error_with_its_cause(ask, server, cause):
    server.follow(lambda body: Scripted("Answer: cell_8", headers=SOON, **FAILURES[cause]))
    with pytest.raises(ScrimmageError, match=f"answered with a failure: .*{cause}"):
        ask()
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("status", "code", "requests"),
    [
        *((status, None, 3) for status in (408, 409, 429, 500, 503)),
        (429, "insufficient_quota", 1),
        (200, "insufficient_quota", 1),
        (200, 402, 1),
        (400, None, 1),
    ],
)
def test_only_what_may_pass_is_retried(ask, server, status, code, requests):
    error = {"error": {"message": "Not now.", "code": code}}
    server.follow(lambda body: Scripted(status=status, body=error, headers=SOON))
    with pytest.raises(ScrimmageError, match="Not now"):
        ask()
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("usage", "counted"),
    [
        ({"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}, (9, 3, False)),
        ({"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 512}, (9, 503, False)),
        ({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}, (7, 4, True)),
        ({"prompt_tokens": 9, "completion_tokens": 0}, (9, 4, True)),
    ],
)
def test_thinking_tokens_count_and_zeros_are_no_count(ask, server, usage, counted):
    server.follow(lambda body: Scripted("Answer: cell_2", usage=usage))
    assert ask()[0][-3:] == counted


@pytest.mark.parametrize("dialect", ["ollama", "mistral", "openai reasoning"])
def test_every_server_gets_a_token_limit_that_it_obeys(ask, server, dialect):
    def script(body):
        if dialect == "mistral" and "max_completion_tokens" in body:
            return Scripted("Extra inputs are not permitted: max_completion_tokens", status=422)
        if dialect == "openai reasoning" and "max_tokens" in body:
            return Scripted("Unsupported: 'max_tokens'. Use 'max_completion_tokens'.", status=400)
        obeyed = "max_completion_tokens" if dialect == "openai reasoning" else "max_tokens"
        return Scripted("word " * body.get(obeyed, 1000))

    server.follow(script)
    assert [each.completion_tokens for each in ask(rounds=3, max_tokens=5)] == [5, 5, 5]
    assert server.refused == (dialect == "openai reasoning")


def test_a_refused_temperature_is_not_dropped(ask, server):
    server.follow(lambda body: Scripted("'temperature' does not support 0.", status=400))
    with pytest.raises(ScrimmageError, match="Leave temperature out"):
        ask(temperature=0)
    assert len(server.requests) == 1


def test_a_server_that_answers_one_at_a_time_is_sent_fewer_at_once(ask, server):
    # Ten replies fit in the time limit, so with 32 at once the last would time out four times.
    server.follow(lambda body: Scripted("Answer: cell_2", delay=0.05, one_at_a_time=True))
    completions = ask(at_once=48, limits={"model_seconds": 0.5})
    assert len(completions) == 48 < len(server.requests) < 96


def test_the_limit_grows_back_after_a_time_out(ask, server):
    server.follow(lambda body: Scripted("Answer: cell_2", delay=0.02 if server.requests[4:] else 9))
    crowds = []
    script = server.script
    server.script = lambda body: crowds.append(server.in_flight + 1) or script(body)
    ask(rounds=6, at_once=4, limits={"model_seconds": 0.5, "model_requests": 4})
    assert max(crowds[4:8]) < 4 == max(crowds[8:])


def test_content_may_be_a_list_of_parts(ask, server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Answer: cell_1?"}]}
    parts = [thinking, {"type": "text", "text": "I play "}, {"type": "text", "text": "cell_2"}]
    server.follow(lambda body: Scripted(message={"content": parts}))
    assert ask()[0][:2] == ("Answer: cell_1?", "I play cell_2")


def test_where_the_prompt_opens_the_reasoning_a_cut_off_reply_is_all_reasoning(ask, server):
    steps = iter([Scripted("Hm.</think>cell_2"), Scripted("Answer: cell_1\nBut", cut_off=True)])
    server.follow(lambda body: next(steps))
    assert [each[:2] for each in ask(rounds=2)] == [("Hm.", "cell_2"), ("Answer: cell_1\nBut", "")]


@pytest.mark.parametrize(
    "first",
    [Scripted("I could try cell_2, but", cut_off=True), Scripted("cell_2 is better than cell_6")],
)
def test_a_reply_in_doubt_is_asked_for_again(models, server, first):
    server.follow(lambda body: Scripted("Answer: cell_4") if body["messages"][1:] else first)
    run = models.run("tictactoe", ["llm:m", "llm:m"], episodes=1, max_steps=1)
    assert [entry.action for entry in models.replay(run, 0).transcript] == [None, "cell_4"]


@pytest.fixture
def openai_account(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-organisation")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "secret-project")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret-team\nUser-Agent: secret-agent")


def test_another_server_gets_only_its_own_key(ask, server, openai_account, monkeypatch):
    server.follow(lambda body: Scripted("Answer: cell_2"))
    ask()
    monkeypatch.delenv("SCRIMMAGE_KEY_M")
    with pytest.raises(ScrimmageError, match="SCRIMMAGE_KEY_M"):
        ask()
    assert len(server.headers) == 4 and "secret" not in str(server.headers)


@pytest.mark.parametrize(
    ("url", "secrets"),
    [
        ("https://api.openai.com/v1", 5),
        ("https://eu.api.openai.com/v1", 5),
        ("http://api.openai.com/v1", 0),
        ("https://api.openai.com.invalid/v1", 0),
        ("https://example.invalid/api.openai.com/v1", 0),
    ],
)
def test_only_openai_gets_its_account(ask, openai_account, monkeypatch, url, secrets):
    """The requests are built and never sent."""
    built = []

    async def keep(self, request, **options):
        built.append(request)
        return httpx2.Response(200, json={"choices": [{"message": {}}]}, request=request)

    monkeypatch.setattr(httpx2.AsyncClient, "send", keep)
    monkeypatch.delenv("SCRIMMAGE_KEY_M")
    ask(url=url)
    assert [str(list(each.headers.values())).count("secret") for each in built] == [secrets] * 2
