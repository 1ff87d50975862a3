"""Replays, games, leagues and the system's page keep their place and tell the truth."""

import io
import re
import signal

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.cluster import Cluster
from tests.services.gateway.web.browsing import button, linear

pytestmark = pytest.mark.slow


def test_a_policy_that_plays_itself_keeps_its_number_on_either_side(page, client):
    run = client.run("connect4", ["random", "random"], episodes=2)
    for row in client.episodes(run):
        page.goto(f"/#/jobs/{run.id}/episodes/{row.episode}")
        by_side = [f"random ({row.sides.index(side) + 1})" for side in (0, 1)]
        expect(page.locator(".standing strong")).to_have_text(by_side)
        expect(page.locator(".facts")).to_contain_text(f"random ({row.winner + 1}) wins")


def test_empires_log_names_cells_as_the_map_shows_them(page, client):
    run = client.run("empire", ["scripted", "scripted"], episodes=1)
    frames = client.replay(run, 0).frames

    def cells(frame):
        red = [unit for unit in frame.state.units if unit.side == 1]
        return {f"{'abcdefg'[unit.column]}{unit.row + 1}" for unit in red}

    step = next(n for n in range(1, 99) if cells(frames[n - 1]) - cells(frames[n]))
    before, after = cells(frames[step - 1]), cells(frames[step])
    page.goto(f"/#/jobs/{run.id}/episodes/0?step={step}")
    expect(page.locator(".log li").first).to_contain_text(
        f"{min(before - after)} → {min(after - before)}"
    )


def test_lanes_log_says_who_shot_whom(page, client):
    run = client.run("lanes", ["scripted", "random"], episodes=1)
    frame = next(f for f in client.replay(run, 0).frames if f.events)
    page.goto(f"/#/jobs/{run.id}/episodes/0?step={frame.step}")
    victim = f"{['blue', 'red'][frame.events[0].side]} #{frame.events[0].seat % 5}"
    expect(page.locator(".log li").first).to_contain_text(f"shoots {victim}")
    expect(page.locator(".log .event").first).to_have_text(f"{victim} falls")


def test_a_replay_without_pygame_says_what_to_install(page, tmp_path, monkeypatch):
    (tmp_path / "pygame.py").write_text("raise ImportError('No module named pygame')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with Cluster() as cluster:
        gateway, _ = cluster.start("gateway", "env grader")
        run = cluster.connect().run("Pendulum-v1", ["random"], episodes=1, max_steps=3)
        page.goto(f"{gateway.url}/#/jobs/{run.id}/episodes/0")
        expect(page.locator(".stage")).to_contain_text("pip install pygame-ce")
        expect(page.locator(".stage")).to_contain_text("sees")


def test_a_game_survives_a_reload_and_keys_reach_the_board(page):
    stones = page.locator(".stone .rim")
    page.goto("/#/play/connect4")
    page.get_by_text("Your move").wait_for()
    page.get_by_label("Opponent").click()
    page.keyboard.type("random")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("opponent=random"))
    page.get_by_text("Your move").wait_for()
    page.keyboard.press("4")
    expect(stones).to_have_count(2)
    expect(page.get_by_label("Opponent")).to_have_value("random")
    page.reload()
    expect(stones).to_have_count(2)
    expect(page.locator(".log li")).to_have_count(2)
    page.keyboard.press("4")
    expect(stones).to_have_count(4)


def test_the_hover_mark_leaves_the_last_move_as_it_is(page):
    def colour():
        box = page.locator(".stone.red circle").first.bounding_box()
        return Image.open(io.BytesIO(page.screenshot(clip=box))).resize((3, 3), 0).getpixel((1, 1))

    page.goto("/#/play/connect4?opponent=random")
    page.get_by_text("Your move").wait_for()
    button(page, "Column 2").click()
    expect(page.locator(".stone .rim")).to_have_count(2)
    hovered = colour()
    page.mouse.move(0, 0)
    expect(button(page, "Column 2")).to_have_css("box-shadow", "none")
    assert colour() == hovered


def test_the_result_of_a_game_is_in_view_in_a_short_window(page):
    page.set_viewport_size({"width": 1280, "height": 560})
    page.goto("/#/play/tictactoe")
    free, again = page.locator(".targets [aria-disabled=false]"), button(page, "Play again")
    while not free.or_(again).first.wait_for() and not again.count():
        free.last.click()
    expect(page.locator(".prompt strong")).to_be_in_viewport(ratio=1)


def test_a_replay_and_a_players_games_lead_back_to_where_one_was(page, client):
    players = [client.upload(linear(18, 9, n), f"back-{n}") for n in range(3)]
    client.rank("tictactoe", players, league="way back")
    page.goto("/#/leagues/way%20back")
    page.get_by_label("Filter players").fill("back-1")
    page.wait_for_url(lambda url: url.endswith("?filter=back-1"))
    league = page.url
    page.locator(".ladder a").click()
    button(page, "Show more games").click()
    expect(page.locator("tbody tr")).to_have_count(50)
    games, last = page.url, page.locator("tbody a").last
    last.click()
    page.get_by_text("Matches the stored row").wait_for()
    page.locator(".back").click()
    expect(page).to_have_url(games)
    expect(page.locator("tbody tr").nth(49)).to_be_in_viewport()
    page.reload()
    page.locator(".back").click()
    expect(page).to_have_url(league)
    expect(page.locator(".ladder a")).to_have_text(["back-1"])


def test_the_system_page_tells_of_outages_and_pages_recover(page, expected_errors):
    expected_errors += ["status of 503", "net::ERR_"]
    well, unknown = page.get_by_text("Every role is up"), page.get_by_text("does not answer")
    with Cluster(started_by="compose") as cluster:
        gateway, _ = cluster.start("gateway", "env policy")
        page.goto(f"{gateway.url}/#/system")
        expect(page.get_by_role("alert")).to_contain_text(["compose up --detach --scale grader=1"])
        cluster.start("grader")
        expect(well).to_be_visible()

        gateway.process.send_signal(signal.SIGSTOP)
        expect(unknown).to_be_visible()
        expect(well).to_be_hidden()
        gateway.process.send_signal(signal.SIGCONT)
        expect(well).to_be_visible()

        cluster.kill(cluster.store)
        page.get_by_role("link", name="Policies").click()
        expect(page.get_by_text("That did not work")).to_be_visible()
        cluster.restart(cluster.store)
        expect(page.get_by_text("No policies")).to_be_visible()
