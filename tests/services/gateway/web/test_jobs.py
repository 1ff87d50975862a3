"""Each kind of job, from the first click to the result: by mouse, by touch and by keyboard."""

import shutil

import pandas
import pytest
from playwright.sync_api import expect

from tests.conftest import ROOT
from tests.services.gateway.web.browsing import MARKUP, button, linear

pytestmark = pytest.mark.slow
by_each_means = pytest.mark.parametrize("means", ["mouse", "touch", "keyboard"])


def open_form(user, kind):
    user.page.goto("/")
    user.click("New run")
    user.click(kind.title())
    expect(user.page.locator("h1")).to_have_text(f"New {kind}")


def finish(user, client, kind):
    page = user.page
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    user.click(f"Start {kind}")
    expect(page.locator(".heading .badge")).to_have_text("Done", timeout=120_000)
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    assert page.locator("main img:not(.figure)").count() == 0
    return client.get(page.url.rpartition("/")[2])


def number(element):
    return float(element.inner_text().replace("\N{MINUS SIGN}", "-").replace(",", ""))


@by_each_means
def test_a_run_of_a_chosen_file(user, page, client):
    open_form(user, "run")
    user.type("Any id, from Gymnasium, PettingZoo or OpenSpiel too", "CartPole-v1")
    expect(page.get_by_label("Policy", exact=True)).to_be_visible()
    user.choose("Drop a checkpoint, or browse", ROOT / "examples/cartpole_ppo.zip")
    user.type("Episodes", "4")
    user.type("Seed", str(2**62 + 1))
    user.type("Name", MARKUP)
    expect(page.locator("h1")).to_have_text("New run")  # Enter in a field started nothing.
    run = finish(user, client, "run")
    assert (run.name, run.episodes, run.seed) == (MARKUP, 4, 2**62 + 1)
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(".facts")).to_contain_text(f"seed {2**62 + 1}")
    assert number(page.locator(".grade .big")) == pytest.approx(run.players[0].mean_return, 0.01)
    user.press(page.get_by_text("Settings", exact=True))
    expect(page.locator(".settings dt:text-is('Masks') + dd")).to_have_text("auto")


@by_each_means
def test_a_ranking_of_a_folder_of_two_training_runs(user, page, client, tmp_path):
    for seed, run in enumerate(["first", "second"]):
        (tmp_path / "runs" / run).mkdir(parents=True)
        for step in (10, 20):
            (tmp_path / f"runs/{run}/net_{step}.safetensors").write_bytes(
                linear(18, 9, seed + step)
            )
    (tmp_path / "runs/notes.txt").write_text("lr 3e-4")
    open_form(user, "ranking")
    user.click("tictactoe")
    user.choose("Drop or choose a folder", tmp_path / "runs")
    user.type("Add a policy", "random")
    user.type("Precision", "150")
    ranking = finish(user, client, "ranking")
    assert sorted(player.step or 0 for player in ranking.players) == [0, 10, 10, 20, 20]
    names = [player.policy.removeprefix("runs/") for player in ranking.players]
    expect(page.locator(".ladder a")).to_have_text(names)
    low, high = ranking.players[0].elo_ci95
    expect(page.locator(".ladder tbody tr").first).to_contain_text(f"{low:.0f} to {high:.0f}")
    expect(page.locator(".plot polyline")).to_have_count(2)
    assert {*page.locator(".keys li").all_inner_texts()} == {
        "first/net_*.safetensors",
        "second/net_*.safetensors",
    }
    expect(page.locator(".skipped")).to_contain_text("runs/notes.txt")


@by_each_means
def test_a_duel(user, page, client):
    open_form(user, "duel")
    user.type("New policy", "mcts:20")
    duel = finish(user, client, "duel")
    assert [player.policy for player in duel.players] == ["mcts:20", "random"]
    expect(page.locator(".said-verdict")).to_contain_text("Verdict: accepted.")
    assert float(page.get_by_role("meter").get_attribute("aria-valuenow")) == duel.llr


@by_each_means
def test_a_sweep(user, page, client):
    open_form(user, "sweep")
    user.type("Sweep", "g=2, 9.81")
    user.type("Episodes", "3")
    sweep = finish(user, client, "sweep")
    expect(page.locator("tbody a")).to_have_text(["2", "9.81"])
    shown = [number(cell) for cell in page.locator("tbody b").all()]
    assert shown == pytest.approx([p.players[0].mean_return for p in sweep.points], abs=1)


def test_each_download_of_a_sweep_is_the_file_that_python_saves(page, client, tmp_path):
    sweep = client.sweep("errand", "bot:always2", {"wage": [1, 3]}, episodes=4)
    page.goto(f"/#/jobs/{sweep.id}")

    def download(label, suffix):
        with page.expect_download() as started:
            page.get_by_role("link", name=label, exact=True).click()
        assert started.value.suggested_filename.endswith(f"{sweep.id}.{suffix}")
        return started.value.path()

    tables = {"md": "Markdown", "tex": "LaTeX", "csv": "CSV table", "parquet": "Parquet table"}
    for suffix, label in tables.items():
        saved = tmp_path / f"sweep.{suffix}"
        sweep.save(saved)
        assert download(label, suffix).read_bytes() == saved.read_bytes()
    assert pandas.read_csv(tmp_path / "sweep.csv").mean_return.tolist() == [8, 24]
    for suffix, signature in {"pdf": b"%PDF", "svg": b"<?xml", "png": b"\x89PNG"}.items():
        assert download(suffix.upper(), suffix).read_bytes().startswith(signature)
    runs = [point.run for point in sweep.points for _ in range(4)]
    assert pandas.read_csv(download("CSV", "csv"), dtype=str).run.tolist() == runs
    assert (
        pandas.read_json(download("JSONL", "jsonl"), lines=True, dtype=False).run.tolist() == runs
    )
    assert pandas.read_parquet(download("Parquet", "parquet")).run.tolist() == runs


