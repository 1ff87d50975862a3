"""The page, as a person uses it, against the real stack."""

import csv
import re
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.cluster import Cluster
from tests.services.gateway.web.browsing import MARKUP, button, drop_files, linear, stat

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def games(client):
    return client.run("connect4", ["scripted", "random"], episodes=30)


@pytest.fixture(scope="module")
def league(client):
    players = [client.upload(linear(84, 7, n, step=100 * n), f"web-{n}") for n in range(4)]
    first = [{"policy": "scripted", "name": MARKUP}, "random", *players[:3]]
    client.rank("connect4", first, league=MARKUP)
    client.rank("connect4", players[3:], league=MARKUP)
    return client.league(MARKUP)


def test_upload_run_and_download(page, client):
    page.goto("/")
    page.get_by_role("link", name="New run", exact=True).click()
    button(page, "cartpole").click()
    expect(page.get_by_label("Policy", exact=True)).to_be_visible()
    drop_files(page.locator("form"), {f"{MARKUP}.safetensors": linear(4, 2)})
    expect(page.get_by_text("10 parameters")).to_be_visible()
    page.get_by_label("Episodes", exact=True).fill("300")
    button(page, "Start run").click()

    expect(page.locator(".heading .badge")).to_have_text("Done")
    run = client.get(page.url.rpartition("/")[2])
    expect(page.locator(".player h2")).to_have_text(f"{MARKUP}.safetensors")
    assert page.locator("main img").count() == 0
    mean = float(page.locator(".grade .big").inner_text())
    assert mean == pytest.approx(run.players[0].mean_return, rel=0.01)
    bars = page.locator(".plot .bar title").all_text_contents()
    assert sum(int(text.split()[0]) for text in bars) == 300
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert len(list(csv.DictReader(download.value.path().read_text().splitlines()))) == 300

    page.get_by_role("link", name="Worst episode").click()
    expect(page.locator("h1")).to_have_text(f"Episode {run.notable.worst}")
    expect(page.locator(".game.cartpole")).to_be_visible()


def test_a_refused_upload_shows_the_servers_reason(page, http, expected_errors):
    refusal = http("POST", "/v1/policies", b"not a checkpoint")
    expected_errors.append(f"status of {refusal.status}")
    page.goto("/#/new/run")
    drop_files(page.locator(".picker").first, {"model.zip": b"not a checkpoint"})
    expect(page.get_by_role("alert")).to_have_text(
        refusal.json["error"]["message"].replace("`", "")
    )
    page.get_by_label("Player 1").fill("scripted")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_huge_run_is_watched_live_by_its_summaries_and_cancelled(page, client):
    run = client.run("tictactoe", ["random", "random"], episodes=100_000_000, wait=False)
    asked = []
    page.on("request", lambda request: "/v1/" in request.url and asked.append(request.url))
    try:
        page.goto(f"/#/jobs/{run.id}")
        expect(page.locator(".plot .interval")).to_have_count(2)
        expect(stat(page, "Episodes")).not_to_have_text(stat(page, "Episodes").inner_text())
        expect(stat(page, "Episodes")).to_have_text(re.compile(r"^\d+,\d{3},\d{3} of"))
        assert [url.partition(run.id)[2] for url in asked] == [
            "/results?events=summary%2Cend&report=true",
            "/episodes?start=0&limit=10",
        ]
        page.get_by_role("link", name="System").click()
        expect(page.get_by_text("role is the bottleneck")).to_be_visible()
        expect(page.locator(".role .badge")).to_have_text("Bottleneck")
        page.go_back()
        button(page, "Cancel").click()
        expect(page.locator(".heading .badge")).to_have_text("Cancelled")
        assert client.get(run).status == "cancelled"
    finally:
        client.delete(run)


def test_a_replay_is_scrubbed_stepped_played_and_linked(page, client, games):
    (row,) = client.episodes(games, 12, 1)
    stones = page.locator(".stone .rim")
    page.goto(f"/#/jobs/{games.id}")
    button(page, "Later episodes").click()
    page.get_by_role("link", name="Episode 12", exact=True).click()
    expect(page.get_by_text("Matches the stored row")).to_be_visible()
    page.get_by_role("slider").fill("5")
    expect(stones).to_have_count(5)
    page.keyboard.press("ArrowLeft")
    button(page, "Previous step").click()
    expect(stones).to_have_count(3)
    expect(page).to_have_url(re.compile(r"step=3\b"))
    page.reload()
    expect(stones).to_have_count(3)
    page.get_by_label("Speed").select_option("8")
    button(page, "Play").click()
    expect(stones).to_have_count(row.length)
    expect(page.locator(".winning-line")).to_be_attached()


