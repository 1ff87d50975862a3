import pytest
from matplotlib.figure import Figure

from scrimmage.client.rankings import Ranking


def ranking(*players):
    """Each player is a name, a step and a rating. The first is the best."""
    rows = [
        {"policy": name, "step": step, "elo": elo, "elo_ci95": [elo - 10, elo + 10], "games": 2}
        | {"tied_for_best": not place}
        for place, (name, step, elo) in enumerate(players)
    ]
    return Ranking({"env": "connect4", "players": rows, "warnings": ["a <b>"]})


def curves(axes):
    solid = [line for line in axes.lines if line.get_linestyle() == "-"]
    return {line.get_label().strip(): line.get_xydata().tolist() for line in solid}


@pytest.mark.parametrize(
    ("pattern", "label"),
    [
        ("{run}/model_{step}_steps.zip", "{run}"),
        ("ppo_{step:04}_{run}.pt", "ppo_*_{run}.pt"),
        ("{run}/{step}/policy.pt", "{run}"),
        ("{run}_0.0{step}k_202401{step}_rew_{step}.5.pt", "{run}_*_*_rew*.pt"),
    ],
)
def test_each_training_run_has_a_curve_of_its_own(pattern, label):
    points = [("a", 20, 1400), ("b", 20, 1300), ("b", 10, 1200), ("a", 10, 1100)]
    players = [("logs/" + pattern.format(run=run, step=step), step, e) for run, step, e in points]
    axes = ranking(*players, ("random", None, 1000)).plot(Figure().subplots())

    a, b = (label.format(run=run) for run in "ab")
    assert curves(axes) == {a: [[10, 1100], [20, 1400]], b: [[10, 1200], [20, 1300]]}
    assert [text.get_text().strip() for text in axes.get_legend().texts] == [a, b, "tied for best"]
    assert [(text.get_text(), text.get_position()[1]) for text in axes.texts] == [("random", 1000)]


def test_one_run_is_one_curve_whatever_its_names():
    players = ("best.zip", 25, 1400), ("m_30.zip", 30, 1300), ("m_20.zip", 20, 1200)
    (curve,) = curves(ranking(*players).plot(Figure().subplots())).values()
    assert curve == [[20, 1200], [25, 1400], [30, 1300]]


def test_without_steps_the_best_get_a_bar_each():
    players = [(f"logs/{name}.zip", None, 2000 - name) for name in range(50)]
    axes = ranking(*players).plot(Figure().subplots())
    assert [text.get_text() for text in axes.get_yticklabels()][:2] == ["0.zip", "1.zip"]
    assert "the best 40 of 50" in axes.get_xlabel() and axes.yaxis_inverted()
