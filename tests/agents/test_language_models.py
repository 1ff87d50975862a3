"""Language models as players, behind a scripted server."""

import itertools
import re
import threading
import time
from contextlib import closing

import pytest

import scrimmage
from scrimmage import ScrimmageError
from scrimmage.launcher.ports import LOOPBACK, listen, url_of
from scrimmage.shared.contracts.requests.parents import ComparisonRequest
from scrimmage.shared.contracts.requests.ratings import DuelRequest
from tests.agents.scripted_server import KEY, Scripted, first_legal, legal_in
from tests.cluster import until
from tests.conftest import ROOT


def prompts(server):
    return [body["messages"][-1]["content"] for body in server.requests]


def test_it_plays_counts_tokens_and_replays_from_the_log(models, server, cli):
    def thoughtful(body):
        return Scripted(first_legal(body).text, message={"reasoning_content": "<b>Hm.</b>"})

    server.follow(thoughtful)
    run = models.run("tictactoe", ["llm:m", "scripted"])
    player, other = run.players
    assert (run.episodes_done, player.illegal_actions, other.tokens.prompt) == (20, 0, 0)
    assert player.tokens == {name: server.tokens[f"{name}_tokens"] for name in player.tokens}
    assert player.replies == {"total": len(server.requests), "illegal": 0, "cut_off": 0}

    server.follow(None)
    replay = models.replay(run, 0)
    assert replay.matches and not server.requests
    first = replay.transcript[0]
    assert "You are X.\nturn 0, X to move\n0 | 1 | 2" in first.prompt[0].content
    assert (first.reasoning, first.reply) == ("<b>Hm.</b>", "Answer: cell_0")
    own = [frame for frame in replay.frames[1:] if frame.actions[0].side == 0]
    assert [(e.step, e.action) for e in replay.transcript] == [
        (frame.step, frame.actions[0].name) for frame in own
    ]
    shown = cli("replay", run.id, 0).output
    assert all(text in shown for text in ("Legal actions: cell_0", "<b>Hm.</b>", "Answer: cell_0"))


@pytest.mark.parametrize(
    ("env", "players", "seen"),
    [
        ("cartpole", 1, "angle: "),
        ("llm-control", 1, "user_trust: 80"),
        ("connect4", 2, "0 1 2 3 4 5 6"),
        ("empire", 2, "You have 3 gold, a capital at (1,1)"),
        ("lanes", 2, "You are at column 0"),
        ("openspiel:tic_tac_toe", 2, "x(0,0) | x(0,1)"),
        ("openspiel:matrix_rps", 2, "Rock, Paper, Scissors"),
        ("FrozenLake-v1", 1, "action_0, action_1"),
    ],
)
def test_each_kind_of_game_is_put_into_words(models, server, env, players, seen):
    run = models.run(env, ["llm:m"] * players, episodes=1, max_steps=2)
    assert [player.replies.illegal for player in run.players] == [0] * players
    assert any(seen in prompt for prompt in prompts(server))


def test_in_kuhn_poker_no_prompt_holds_the_other_card(models, server):
    run = models.run("openspiel:kuhn_poker", ["llm:m", "llm:m"], episodes=20)
    seen, deals = {}, set()
    for episode in range(0, 20, 2):
        replay = models.replay(run, episode)
        cards = re.findall(r"\d", replay.frames[0].text)
        deals.add(tuple(cards))
        for entry in replay.transcript:
            place = entry.step, entry.seat, cards[entry.seat]
            seen.setdefault(place, set()).add(entry.prompt[0].content)
    # Some card met both others, and yet each prompt follows from the seat's own card alone.
    assert len(deals) > 3 and all(len(texts) == 1 for texts in seen.values())
    assert len({text for texts in seen.values() for text in texts}) == len(seen)


