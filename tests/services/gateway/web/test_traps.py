"""Lists, leagues, games and replays lose no work, and deny nothing that exists."""

import io
import shlex
import subprocess
import sys

import pytest
from PIL import Image
from playwright.sync_api import expect

from scrimmage.client.results import RunFailed
from tests.cluster import until
from tests.services.gateway.web.browsing import button, drop_files, linear, stat

pytestmark = pytest.mark.slow


def record(page):
    return [int(stat(page, label).inner_text()) for label in ("Won", "Drawn", "Lost")]


def open_cell(page, row, column, size):
    grid = page.locator(".matrix-grid")
    width = grid.bounding_box()["width"] / size
    grid.click(position={"x": (column + 0.5) * width, "y": (row + 0.5) * width})


def expect_all_games_of_the_record(page):
    """The games that are listed are those that the record counts."""
    won, drawn, lost = record(page)
    rows = page.locator("tbody tr")
    while button(page, "Show more games").count():
        shown = rows.count()
        button(page, "Show more games").click()
        expect(rows.nth(shown).or_(page.locator(".view:not(:has(.centred))")).first).to_be_visible()
    expect(rows).to_have_count(won + drawn + lost)
    expect(rows.filter(has_text="draw")).to_have_count(drawn)


def test_the_list_of_jobs_finds_its_rows_and_acts_on_the_right_one(page, client, cli):
    policy = client.upload(linear(4, 2, seed=301), "zebra-net")
    first = client.run("CartPole-v1", policy, episodes=2)
    titles = page.locator("tbody strong")
    page.goto("/")
    page.get_by_label("Environment").fill("CartPole-v1")
    page.get_by_label("Name").fill("Zebra run")
    # The whole list shows until the filter's answer comes, and an attribute is one element's.
    expect(titles).to_have_count(1)
    expect(page.locator("tbody a")).to_have_attribute("href", f"#/jobs/{first.id}")
    assert first.id in cli("jobs", "list", "--env", "CartPole-v1", "--name", "zebra").stdout

    endless = {"episodes": 10**8, "wait": False}
    jobs = [client.run("cartpole", "random", name="focus old", **endless)]
    try:
        page.get_by_label("Environment").fill("")
        page.get_by_label("Name").fill("focus")
        button(page, "Cancel").focus()
        jobs.append(client.run("cartpole", "random", name="focus new", **endless))
        expect(titles).to_have_text(["focus new", "focus old"])
        page.keyboard.press("Enter")
        expect(page.locator("tbody .badge")).to_have_text(["Running", "Cancelled"])
    finally:
        for job in jobs:
            client.delete(job)

    sweep = client.sweep("CartPole-v1", policy, {"sutton_barto_reward": [False, True]}, episodes=2)
    page.goto("/#/policies")
    page.get_by_label("Filter policies").fill(f"{policy.actions} zebra")
    page.locator("tbody a").click()
    expect(titles).to_have_count(3)
    expect(button(page, "Remove")).to_have_count(1)
    page.get_by_role("link", name="Part of a larger job").first.click()
    page.wait_for_url(f"**/{sweep.id}")

    # Two runs are played at once, so the third starts only when another has finished.
    with pytest.raises(RunFailed) as failure:
        client.sweep("chores", "bot:diligent", {"broken": ["a", "b", "dust"]}, episodes=4)
    failed = failure.value.run
    page.goto(f"/#/jobs/{failed.id}")
    assert len(failed.points) == failed.runs_done > 0
    expect(page.locator("tbody a")).to_have_text([each.settings.broken for each in failed.points])
    expect(page.get_by_text(f"These are {failed.runs_done} of its 3 settings.")).to_be_visible()


def test_a_row_or_a_cell_opens_the_games_that_it_counts(page, client):
    both = ["random", "scripted"]
    ranking = client.rank("tictactoe", sides={"x": both, "o": both}, max_games=40)
    players = [(player.policy, player.side) for player in ranking.players]
    row = players.index(("random", "o"))
    own = ranking.players[row]
    page.goto(f"/#/jobs/{ranking.id}")
    page.locator(".ladder a").nth(row).click()
    expect(page.locator("h1")).to_have_text("random as o")
    assert record(page) == [own.wins, own.draws, own.losses]
    expect_all_games_of_the_record(page)
    button(page, "Failures").click()
    expect(button(page, "GIF")).to_have_count(own.losses)
    page.locator(".back").click()
    open_cell(page, row, players.index(("random", "x")), 4)
    expect(page.locator("h1")).to_have_text("random as o vs random as x")
    expect_all_games_of_the_record(page)
    expect(page.locator("tbody tr", has_text="scripted")).to_have_count(0)

    client.rank("tictactoe", both, league="grows", games=8)
    page.goto("/#/leagues/grows")
    page.get_by_role("link", name="Add members").click()
    expect(button(page, "Add and rate")).to_be_visible()
    drop_files(page.locator(".view"), {"newcomer.safetensors": linear(18, 9, seed=302)})
    page.locator(".back").click()
    page.get_by_role("link", name="Add members").click()
    button(page, "Add and rate").click()
    expect(page.locator(".ladder a")).to_have_count(3)
    addition = client.wait(client.league("grows").rankings[-1])
    names = [player.policy for player in addition.players]
    page.goto(f"/#/jobs/{addition.id}")
    expect(page.locator(".heading .badge")).to_have_text("Done")
    open_cell(page, names.index("scripted"), names.index("random"), 3)
    expect(page.locator("h1")).to_have_text("scripted vs random")
    expect_all_games_of_the_record(page)

    slow = client.rank("tictactoe", ["mcts:1000"], league="grows", games=100_000, wait=False)
    try:
        page.goto("/#/leagues/grows")
        being_rated = page.locator(".card", has_text="Being rated")
        expect(being_rated).to_contain_text("mcts:1000")
    finally:
        client.delete(slow)
    expect(being_rated).to_have_count(0)


