import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.simulated import elo_simulator, episodes_of, make_plan
from scrimmage import ScrimmageError
from scrimmage.client import candidates
from scrimmage.services.env.sessions.opponent_weights import draw_weights
from scrimmage.services.grader.judges.league import History, LeagueJudge
from scrimmage.shared.contracts.jobs.plans import LeagueEntry, Roster
from scrimmage.shared.contracts.requests.ratings import RankingRequest
from tests.cluster import Cluster, until


@pytest.fixture
def ladder(tmp_path, checkpoint):
    return [checkpoint(tmp_path / f"m_{i}.safetensors", i / 5, seed=i) for i in range(12)]


def ratings_of(job):
    """Its players, without the counts that only a job has."""
    counts = ("illegal_actions", "mask_overrides", "tokens")
    return [{k: v for k, v in player.items() if k not in counts} for player in job.players]


def test_a_newcomer_plays_only_its_own_games(client, http, ladder):
    assert client.rank("connect4", ladder[:11], league="a/b <i>").games == 10 * 128
    added = client.rank("connect4", ladder[11], league="a/b <i>")
    rows = client.episodes(added)
    assert len(rows) == 128 and {row.players[1] for row in rows} == {11}
    assert len({row.players[0] for row in rows}) == 8

    league = client.league("a/b <i>")
    assert league.players == ratings_of(added) and league.games == 11 * 128
    assert [member.step for member in league.members] == list(range(12))
    online, rating = {player["index"]: player.online_elo for player in league.players}, 1000
    for row in rows:
        expected = 1 / (1 + 10 ** ((online[row.players[0]] - rating) / 400))
        rating += 24 * ((0.5 if row.winner is None else row.winner) - expected)
    assert online[11] == pytest.approx(rating, abs=0.02)

    assert client.rank("connect4", ladder, league="a/b <i>").episodes_done == 0
    sharper = client.rank("connect4", ladder[11], league="a/b <i>", precision=20)
    (newcomer,) = (player for player in sharper.players if player.step == 11)
    assert np.diff(newcomer.elo_ci95)[0] <= 40.02 and newcomer.rankings == [added.id, sharper.id]
    later = client.episodes(sharper)
    assert all(11 in row.players for row in later)
    assert not {row.seed for row in rows} & {row.seed for row in later}


def test_concurrent_additions_count_each_game_once(client, ladder):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda path: client.rank("connect4", path, league="rush"), ladder[:4] * 2))
    league = client.league("rush")
    assert len(league.players) == 4 and league.games == 3 * 128
    assert {player.group for player in league.players} == {0}


def test_the_routes_and_the_rules(client, http, cli, ladder):
    made = http("POST", "/v1/leagues", {"name": "web", "env": "connect4", "openings": 2})
    assert (made.status, made.json["members"]) == (201, [])
    with pytest.raises(ScrimmageError, match="is empty"):
        client.run("connect4", ["random", "league:web"])
    ids = ["random", client.upload(ladder[5]).id]
    job = http("POST", "/v1/leagues/web/members", {"policies": ids, "games": 10})
    assert job.status == 202 and client.wait(job.json).openings == 2

    for env, options in (("tictactoe", {}), ("connect4", {"actions": "greedy"})):
        with pytest.raises(ScrimmageError, match="League 'web' is played with"):
            client.rank(env, "random", league="web", **options)
    drawn = client.episodes(client.run("connect4", ["random", "league:web"], episodes=60))
    assert {row.policies[1] for row in drawn} == set(ids)
    afresh = client.rank("connect4", ["league:web", ladder[0]], precision=100)
    assert len(afresh.players) == 3 and client.league("web").games == 10
    assert "web" in cli("leagues").stdout and "online" in cli("leagues", "web").stdout
    assert cli("leagues", "delete", "web").exit_code == 0
    assert http("GET", "/v1/leagues/web").status == 404


