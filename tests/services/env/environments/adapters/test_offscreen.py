"""Replays of MuJoCo, which need no display."""

import numpy as np
import pytest

import scrimmage
from scrimmage.shared.reports.videos import image_of

pytestmark = pytest.mark.slow


def pictures(replay):
    return np.array([image_of(frame) for frame in replay.frames])


def test_mujoco_is_drawn_offscreen(client):
    run = client.run("Hopper-v5", "random", episodes=1, max_steps=8)
    replay = client.replay(run, 0, frames=2)
    first, last = pictures(replay)
    assert replay.matches and first.std() > 10 and (first != last).any()


def test_a_second_environment_does_not_disturb_a_picture(client):
    with client.session("Hopper-v5", seed=0) as one, client.session("Ant-v5", seed=0) as other:
        before = one.reset(render=["image"])["view"]["image"]
        other.reset(render=["image"])
        assert np.array_equal(one.state(render=["image"])["view"]["image"], before)


def test_the_observations_are_shown_where_nothing_can_draw(tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "glfw")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with scrimmage.connect(data=tmp_path, workers=1) as client:
        replay = client.replay(client.run("Hopper-v5", "random", episodes=1, max_steps=2), 0)
    assert replay.matches
    assert all("libosmesa6" in f.text and "agent sees" in f.text for f in replay.frames)