def test_each_variant_is_its_own_player(models, server, tmp_path):
    (template := tmp_path / "prompt.txt").write_text('{"a": 1} {view}\nLegal actions: {actions}')
    named = [
        f'llm:m(template_file="{template}")',
        'llm:m(system="Be bold.", temperature=0, max_tokens=9)',
        "random",
    ]
    ranking = models.rank("tictactoe", named, max_games=12)
    tokens = {p.policy_id[:9]: p.tokens.prompt for p in ranking.players}
    assert tokens["random"] == 0 < min(tokens["llm:m(max"], tokens["llm:m(tem"])
    bold = [body for body in server.requests if len(body["messages"]) == 2]
    assert {(b["messages"][0]["content"], b["temperature"], b["max_tokens"]) for b in bold} == {
        ("Be bold.", 0, 9)
    }
    own = [body for body in server.requests if body not in bold]
    assert all(b["messages"][0]["content"].startswith('{"a": 1} You are') for b in own)
    assert not any("temperature" in body for body in own)


def test_it_is_told_why_and_asked_once_more(models, server):
    server.follow(lambda b: first_legal(b) if b["messages"][1:] else Scripted("Answer: cell_9"))
    player = models.run("tictactoe", ["llm:m", "random"], episodes=2).players[0]
    assert (player.illegal_actions, 2 * player.replies.illegal) == (0, player.replies.total)
    again = next(body["messages"] for body in server.requests if body["messages"][1:])
    assert again[1]["content"] == "Answer: cell_9"
    assert again[2]["content"].startswith('"cell_9" is not a legal action.')


def test_after_two_unreadable_replies_the_rule_applies(models, server):
    server.follow(lambda body: Scripted("What a lovely game."))
    run = models.run("tictactoe", ["llm:m", "random"], episodes=4)
    player = run.players[0]
    assert (player.losses, player.illegal_actions, player.replies.illegal) == (4, 4, 8)
    assert models.replay(run, 1).matches
    replaced = models.run("tictactoe", ["llm:m", "scripted"], episodes=4, on_illegal="random")
    same = models.run("tictactoe", ["random", "scripted"], episodes=4)
    assert models.episodes(replaced) == models.episodes(same)
    with pytest.raises(ScrimmageError, match="twice gave no legal action"):
        models.run("tictactoe", ["llm:m", "random"], episodes=2, on_illegal="fail")


def test_a_cut_off_reply_is_no_illegal_move_and_guessed_tokens_are_said(models, server):
    thought = {"reasoning": "cell_1 or cell_2 or"}
    server.follow(lambda body: Scripted(None, cut_off=True, message=thought, counts_tokens=False))
    run = models.run("tictactoe", ["llm:m", "random"], episodes=2)
    player = run.players[0]
    assert player.replies == {"total": 4, "illegal": 0, "cut_off": 4}
    assert (player.illegal_actions, player.losses, player.tokens.completion) == (0, 2, 20)
    assert re.search("guessed.*4 of 4 replies were cut off", " ".join(run.warnings))


def test_a_servers_faults_are_retried_and_never_lost(models, server):
    expected = models.episodes(models.run("tictactoe", ["llm:m", "random"], episodes=6))
    faults = itertools.cycle([429, 200, 500, 200, 408, 200, 503, 200])

    def flaky(body):
        return Scripted(
            first_legal(body).text, status=next(faults), headers={"retry-after-ms": "5"}
        )

    server.follow(flaky)
    assert models.episodes(models.run("tictactoe", ["llm:m", "random"], episodes=6)) == expected
    server.follow(lambda body: Scripted("Slow down.", status=429, headers={"retry-after-ms": "1"}))
    with pytest.raises(ScrimmageError, match="answered 429: Slow down"):
        models.run("cartpole", ["llm:m"], episodes=1)
    assert len(server.requests) == 21


@pytest.mark.parametrize("env", ["tictactoe", "openspiel:tic_tac_toe"])
def test_one_slow_reply_holds_up_no_other_game(models, server, env):
    slow, crowd, count = threading.Event(), threading.Event(), itertools.count()
    server.follow(
        lambda body: Scripted(first_legal(body).text, gate=crowd if next(count) else slow)
    )
    run = models.run(env, ["llm:m", "llm:m"], episodes=100, max_steps=1, wait=False)
    until(lambda: server.in_flight == 32)
    crowd.set()
    until(lambda: len(server.replied) == 99)
    slow.set()
    assert (models.wait(run).episodes_done, server.most_in_flight) == (100, 32)


