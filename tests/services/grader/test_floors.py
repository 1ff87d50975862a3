"""Floors and precisions, from a request to what each surface shows."""

import pytest


def test_a_run_without_a_failure_allows_for_one_like_random_play(client, cli):
    run = client.run("descent", "bot:ledge", episodes=30, env_args={"slip": 0}, metrics=["bruises"])
    (player,) = run.players
    assert run.distinct_episodes == 1 and player.return_floor == 50
    assert player.mean_return_ci95[0] < 486.5 < player.mean_return_ci95[1] == 500
    bruises = player.metrics["bruises"]
    assert bruises.ceiling >= 7 and bruises.ci95[1] > 0.03 * 7
    assert "a return as low as 50." in cli("run", "descent", "bot:stairs", "-n", 5).stdout


def test_the_floor_follows_the_arguments_and_gives_way_to_bounds(client):
    sweep = client.sweep("descent", "bot:stairs", {"fall": [-20, 70]}, episodes=4)
    assert [point.players[0].return_floor for point in sweep.points] == [-20, 70]
    assert sweep.to_pandas()["return_floor"].tolist() == [-20, 70]
    bounded = client.run("descent", "bot:stairs", episodes=4, bounds=(-300, 500))
    assert bounded.players[0].return_floor == -300


def test_an_environment_that_random_play_breaks_is_still_graded(client):
    run = client.run("descent", "bot:stairs", episodes=4, env_args={"fragile": True})
    assert run.players[0].mean_return_ci95[0] < 500
    assert any("Random play failed" in warning for warning in run.warnings)


def test_a_session_states_its_floor(client):
    with client.session("descent") as session:
        for _ in range(3):
            session.reset()
            session.step(1)
        assert session.get().players[0].return_floor == 50


def test_a_precision_plays_the_rows_of_a_fixed_run_until_it_is_reached(client):
    run = client.run("descent", "bot:ledge", precision=12)
    low, high = run.players[0].mean_return_ci95
    assert run.precision_reached and 6 < (high - low) / 2 <= 12
    fixed = client.run("descent", "bot:ledge", episodes=run.episodes_done)
    assert client.episodes(run) == client.episodes(fixed)


def test_a_precision_out_of_reach_ends_with_the_honest_interval(client, cli):
    run = client.run("descent", "bot:ledge", precision=0.5, episodes=40)
    assert (run.status, run.episodes_done, run.precision_reached) == ("done", 40, False)
    fixed = client.run("descent", "bot:ledge", episodes=40)
    assert run.players[0].mean_return_ci95 == pytest.approx(fixed.players[0].mean_return_ci95)
    shown = cli("run", "descent", "bot:ledge", "--precision", 0.5, "-n", 40)
    assert shown.exit_code == 0 and "came before a precision of +/-0.5" in shown.stdout
    assert cli("run", "descent", "bot:ledge", "--precision", 0).exit_code == 2


def test_each_run_of_a_sweep_plays_to_the_precision(client):
    sweep = client.sweep("descent", "bot:ledge", {"slip": [0, 0.5]}, precision=40)
    steady, varied = (client.get(point.run) for point in sweep.points)
    assert steady.precision_reached and varied.precision_reached
    assert steady.episodes_done < 30 and varied.episodes_done > 100


def test_a_rejection_explains_the_margin(cli):
    shown = cli("duel", "descent", "bot:ledge", "bot:stairs", "--not-worse", 5)
    assert shown.exit_code == 3 and "a return as low as 50." in shown.stdout
    assert "Verdict: rejected. bot:ledge is worse than bot:stairs" in shown.stdout
    assert "--not-worse 5 is not a tolerance" in shown.stdout
