"""What a job adds to its returns: warnings, metrics, sides, misfits, tokens and transcripts."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import scrimmage
from scrimmage.shared.networks.description import write_mlp
from tests.agents.scripted_server import KEY, Scripted, ScriptedServer, first_legal
from tests.services.gateway.web.browsing import MARKUP, button, linear, stat

pytestmark = pytest.mark.slow


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def test_a_runs_warnings_and_metrics_are_shown(page, client):
    pool = [client.upload(linear(4, 2, seed)) for seed in (1, 2)]
    run = client.run("cartpole", [pool], episodes=4)
    page.goto(f"/#/jobs/{run.id}")
    assert run.warnings
    expect(page.locator(".notice.warn")).to_have_count(len(run.warnings))

    run = client.run("FrozenLake-v1", ["random"], episodes=4, metrics=["prob:max"])
    page.goto(f"/#/jobs/{run.id}")
    expect(stat(page, "prob")).to_contain_text("0.33")


def test_a_ranking_has_a_verdict_for_each_side(page, client):
    sides = {"x": ["mcts:2", "random"], "o": ["scripted", "mcts:3"]}
    ranking = client.rank("tictactoe", sides=sides, precision=200)
    page.goto(f"/#/jobs/{ranking.id}")
    for side in sides:
        best = next(player.policy for player in ranking.players if player.side == side)
        expect(page.locator(".verdict p", has_text=f"est as {side}")).to_contain_text(best)


def test_a_job_that_is_judged_by_a_metric_shows_that_metric(page, client):
    ranking = client.rank("cartpole", ["scripted", "random"], by="length", lower_is_better=True)
    page.goto(f"/#/jobs/{ranking.id}")
    expect(page.locator(".facts")).to_contain_text("by lowest length")
    expect(page.locator(".ladder a")).to_have_text(["random", "scripted"])
    shortest = ranking.players[0].metrics["length"].mean
    assert float(page.locator(".ladder b").first.inner_text()) == pytest.approx(shortest, abs=0.5)

    duel = client.duel("cartpole", "scripted", "random", by="length")
    page.goto(f"/#/jobs/{duel.id}")
    lead = page.get_by_text("In length, a lead of").inner_text().split()[5]
    assert float(lead) == pytest.approx(duel.lead, abs=0.5)


def test_a_duel_and_a_run_say_what_they_showed_and_assumed(page, client):
    duel = client.duel("descent", "bot:ledge", "bot:stairs", not_worse=5)
    page.goto(f"/#/jobs/{duel.id}")
    expect(page.get_by_text("“Not worse” set to 5 is not a tolerance")).to_be_visible()
    expect(page.get_by_text("a return as low as 50")).to_be_visible()
    run = client.run("descent", "bot:ledge", precision=1, episodes=20, metrics=["bruises"])
    page.goto(f"/#/jobs/{run.id}")
    expect(page.get_by_text("came before a precision of +/-1")).to_be_visible()
    expect(page.get_by_text("an unseen episode with bruises from")).to_be_visible()


def test_misfits_are_listed(page, client):
    players = [
        client.upload(write_mlp([(np.zeros((3, 1), "f"), 3 * bias)]), name)
        for name, bias in zip(["rock", "paper", "scissors"], np.eye(3, dtype="f"), strict=True)
    ]
    ranking = client.rank("openspiel:matrix_rps", players, precision=40)
    page.goto(f"/#/jobs/{ranking.id}")
    rows = card(page, "Pairings that the ratings explain worst").locator("tbody tr")
    expect(rows).to_have_count(3)
    expect(rows.filter(has_text=re.compile("^paperrock.*yes$"))).to_have_count(1)


def test_a_models_tokens_and_transcript_stay_text(page, client, stack_data, monkeypatch):
    monkeypatch.setenv("SCRIMMAGE_KEY_M", KEY)
    with ScriptedServer() as server:
        thought = {"reasoning_content": f"I think {MARKUP}"}
        server.follow(lambda body: Scripted(f"{MARKUP}\n{first_legal(body).text}", message=thought))
        with scrimmage.connect(data=stack_data, models=[server.declared()]) as models:
            run = models.run("tictactoe", ["llm:m", "random"], episodes=2)
    page.goto(f"/#/jobs/{run.id}")
    expect(card(page, "Counts")).to_contain_text(f"{run.players[0].tokens.prompt:,}")
    page.goto(f"/#/jobs/{run.id}/episodes/0")
    texts = card(page, "Transcript").locator("pre")
    expect(texts).to_contain_text(["Legal actions", f"I think {MARKUP}", f"{MARKUP}\nAnswer"])
    expect(card(page, "Transcript")).to_contain_text("played cell_0")
    assert page.locator("main img").count() == 0


def test_observations_and_actions_that_are_text_stay_text(page, client):
    run = client.run("recall", "bot:mindful", episodes=1, env_args={"word": "<img src=a_b>"})
    page.goto(f"/#/jobs/{run.id}/episodes/0")
    expect(page.locator("main pre")).to_contain_text("<img src=a_b>")
    page.keyboard.press("End")
    expect(page.locator("main .message").first).to_have_text("<img src=a_b>")
    assert page.locator("main img").count() == 0


def test_a_member_leaves_and_the_league_is_deleted(page, client, expected_errors):
    expected_errors.append("status of 404")  # The league may be polled as it is deleted.
    client.rank("tictactoe", ["random", "scripted", "mcts:2"], league="to leave")
    page.goto("/#/leagues/to%20leave")
    button(page, "Remove a member").click()
    page.get_by_label("Member").select_option("mcts:2")
    button(page, "Remove").click()
    expect(page.locator(".ladder a")).to_have_text(["scripted", "random"])
    button(page, "Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator("h1")).to_have_text("Leagues")
    assert "to leave" not in [league.name for league in client.leagues()]
