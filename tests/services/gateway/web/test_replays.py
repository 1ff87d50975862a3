"""Replays, through the real stack."""

import base64
import io
import json

import av
import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from scrimmage import ScrimmageError
from scrimmage.cli.replay import blocks
from scrimmage.services.env.replays.frame_sampler import MAX_BYTES, FrameSampler
from scrimmage.shared.contracts import wire
from scrimmage.shared.networks.description import write_mlp
from scrimmage.shared.reports import videos
from tests.cluster import until


@pytest.fixture(scope="module")
def games(client):
    return client.run("connect4", ["scripted", "random"], episodes=600, seed=3, openings=2)


@pytest.mark.parametrize("episode", [0, 1, 599])
def test_a_replay_is_the_stored_game_on_either_side(client, games, episode):
    replay = client.replay(games, episode)
    (row,) = client.episodes(games, episode, 1)
    assert (replay.matches, replay.differences, replay.row) == (True, [], row)
    assert replay.sides[episode % 2].policy == "scripted"
    assert [frame.step for frame in replay.frames] == list(range(row.length + 1))
    board = [[None] * 7 for _ in range(6)]
    for frame in replay.frames[1:]:
        (move,) = frame.actions
        lowest = next(cells for cells in reversed(board) if cells[move.action] is None)
        lowest[move.action] = move.side
        assert frame.state.board == board
    assert replay.frames[-1].returns == [row.returns[side.player] for side in replay.sides]


def test_a_sampling_network_replays_in_gymnasiums_own_frames(client, tmp_path):
    weights = np.array([[0, 0, 0, 0], [0, 0, 1, 1]], np.float32)
    (tmp_path / "net.safetensors").write_bytes(
        write_mlp([(weights, np.zeros(2, np.float32))], "tanh")
    )
    options = {"episodes": 8, "actions": "sample", "max_steps": 12}
    replay = client.replay(client.run("CartPole-v1", [tmp_path / "net.safetensors"], **options), 5)
    assert replay.matches
    env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    env.reset(seed=replay.row.seed)
    for frame in replay.frames[1:]:
        env.step(frame.actions[0].action)
    np.testing.assert_array_equal(replay.images()[-1], env.render())


def test_a_team_game_names_each_seats_action_and_keeps_events_between_frames(client):
    run = client.run("lanes", ["scripted", "random"], episodes=2)
    whole, thinned = client.replay(run, 1), client.replay(run, 1, frames=5)
    assert whole.matches
    assert [move.seat for move in whole.frames[1].actions] == list(range(10))
    moves = ["stay", "forward", "back", "up", "down"]
    assert all(m.name == f"{moves[m.action[0]]}, hold_fire" for m in whole.frames[1].actions)
    assert len(thinned.frames) <= 5
    events = [[event for frame in r.frames for event in frame.events] for r in (whole, thinned)]
    assert events[0] == events[1] != []


@pytest.mark.parametrize(("pays", "cause"), [(True, "Its returns"), (False, "observations")])
def test_a_replay_that_differs_says_so(client, cli, pays, cause):
    run = client.run("unrepeatable", ["random"], episodes=1, env_args={"pays": pays})
    result = cli("replay", run.id, 0)
    assert cause in result.stderr
    assert "differs from the stored row" in result.stdout


def test_heavy_images_are_thinned_and_a_window_shows_every_step(client):
    run = client.run("static", ["random"], episodes=1)
    replay = client.replay(run, 0)
    assert replay.matches
    assert len(json.dumps(replay)) < MAX_BYTES * 1.01
    assert replay.every > 1
    assert (replay.frames[0].step, replay.frames[-1].step) == (0, 40)
    window = client.replay(run, 0, start=11, stop=14)
    assert [frame.step for frame in window.frames] == [11, 12, 13, 14]


@given(st.integers(1, 300), st.integers(1, 300), st.integers(2, 40), st.integers(0, 300))
def test_a_reel_keeps_its_bounds_and_both_ends(length, expected, most, start):
    start = min(start, length)
    reel = FrameSampler(start, None, expected, most, max_bytes=2000)
    for step in range(length + 1):
        if reel.wants(step, ended=step == length):
            reel.add({"step": step, "text": "x" * 100})
    steps = [frame["step"] for frame in reel.frames]
    assert (steps[0], steps[-1]) == (start, length)
    assert steps == sorted(set(steps))
    assert len(steps) <= most
    assert sum(len(wire.pack(frame)) for frame in reel.frames) <= 2000


def test_frames_that_cannot_fit_are_not_drawn():
    reel = FrameSampler(0, None, 1000, 1001, max_bytes=100_000)
    drawn = 0
    for step in range(1001):
        if reel.wants(step, ended=step == 1000):
            reel.add({"step": step, "text": "x" * 700})
            drawn += 1
    assert drawn == len(reel.frames) == 126


@pytest.mark.parametrize(
    ("episode", "options", "cause"),
    [
        (600, {}, "It has episodes 0 to 599"),
        (-1, {}, "best, worst, typical"),
        (0, {"start": 99}, "start must be at most"),
        (0, {"start": 3, "stop": 2}, "before start"),
        (0, {"frames": 1}, "frames"),
    ],
)
def test_bad_requests_name_their_cause(client, games, episode, options, cause):
    with pytest.raises(ScrimmageError, match=cause):
        client.replay(games, episode, **options)


