"""Checkpoints that need a loader, on the page."""

import io

import numpy as np
import pytest
from playwright.sync_api import expect

import scrimmage
from tests.cluster import until
from tests.services.gateway.web.browsing import button, drop_files

pytestmark = pytest.mark.slow


def table(seed):
    buffer = io.BytesIO()
    np.save(buffer, np.random.default_rng(seed).random((16, 4)))
    return buffer.getvalue()


def test_refused_files_show_one_loader_with_which_they_then_play(
    page, client, stack_data, expected_errors, tmp_path
):
    expected_errors.append("status of 422")
    files = {f"q_{step}.npy": table(step) for step in (100, 200, 300)}
    page.goto("/#/new/ranking?env=gym:FrozenLake-v1")
    drop_files(page.locator("form"), files)
    expect(page.get_by_text("Refused, for the same cause as q_100.npy.")).to_have_count(2)
    expect(page.get_by_text("This is a numpy array")).to_have_count(1)
    (tmp_path / "copied.py").write_text(page.locator(".refused pre").inner_text())

    with scrimmage.connect(data=stack_data, loaders=[f"{tmp_path}/copied.py:load"]):
        until(lambda: "copied.py:load" in str(client.status().workers))
        page.reload()
        expect(button(page, "Start ranking")).to_be_visible()
        drop_files(page.locator("form"), files)
        page.get_by_text("How to read the files").click()
        page.get_by_label("Loader", exact=True).fill("copied.py:load")
        page.keyboard.press("Tab")
        expect(page.get_by_text("3 ready")).to_be_visible()
        button(page, "Start ranking").click()
        expect(page.locator(".heading .badge")).to_have_text("Done")
    ranking = client.get(page.url.rpartition("/")[2])
    assert {player.step for player in ranking.players} == {100, 200, 300}