def test_watching_waits_for_a_whole_file(client, tmp_path, checkpoint, monkeypatch):
    monkeypatch.setattr(candidates, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(candidates, "SETTLE_SECONDS", 0.2)
    whole = checkpoint(tmp_path / "source.safetensors", likes=1).read_bytes()
    (folder := tmp_path / "live").mkdir()
    watch = client.watch("connect4", [folder, "random"], league="live")
    assert next(watch).members == []
    assert [player.policy for player in next(watch).players] == ["random"]
    with (folder / "model_1.safetensors").open("wb", buffering=0) as file:
        file.write(whole[:-100])
        stalled = next(watch)
        assert not stalled.players and "model_1" in stalled.warnings[0]
        threading.Timer(0.1, file.write, [whole[-100:]]).start()
        assert next(watch).games == 128
    checkpoint(folder / "model_1.safetensors", likes=2)
    assert len({player.policy for player in next(watch).players}) == 3
    watch.close()


def test_ctrl_c_ends_a_watch_with_the_league(client, tmp_path):
    command = [sys.executable, "-m", "scrimmage", "rank", "connect4", tmp_path, "--json"]
    with subprocess.Popen(
        [*command, "--watch", "--league", "idle", "--openings", "2"],
        env=os.environ | {"SCRIMMAGE_URL": client.url},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        assert b"Watching" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        league = json.loads(process.stdout.read())
    assert (process.returncode, league["name"], league["openings"]) == (0, "idle", 2)
    assert next(client.watch("connect4", tmp_path, league="idle")).openings == 2


def test_a_watch_that_could_never_rate_is_refused_at_once(client, cli, tmp_path):
    client.create_league("taken", "connect4")
    for env, words in (("cartpole", "two sides"), ("tictactoe", "played with env 'connect4'")):
        result = cli("rank", env, tmp_path, "--watch", "--league", "taken")
        assert result.exit_code == 2 and words in result.stderr


def test_a_league_keeps_its_latest_anchor_and_names_the_unrated(client, cli, ladder):
    client.rank("connect4", ladder[:2], league="moored", games=16)
    client.rank("connect4", ladder[2], league="moored", games=16, anchor=ladder[1].name)
    client.rank("connect4", ladder[3], league="moored", games=16)
    league = client.league("moored")
    assert league.anchor == str(ladder[1])
    assert {player.step: player.elo for player in league.players}[1] == 1000

    client.cancel(client.rank("connect4", "mcts:500", league="moored", games=10**5, wait=False))
    assert "Not rated yet: mcts:500." in cli("leagues", "moored").stdout
    added = client.rank("connect4", ladder[4], league="moored", games=16)
    league = client.league("moored")
    assert "mcts:500" in [member.policy for member in league.members]
    assert {player.step for player in league.players} == {0, 1, 2, 3, 4}
    assert (ratings_of(added), added.pairings) == (league.players, league.pairings)
    assert {*league.pairings.player, *league.pairings.opponent} == {0, 1, 2, 3, 4}


def test_a_refused_or_repeated_request_changes_no_league(client, http):
    def post(league, policy, key, **fields):
        body = {"env": "tictactoe", "policies": ["random", policy], "league": league, **fields}
        return http("POST", "/v1/rankings", body, {"Idempotency-Key": key})

    client.wait(post("once", "mcts:2", "first of once").json)
    before = client.league("once")
    assert post("once", "mcts:2", "first of once").status == 202
    assert post("once", "mcts:3", "first of once", anchor="mcts:3").status == 409
    assert post("never", "mcts:3", "first of once").status == 409
    assert client.league("once") == before and http("GET", "/v1/leagues/never").status == 404

    client.wait(post("twin", "mcts:2", "first of twin").json)
    once, twin = (client.wait(post(name, "mcts:4", name).json) for name in ("once", "twin"))
    assert client.episodes(once) == client.episodes(twin)


def test_a_grader_that_died_after_counting_a_job_leaves_nothing_to_count():
    entry = LeagueEntry(name="x", id="0", number=1, members=(0, 1, 2))
    plan = make_plan(3, roster=Roster(league=entry))
    request = RankingRequest(env="simulated", policies=["random"])
    first = LeagueJudge("job", plan, request, History(), counted=False)
    round_ = first.next_round()
    episodes = episodes_of(plan, round_, elo_simulator([0, 50, 100], seed=0))
    first.add(round_, episodes)
    stored = History.unpack(first.added_to(History()).pack())
    heir = LeagueJudge("job", plan, request, stored, counted=True)
    heir.add(round_, episodes)
    assert heir.next_round() is None and heir.summary()["games"] == 256
    assert heir.summary()["players"] == first.summary()["players"]


def test_prioritised_draws():
    chances = [0.5, 0.75, 1]
    assert draw_weights("hard", chances) == pytest.approx([0.8, 0.2, 0])
    assert draw_weights("even", chances) == pytest.approx([4 / 7, 3 / 7, 0])
    assert draw_weights("latest", chances) == pytest.approx([0, 0, 1])
    assert draw_weights("hard", [1, 1]) == pytest.approx([0.5, 0.5])


@pytest.mark.slow
def test_killing_the_grader_counts_no_game_twice(client, ladder):
    asked = [{"precision": 7}, {"league": "survivors", "games": 6000}]
    expected = [client.rank("connect4", ladder, **options) for options in asked]
    with Cluster() as cluster:
        grader, *_ = cluster.start("grader", "gateway", "env policy")
        own = cluster.connect()
        jobs = [own.rank("connect4", ladder, wait=False, **options) for options in asked]
        until(lambda: all(own.get(job).episodes_done for job in jobs))
        cluster.kill(grader)
        assert [own.get(job).status for job in jobs] == ["running"] * 2
        cluster.start("grader")
        for job, unharmed in zip(map(own.wait, jobs), expected, strict=True):
            assert job.games == job.episodes_done == unharmed.games
            assert job.pairings == unharmed.pairings
        cluster.kill(cluster.store)
        cluster.restart(cluster.store)
        assert until(lambda: _league_or_none(own, "survivors")).pairings == expected[1].pairings


@pytest.mark.slow
def test_overlapping_jobs_rate_alike_whether_or_not_the_grader_is_killed(ladder):
    def overlap(league, kill):
        """The second job ends while the first is in progress. The third repeats a newcomer."""
        own.rank("connect4", ladder[:3], league=league)
        grader.process.send_signal(signal.SIGSTOP)
        asked = [(ladder[5], {"precision": 5}), (ladder[9], {}), (ladder[5], {"games": 16})]
        jobs = [own.rank("connect4", p, league=league, wait=False, **o) for p, o in asked]
        grader.process.send_signal(signal.SIGCONT)
        own.wait(jobs[1])
        if kill:
            cluster.kill(grader)
            assert own.get(jobs[0]).status == "running"
            cluster.restart(grader)
        rows = [own.episodes(own.wait(job)) for job in jobs]
        return rows, [{**player, "rankings": 0} for player in own.league(league).players]

    with Cluster() as cluster:
        grader, *_ = cluster.start("grader", "gateway", "env policy")
        own = cluster.connect()
        assert overlap("killed", kill=True) == overlap("calm", kill=False)


def _league_or_none(client, name):
    try:
        return client.league(name)
    except ScrimmageError:
        return None


@pytest.mark.parametrize("rule", [{"masks": "off"}, {"on_illegal": "random"}], ids=str)
def test_games_under_other_rules_never_reach_a_league(client, rule):
    with pytest.raises(ScrimmageError) as refusal:
        client.rank("tictactoe", ["random", "scripted"], league="one rule", **rule)
    assert refusal.value.option in rule
    assert "one rule" not in [league.name for league in client.leagues()]