@pytest.mark.parametrize(
    ("env", "sides", "shown"),
    [
        ("tictactoe", 2, ".tictactoe .mark"),
        ("empire", 2, ".empire .piece"),
        ("lanes", 2, ".lanes .piece"),
        ("llm-control", 1, ".gauge"),
        ("nim", 2, "pre.frame"),
        ("static", 1, "img.frame"),
        ("unrepeatable", 1, "text=Differs from the stored row"),
    ],
)
def test_each_kind_of_environment_is_drawn_to_its_end(page, client, env, sides, shown):
    run = client.run(env, ["random"] * sides, episodes=1, max_steps=30)
    page.goto(f"/#/jobs/{run.id}/episodes/0?step=1")
    expect(page.locator(shown).first).to_be_visible()
    page.keyboard.press("End")
    expect(page.locator(".counter")).to_have_text(re.compile(r"^(\d+) / \1$"))


def test_a_league_shows_names_as_text_and_its_matrix_opens_games(page, league):
    names = [player.policy for player in league.players]
    page.goto("/#/leagues")
    page.locator("a.card", has_text=MARKUP).click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(".ladder a")).to_have_text(names)
    assert MARKUP in names
    assert page.locator("main img").count() == 0
    expect(page.locator(".interval-bar")).to_have_count(6)
    expect(page.locator(".ladder .interval-bar.best")).to_have_count(
        sum(p.tied_for_best for p in league.players)
    )
    expect(page.locator(".plot .dot")).to_have_count(4)

    # The newest member's games are in another ranking than its opponent's first.
    row, column = names.index("web-3"), names.index(MARKUP)
    grid = page.locator(".matrix-grid")
    cell = grid.bounding_box()["width"] / 6
    grid.click(position={"x": (column + 0.5) * cell, "y": (row + 0.5) * cell})
    expect(page.locator("h1")).to_have_text(f"web-3 vs {MARKUP}")
    record = [int(stat(page, label).inner_text()) for label in ("Won", "Drawn", "Lost")]
    if button(page, "Show more games").count():
        button(page, "Show more games").click()
    expect(page.locator("tbody tr")).to_have_count(sum(record))
    assert page.locator("tbody td:nth-child(4)").all_inner_texts().count(MARKUP) == record[2]
    page.locator("tbody a").first.click()
    expect(page.get_by_text("Matches the stored row")).to_be_visible()
    assert {*page.locator(".standing strong").all_inner_texts()} == {"web-3", MARKUP}