@by_each_means
def test_a_comparison_of_a_tree(user, page, client, tmp_path, expected_errors):
    expected_errors.append("status of 422")
    for run in (ROOT / "examples/runs").glob("[ap]*/CartPole-v1/seed[01]"):
        shutil.copytree(run, tmp_path / run.relative_to(ROOT / "examples"))
    (tmp_path / "runs/a2c/CartPole-v1/seed1/model_99999_steps.zip").write_bytes(b"PK")
    (crashed := tmp_path / "runs/dqn/CartPole-v1/seed0").mkdir(parents=True)
    (crashed / "log.txt").write_text("Out of memory.")
    open_form(user, "comparison")
    user.choose("Drop or choose a folder", tmp_path / "runs")
    user.type("Episodes", "3")
    shown = finish(user, client, "comparison")
    wanted = client.compare(str(tmp_path / "runs/{algo}/{env}/seed{seed}"), episodes=3)
    assert shown.algorithms == wanted.algorithms and shown.missing == wanted.missing
    missing = {(each.algorithm, each.seed) for each in shown.missing}
    assert missing == {("a2c", "1"), ("dqn", None)}
    assert {(each.algorithm, each.seed) for each in shown.skipped} == {("dqn", "0"), ("a2c", "1")}
    expect(page.get_by_text(wanted.conclusions[1])).to_be_visible()
    rows = page.locator(".card", has_text="Min-max normalised").locator("tbody tr")
    expect(rows.locator(".name")).to_have_text([each.algorithm for each in wanted.algorithms])
    assert number(rows.locator("b").first) == pytest.approx(wanted.algorithms[0].iqm, abs=0.051)
    expect(page.locator("img.figure")).not_to_have_js_property("naturalWidth", 0)
    with page.expect_download() as download:
        user.click("LaTeX")
    assert download.value.path().read_text() == shown.to_latex()


@by_each_means
def test_the_exploitability_of_random_kuhn_poker(user, page):
    open_form(user, "exploit")
    user.type("Any id, from Gymnasium, PettingZoo or OpenSpiel too", "openspiel:kuhn_poker")
    user.type("Add a policy", "random")
    user.click("Start exploit")
    expect(page.locator("tbody b")).to_have_text(f"{11 / 24:.4f}")


def test_jobs_are_filtered_cancelled_and_removed(page, client):
    done = client.duel("tictactoe", "scripted", "random", max_games=8, name="listed duel")
    long = client.run("cartpole", ["random"], episodes=10**8, name="listed run", wait=False)
    titles = page.locator("tbody strong")
    page.goto("/")
    page.get_by_label("Name").fill("LISTED")
    expect(titles).to_have_text(["listed run", "listed duel"])
    button(page, "Cancel").click()
    expect(page.locator("tbody .badge")).to_have_text(["Cancelled", "Done"])
    page.get_by_label("Kind").select_option("duel")
    expect(titles).to_have_text(["listed duel"])
    titles.click()
    button(page, "Remove").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_text("No such jobs")).to_be_visible()
    assert client.get(long).status == "cancelled"
    assert done.id not in [job.id for job in client.jobs()]


def test_a_policy_shows_where_it_played_and_is_deleted(page, client, expected_errors):
    expected_errors.append("status of 404")  # Its list of jobs may be polled as it is deleted.
    policy = client.upload(linear(4, 2, seed=77), f"{MARKUP} to delete")
    client.run("cartpole", [policy], episodes=2, name="its only run")
    page.goto("/#/policies")
    page.get_by_label("Filter policies").fill("to delete")
    page.locator("tbody a").click()
    expect(page.locator("h1")).to_have_text(f"{MARKUP} to delete")
    expect(page.locator(".settings dt:text-is('Parameters') + dd")).to_have_text("10")
    expect(page.locator("tbody strong")).to_have_text(["its only run"])
    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("no longer be replayed: its only run")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No policies")).to_be_visible()
    assert policy.id not in [each.id for each in client.policies()]


@pytest.mark.parametrize("kind", ["run", "ranking", "duel", "sweep", "comparison"])
def test_a_form_has_each_option_of_its_request_with_its_help(page, http, kind):
    schema = http("GET", "/openapi.json").json["components"]["schemas"][f"{kind.title()}Request"]
    page.goto(f"/#/new/{kind}")
    settings = page.locator(".card", has=page.locator("h2:text-is('Settings')"))
    settings.wait_for()
    names = settings.locator("[name]").evaluate_all("all => all.map((each) => each.name)")
    filled_by_the_form = {"env", "policies", "skipped", "unmatched", "scores"}
    assert {*names} == schema["properties"].keys() - filled_by_the_form
    expect(settings).to_contain_text(schema["properties"]["name"]["description"])