def test_a_population_replays_each_candidate_until_it_ends(client):
    # Even candidates always push left, and odd ones right.
    weights = np.zeros((100_000, 10))
    weights[::2, 8] = weights[1::2, 9] = 1
    job = client.population("cartpole", weights, episodes=1000, wait=False)
    try:
        until(lambda: client.get(job).episodes_done > 1000)
        for episode, action in [(999, 0), (1000, 1)]:
            replay = client.replay(job, episode)
            assert replay.matches
            assert {frame.actions[0].action for frame in replay.frames[1:]} == {action}
        client.cancel(job)
        with pytest.raises(ScrimmageError, match="weights are dropped"):
            client.replay(job, 0)
    finally:
        client.delete(job)


def test_a_rankings_games_are_found_by_name_and_replayed(client, http):
    players = ["random", {"policy": "scripted", "name": "=rules"}, "mcts:2"]
    ranking = client.rank("connect4", players, precision=200)
    wanted = [row for row in client.episodes(ranking) if "random" not in row.names]
    path = f"/v1/runs/{ranking.id}/episodes?player==rules&opponent=mcts:2"
    assert [*map(json.loads, http("GET", path).text.splitlines())] == wanted != []
    page = http("GET", f"{path}&start={wanted[1].episode}&limit=3").text
    assert [*map(json.loads, page.splitlines())] == wanted[1:4]
    assert ",'=rules" in http("GET", f"{path}&format=csv").text
    replay = client.replay(ranking, wanted[-1].episode)
    assert replay.matches
    assert {side.policy_id for side in replay.sides} == {"scripted", "mcts:2"}


def test_the_command_prints_each_move_or_writes_a_gif(client, cli, games, tmp_path):
    row = client.replay(games, "worst").row
    printed = cli("replay", games.id, "worst").stdout
    assert printed.count("0 1 2 3 4 5 6") == row.length + 1
    assert "matches the stored row" in printed
    assert cli("replay", games.id, "worst", "--render", tmp_path / "a.gif").exit_code == 0
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == row.length + 1
    assert cli("replay", games.id, 0, "--render", tmp_path / "a.avi").exit_code == 2


def test_each_failure_gets_a_video_of_its_own_frames(client, cli, tmp_path):
    games = client.run("tictactoe", ["random", "random"], episodes=30, seed=1)
    lost = [row for row in client.episodes(games) if row.returns[0] < row.returns[1]]
    assert client.episodes(games, failures=True) == lost and len(lost) > 2
    folder = tmp_path / "new" / "videos"
    ran = cli("replay", games.id, "failures", "--render", folder, "--limit", 2)
    assert "More episodes failed" in ran.stderr
    files = [folder / f"episode-{row.episode}.mp4" for row in lost[:2]]
    assert {*folder.iterdir()} == {*files} and str(files[1]) in ran.stdout
    drawn = client.replay(games, lost[1].episode, look="image").images()
    with av.open(files[1]) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    errors = [[np.abs(f - np.asarray(image, float)).mean() for image in drawn] for f in frames]
    assert np.argmin(errors, axis=1).tolist() == list(range(lost[1].length + 1))
    (gif,) = client.save_videos(games, lost[:1], tmp_path / "lost.gif")
    with Image.open(gif) as image:
        assert (gif.name, image.n_frames) == (f"lost-{lost[0].episode}.gif", lost[0].length + 1)


def test_with_one_side_a_failure_is_an_episode_without_success(client, cli):
    duel = client.duel("descent", "bot:ledge", "bot:stairs", env_args={"slip": 0.5})
    falls = [row for row in client.episodes(duel) if row.returns == [50]]
    assert client.episodes(duel, failures=True) == falls != []
    assert client.episodes(duel, falls[1].episode, 2, failures=True) == falls[1:3]
    assert (
        "No episode failed" in cli("replay", duel.id, "failures", "--player", "bot:stairs").stdout
    )
    with pytest.raises(ScrimmageError, match="report no success"):
        client.episodes(client.run("cartpole", "random", episodes=2), failures=True)


def test_an_mp4_takes_any_size_and_rate():
    with av.open(io.BytesIO(videos.mp4([Image.new("RGB", (33, 17))] * 3, 0.3))) as video:
        assert [(frame.width, frame.height) for frame in video.decode(video=0)] == [(34, 18)] * 3


def test_a_run_renders_a_game_that_has_only_text(cli, tmp_path):
    path = tmp_path / "nim.gif"
    result = cli("run", "nim", "random", "random", "-n", 2, "--render", path, "--json")
    assert json.loads(result.stdout)["status"] == "done"
    with Image.open(path) as gif:
        assert gif.n_frames > 3


def test_a_terminal_shows_two_pixels_in_a_character():
    file = io.BytesIO()
    Image.fromarray(np.array([[[255, 0, 0]], [[0, 0, 255]]], np.uint8)).save(file, "PNG")
    text = blocks({"image": base64.b64encode(file.getvalue())}, 80, 24)
    assert [span.style for span in text.spans] == ["#ff0000 on #0000ff"]