def test_a_large_ranking_shortens_names_and_pools_its_matrix(page, client, tmp_path):
    for n in range(52):
        (tmp_path / f"model_{n}.safetensors").write_bytes(linear(18, 9, n))
    ranking = client.rank("tictactoe", tmp_path, precision=200)
    page.goto(f"/#/jobs/{ranking.id}")
    names = [Path(player.policy).name for player in ranking.players]
    expect(page.locator(".ladder a")).to_have_text(names)

    pairings = ranking.pairings
    pairs = [sorted(pair) for pair in zip(pairings.player, pairings.opponent, strict=True)]
    games = np.sum([pairings.wins, pairings.draws, pairings.losses], axis=0)
    row, column = next(pair for pair in pairs if pair[0] // 5 != pair[1] // 5)
    pooled = games[(np.array(pairs) // 5 == [row // 5, column // 5]).all(axis=1)].sum()
    grid = page.locator(".matrix-grid")

    def cell(row, column, size):
        width = grid.bounding_box()["width"] / size
        return {"x": (column + 0.5) * width, "y": (row + 0.5) * width}

    grid.hover(position=cell(row // 5, column // 5, 11))
    expect(page.locator(".readout")).to_contain_text(f" in {pooled:,} games")
    grid.click(position=cell(row // 5, column // 5, 11))
    page.reload()
    expect(page.locator(".matrix-rows .name")).to_have_text(names[row // 5 * 5 :][:5])
    grid.click(position=cell(row % 5, column % 5, 5))
    expect(page.locator("h1")).to_have_text(
        f"{Path(names[row]).stem} vs {Path(names[column]).stem}"
    )


def test_a_ranking_by_return_has_no_matrix(page, client):
    no_file = "hf:org/model-4.1"
    ranking = client.rank("cartpole", ["random", {"policy": "scripted", "name": no_file}])
    page.goto(f"/#/jobs/{ranking.id}")
    expect(page.locator(".ladder a")).to_have_text([no_file, "random"])
    expect(page.locator(".matrix")).to_be_hidden()
    expect(page.locator(".verdict p")).to_contain_text(ranking.conclusions)
    page.locator(".ladder a").first.click()
    expect(page.locator("h1")).to_have_text(no_file)
    expect(page.locator("tbody tr").first).to_contain_text("500")


def test_a_duel_shows_its_verdict_and_replays(page, client):
    duel = client.duel("connect4", "scripted", "random")
    page.goto(f"/#/jobs/{duel.id}")
    expect(page.locator(".said-verdict")).to_contain_text(f"Verdict: {duel.verdict}.")
    expect(page.locator(".record b").first).to_have_text(f"{duel.wins:,}")
    page.locator("tbody a").first.click()
    expect(page.get_by_text("Matches the stored row")).to_be_visible()


@pytest.mark.parametrize("game", ["connect4", "tictactoe"])
def test_a_person_finishes_a_game_against_a_search(page, game):
    page.goto(f"/#/play/{game}?side=1")
    expect(page.get_by_label("Opponent")).to_have_value("mcts:100")
    free, again = page.locator(".targets [aria-disabled=false]"), button(page, "Play again")
    while True:
        expect(free.or_(again).first).to_be_visible()
        if again.count():
            break
        free.first.click()
    verdict = page.locator(".prompt strong").inner_text()
    result = {"mcts:100 wins": "Lost", "You win": "Won", "A draw": "Drawn"}[verdict]
    expect(stat(page, result)).to_have_text("1")
    again.click()
    expect(page.locator(".stone .rim, .mark")).to_have_count(1)


def test_a_person_finishes_llm_control_by_keyboard(page):
    page.goto("/#/play")
    page.get_by_role("link", name="LLM Control").click()
    button(page, "Hard").click()
    expect(page).to_have_url(re.compile("task=hard"))
    expect(page.locator(".actions button")).to_have_count(9)
    expect(page.locator(".gauge")).to_have_count(7)
    # Processing data leaves no compute from day 10, when alignment is 90. It then falls by 8 a day.
    for day in range(19):
        expect(page.locator(".console .big").first).to_have_text(f"Day {day}")
        page.keyboard.press("2")
    expect(page.locator(".console .badge")).to_have_text("Out of compute")
    expected = 19 * 0.5 - 10 * 5
    expect(stat(page, "Return")).to_have_text(f"\N{MINUS SIGN}{-expected:.1f}")
    expect(stat(page, "Score")).to_have_text(f"{0.001 + 0.998 * (expected + 5060) / 5240:.5f}")


def test_every_view_fits_a_phone(page, games, league):
    page.set_viewport_size({"width": 360, "height": 740})
    views = {
        "jobs": "table",
        "new/run": ".picker",
        "policies": "table",
        "policies/web-0": ".settings",
        f"jobs/{games.id}": "table",
        f"jobs/{games.id}/episodes/best": ".transport",
        "leagues": "a.card",
        f"leagues/{quote(MARKUP)}": ".matrix",
        "play": ".poster",
        "play/connect4": ".targets",
        "play/llm-control": ".actions",
        "system": ".role",
    }
    for link, shown in views.items():
        page.goto(f"/#/{link}")
        expect(page.locator(shown).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, link


def test_the_theme_is_the_systems_until_another_is_chosen(page):
    page.emulate_media(color_scheme="dark")
    page.goto("/#/play")
    masthead = page.locator(".masthead")
    expect(masthead).not_to_have_css("background-color", "rgb(255, 255, 255)")
    button(page, "Switch between light and dark").click()
    page.reload()
    expect(masthead).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_dead_link_says_why(page, expected_errors):
    expected_errors.append("status of 404")
    page.goto("/#/jobs/0123456789abcdef")
    expect(page.get_by_role("alert")).to_contain_text("There is no run '0123456789abcdef'")
    page.goto("/#/nowhere")
    expect(page.get_by_text("There is no such page")).to_be_visible()


def test_the_printed_link_opens_the_page_and_its_token_leaves_the_address(page):
    with Cluster(token="from-the-link") as cluster:
        (gateway,) = cluster.start("gateway")
        page.goto(f"{gateway.url}/?access_token=from-the-link")
        expect(page.get_by_text("No jobs yet")).to_be_visible()
        assert "from-the-link" not in page.url
        page.goto("about:blank")


def test_it_asks_for_a_token_waits_for_workers_and_reconnects(page, expected_errors):
    expected_errors += ["status of 401", "net::ERR_"]
    token = "a-token-for-this-test"
    with Cluster(token=token) as cluster:
        (gateway,) = cluster.start("gateway")
        page.goto(gateway.url)
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That token was refused.")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text("No jobs yet")).to_be_visible()

        body = {"env": "cartpole", "policies": ["random"]}
        headers = {"Authorization": f"Bearer {token}"}
        page.request.post(f"{gateway.url}/v1/runs", data=body, headers=headers)
        page.get_by_role("link", name="cartpole").click()
        expect(page.get_by_text("No grader worker is running")).to_be_visible()

        page.context.set_offline(True)  # The cluster keeps the port open, so a request would wait.
        cluster.kill(gateway)
        expect(page.get_by_text("Reconnecting")).to_be_visible()
        page.context.set_offline(False)
        cluster.restart(gateway)
        cluster.start("env grader")
        expect(page.locator(".heading .badge")).to_have_text("Done")
        expect(page.get_by_text("Reconnecting")).to_be_hidden()
        with page.expect_download() as download:
            page.get_by_role("link", name="JSONL").click()
        assert len(download.value.path().read_text().splitlines()) == 100