def test_a_budget_ends_a_job_with_every_episode_that_began(models, server):
    whole = models.run("cartpole", ["llm:m"], episodes=24)
    budget = sum(whole.players[0].tokens.values()) // 2
    server.follow(first_legal)
    run = models.run("cartpole", ["llm:m"], episodes=24, max_tokens=budget)
    assert run.status == "done" and 10 <= run.episodes_done <= 13
    assert models.episodes(run) == models.episodes(whole)[: run.episodes_done]
    assert server.tokens.total() == sum(run.players[0].tokens.values()) < 1.03 * budget
    assert "ended at its budget" in run.warnings[-1]
    assert models.duel("tictactoe", "llm:m", "random", max_tokens=1).verdict == "inconclusive"


def test_a_ranking_that_meets_its_budget_rates_everyone_on_the_games_so_far(models, server):
    named = ["llm:m", "random", "scripted"]
    ranking = models.rank("tictactoe", named, max_tokens=3000)
    games = [player.games for player in ranking.players]
    assert ranking.games == ranking.episodes_done == sum(games) // 2 < 24 and min(games) >= 4
    assert "ended at its budget of 3,000" in ranking.warnings[-1]

    ranking = models.rank("cartpole", named, max_tokens=3000, max_steps=12, best=False)
    seeds = ranking.players[0].games
    assert 2 <= seeds < 8
    for player in ranking.players:
        alone = models.run("cartpole", [player.policy], episodes=seeds, max_steps=12)
        assert player.mean_return == pytest.approx(alone.players[0].mean_return)
    duel = models.duel("cartpole", *named[:2], max_tokens=3000, max_steps=12)
    means = {player.policy: player.mean_return for player in ranking.players}
    assert (duel.verdict, duel.games) == ("inconclusive", 2 * seeds)
    assert duel.mean_returns == pytest.approx([means[name] for name in named[:2]])


def test_reused_finals_do_not_end_a_ranking_at_a_budget_that_it_has_not_met(models, server):
    named = ["llm:m", "scripted", ROOT / "examples/cartpole_ppo.zip"]
    options = {"max_steps": 40, "max_games": 96, "max_tokens": 10**9, "seed": 171}
    options |= {"best": False, "bounds": (0, 40)}  # The model is then too weak for the finals.
    first, again = (models.rank("cartpole", named, **options) for _ in range(2))
    assert again.reused_episodes >= 2 * again.players[0].finals.games > 0
    assert (again.players, again.warnings) == (first.players, first.warnings)


@pytest.mark.slow
def test_defaults_suit_a_player_that_costs_money(models, server):
    server.follow(lambda body: Scripted(first_legal(body).text, gate=threading.Event()))
    named, waiting = ["llm:m", "random"], {"wait": False}
    jobs = [models.run("tictactoe", named, **waiting), models.duel("tictactoe", *named, **waiting)]
    jobs += [models.run("tictactoe", named, episodes=100, **waiting)]
    jobs += [models.rank("tictactoe", named, **waiting)]
    assert (jobs[0].episodes, jobs[2].episodes) == (20, 100)
    assert until(lambda: models.get(jobs[1]).get("elo1")) == 100
    assert until(lambda: models.get(jobs[3]).get("precision")) == 100
    for job in jobs:
        models.cancel(job)
    until(lambda: server.in_flight == 0)


def test_it_duels_a_network_and_joins_a_league(models, server):
    network = sorted((ROOT / "examples/ladder").iterdir())[-1]
    duel = models.duel("connect4", "llm:m", network, max_games=4, max_steps=4)
    assert (duel.games, duel.players[0].replies.total) == (4, 8)
    ranking = models.rank("tictactoe", ["llm:m", "random"], league="with a model", games=4)
    assert sum(player.tokens.prompt > 0 for player in ranking.players) == 1
    later = models.rank("tictactoe", ["scripted"], league="with a model", games=8)
    assert any(player.tokens.prompt for player in later.players)