def test_a_game_outlasts_reloads_and_other_views(page, client):
    stones = page.locator(".stone .rim")
    moves = page.locator(".log li")
    opponent = page.get_by_label("Opponent")
    page.goto("/#/play/connect4?opponent=random")
    page.get_by_text("Your move").wait_for()
    drop_files(page.locator(".picker"), {"rival.safetensors": linear(84, 7, seed=303)})
    page.wait_for_url(lambda url: "name=rival" in url)
    page.get_by_text("Your move").wait_for()
    button(page, "Column 4").click()
    expect(moves).to_have_count(2)

    button(page, "First, as red").click()
    page.get_by_role("link", name="System").click()
    page.locator(".masthead").get_by_role("link", name="Play").click()
    page.get_by_role("link", name="Connect Four").click()
    expect(moves).to_have_count(2)

    # The gateway gets the move, but its answer never reaches the page.
    answered = []
    page.route("**/step", lambda route: answered.append(route.fetch()), times=1)
    page.get_by_text("Your move").wait_for()
    button(page, "Column 1").click()
    expect(page.get_by_text("rival.safetensors is thinking")).to_be_visible()
    until(lambda: page.title() and answered)
    page.reload()
    expect(moves).to_have_count(4)
    expect(stones).to_have_count(4)
    expect(moves.nth(1)).to_contain_text("Column 1")
    expect(opponent).to_have_value("rival.safetensors")

    page.goto("/#/policies?filter=rival.safetensors")
    page.locator("tbody a").click()
    button(page, "Delete").click()
    button(page, "End the game").click()
    expect(page.get_by_role("dialog")).to_contain_text("No stored job needs it")


def test_a_replay_returns_with_its_policy_and_counts_as_play_does(page, client, expected_errors):
    expected_errors.append("status of 410")
    weights = linear(84, 7, seed=304)
    policy = client.upload(weights)
    run = client.run("connect4", [policy, "random"], episodes=2, search=2, openings=0)
    page.goto(f"/#/jobs/{run.id}")
    expect(page.locator(".facts")).to_contain_text("search with 2 simulations")
    action = client.replay(run, 0).frames[1].actions[0].action
    client.delete_policy(policy.id)
    page.goto(f"/#/jobs/{run.id}/episodes/0?step=1")
    expect(page.get_by_role("alert")).to_contain_text("was deleted")
    client.upload(weights)
    button(page, "Try again").click()
    expect(page.locator(".log li").first).to_contain_text(f"Column {action + 1}")


def test_a_suites_failures_are_listed_by_task_and_downloaded(page, client, tmp_path):
    run = client.run("chores", ["bot:diligent", "random"], task="all", episodes=12)
    page.goto(f"/#/jobs/{run.id}")
    expect(page.locator(".card", has_text="Side by side").locator(".interval-bar")).to_have_count(2)
    by_task = page.locator(".card", has_text="Mean success by task").locator("td:first-child")
    expect(by_task).to_have_text(["dust", "cook", "mend", "all tasks"])

    # In `cook`, no success lasts to the end.
    wanted = [row for row in client.episodes(run) if row.task == "cook"]
    assert client.episodes(run, task="cook", failures=True) == wanted
    links = page.locator("tbody a")
    button(page, "Failures").click()
    page.get_by_label("Task").select_option("cook")
    expect(links).to_have_text([f"Episode {row.episode}" for row in wanted[:10]])
    button(page, "Later episodes").click()
    page.wait_for_url(lambda url: "start=" in url)
    page.reload()
    expect(links).to_have_text([f"Episode {row.episode}" for row in wanted[10:20]])
    page.get_by_label("Player").select_option("random")
    own = [row for row in wanted if row.names == ["random"]]
    expect(links).to_have_text([f"Episode {row.episode}" for row in own[:10]])

    for suffix in ("gif", "mp4"):
        with page.expect_download() as download:
            button(page, suffix.upper()).first.click()
        (saved,) = client.save_videos(run, own[:1], tmp_path / f"episode.{suffix}")
        assert download.value.suggested_filename == saved.name
        assert download.value.path().read_bytes() == saved.read_bytes()


def test_a_long_table_shows_that_it_has_more_rows(page, client):
    players = [client.upload(linear(4, 2, seed)) for seed in range(310, 330)]
    ranking = client.rank("cartpole", players, best=True, max_games=200)
    page.goto(f"/#/jobs/{ranking.id}")
    expect(page.locator(".facts")).to_contain_text("a race for the best")
    box = page.locator(".ladder .scroller")

    def bottom_edge():
        image = Image.open(io.BytesIO(box.screenshot())).convert("L")
        return image.getpixel((image.width // 3, image.height - 2))

    shaded = bottom_edge()
    button(page, "Show all 20 players").click()
    page.mouse.move(0, 0)
    assert box.evaluate("box => box.scrollHeight === box.clientHeight")
    assert bottom_edge() > shaded + 10


def test_the_system_pages_command_adds_a_grader(page):
    graders = page.locator(".role", has_text="Grader").locator("dd").first
    page.goto("/#/system")
    expect(graders).to_have_text("1")
    command = shlex.split(page.locator(".commands dt:text-is('Grader') + dd").inner_text())
    with subprocess.Popen([sys.executable, "-m", *command]) as grader:
        try:
            expect(graders).to_have_text("2")
        finally:
            grader.terminate()
    expect(graders).to_have_text("1")