def test_it_is_a_live_opponent(models, server):
    server.follow(lambda body: Scripted(legal_in(body)[0][-1]))
    with models.session("tictactoe", opponent="llm:m", side=0) as session:
        session.reset()
        assert session.step(0).action_mask.tolist() == [0, 1, 1, 1, 1, 1, 1, 1, 0]
        server.follow(lambda body: Scripted("I resign."))
        step = session.step(1)
        assert (step.reason, step.reward, step.terminated) == ("forfeit", 1, True)
        opponent = until(lambda: session.get().get("players"))[1]
    assert (opponent.illegal_actions, opponent.replies.total) == (1, 3)


def test_a_gymnasium_env_can_set_its_opponents_rule(models, server):
    server.follow(lambda body: Scripted("I resign."))
    with closing(models.make("tictactoe", opponent="llm:m", opponent_on_illegal="random")) as env:
        env.reset()
        *_, terminated, _, info = env.step(4)
    assert (terminated, info["action_mask"].sum(), len(server.requests)) == (False, 7, 2)


def test_all_of_llm_controls_tasks_are_graded(models, server, cli):
    shown = cli("run", "llm-control", "llm:m", "--task", "all", "-n", 2, "--max-steps", 2)
    assert shown.exit_code == 0 and all(task in shown.output for task in ("easy", "medium", "hard"))
    assert len(server.requests) == 12


@pytest.mark.parametrize(
    ("env", "policy", "said", "requests"),
    [
        ("cartpole", "llm:gpt", "The declared ones are locked, m, odd", 0),
        ("cartpole", "llm:locked", r"401: Incorrect API key provided: \[key\].*KEY_LOCKED", 1),
        ("cartpole", "llm:odd", "404: The model `x` does not exist", 1),
        ("Pendulum-v1", "llm:m", "chooses among named actions", 0),
    ],
)
def test_bad_input_fails_at_once(models, server, env, policy, said, requests):
    with pytest.raises(ScrimmageError, match=said):
        models.run(env, [policy], episodes=1)
    assert len(server.requests) == requests


def test_no_key_is_kept_or_logged(models, server, stack_data):
    server.follow(lambda body: Scripted(f"{KEY} {first_legal(body).text}"))
    models.run("cartpole", ["llm:m"], episodes=1, max_steps=1)
    with pytest.raises(ScrimmageError):
        models.run("cartpole", ["llm:locked"], episodes=1)
    for path in stack_data.rglob("*"):
        assert not (path.is_file() and re.search(b"sk-(scripted|wrong)", path.read_bytes())), path


@pytest.mark.slow
def test_an_address_at_which_nothing_listens_is_refused(client, stack_data):
    with listen(LOOPBACK, 0) as closed:
        declared = f"gone=x@{url_of(closed)}/v1"
    with (
        scrimmage.connect(data=stack_data, models=[declared]) as own,
        pytest.raises(ScrimmageError, match="gone cannot be reached"),
    ):
        own.run("cartpole", ["llm:gone"])


@pytest.mark.slow
def test_a_cancelled_job_stops_asking(models, server):
    server.follow(lambda body: Scripted(gate=threading.Event()))
    run = models.run("cartpole", ["llm:m"], episodes=40, wait=False)
    until(lambda: server.in_flight == 32)
    models.cancel(run)
    until(lambda: server.in_flight == 0)
    time.sleep(0.2)
    assert not server.replied and server.in_flight == 0


def test_the_small_defaults_hold_wherever_a_model_plays():
    checkpoint = {"policy": "random", "algorithm": "a", "seed": 0}
    request = ComparisonRequest(env="tictactoe", policies=[checkpoint], opponents=["llm:m"])
    assert request.episodes == 20
    DuelRequest(env="tictactoe", policies=["llm:m", "random"], elo0=20)
    with pytest.raises(ValueError, match="which is 100"):
        DuelRequest(env="tictactoe", policies=["llm:m", "random"], elo0=100)
