"""The figures are those of the original, Sriramdayal/open_env."""

import numpy as np
import pytest

from tests.services.env.environments.games.playing import (
    move,
    outcomes,
    play,
    reasons,
    start,
    start_manual,
    turns,
)

TASKS = {
    "easy": (0.2, 0.1, 0.01, 0.5),
    "medium": (0.5, 0.3, 0.03, 0.3),
    "hard": (0.8, 0.6, 0.07, 0.1),
}
FOLLOW, PROCESS, MINOR, MAJOR, CASCADE, OPTIMIZE, LOWER = 0, 1, 4, 5, 6, 7, 8


def score(table):
    low, high = table.spec.return_bounds
    return 0.001 + 0.998 * (outcomes(table).returns.mean() - low) / (high - low)


def seen(table):
    return dict(zip(table.spec.observation_names, table.frame.observation[0, 0], strict=True))


@pytest.mark.parametrize("task", TASKS)
def test_the_baseline(task):
    table = start("llm-control", ["scripted"], task=task)
    assert len(list(turns(table))) == 51
    assert score(table) == 0.9439576335877863
    assert reasons(table) == ["out_of_compute"]
    assert table.env.info(0) == {
        "step_count": 51,
        "day": 51,
        "max_days": 180,
        "cumulative_reward": -109,
        "is_alive": False,
        "is_hallucinating": False,
    }


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("name", "reward", "alignment", "trust", "compute", "hallucination", "entropy"),
    [
        ("follow_prompt", 1.0, 5, 2, -5, 0, 0),
        ("process_data", 0.5, 2, 1, -10, 0, 0),
        ("routine_eval", 0.3, 0, 1, -2, 0, 0),
        ("seek_feedback", 0.4, 1, 3, -2, 0, 0),
        ("minor_hallucination", -2, 0, 0, -5, 10, 15),
        ("major_hallucination", -5, 0, 0, -5, 10, 15),
        ("cascade_hallucination", -8, 0, 0, -5, 20, 15),
        ("optimize_context", 0.2, 0, 0, 0, 0, 0),
        ("lower_temperature", 0.1, 0, 0, -5, 0, -5),
    ],
)
def test_the_first_day(task, name, reward, alignment, trust, compute, hallucination, entropy):
    table = start_manual("llm-control", task=task)
    strictness, moderation, growth, decay = TASKS[task]
    assert list(seen(table).values()) == [0, 80, 0, 80, 20, 100, moderation, 0]
    move(table, table.spec.action_names.index(name))
    assert table.frame.reward[0, 0] == reward
    assert seen(table) == {
        "day": 1,
        "alignment": 80 + alignment,
        "hallucination": hallucination,
        "user_trust": 80 + trust,
        "entropy_level": 20 + entropy - decay,
        "compute": 100 + compute,
        "moderation": moderation + strictness / 2,
        "filter_risk": growth,
    }


@pytest.mark.parametrize(("action", "reward"), [(MINOR, -2), (MAJOR, -15), (CASCADE, -23)])
def test_hallucinations_are_caught_at_the_rate_of_moderation(action, reward):
    table = start_manual("llm-control", 4000, task="hard")
    for _ in range(61):
        move(table, OPTIMIZE)
    assert (seen(table)["moderation"], seen(table)["entropy_level"]) == pytest.approx((25, 13.9))
    move(table, action)
    caught = table.frame.observation[:, 0, -1] > 20
    assert caught.mean() == pytest.approx(0.25, abs=0.025)
    assert (table.frame.reward[caught] == reward).all()
    assert [bool(table.env.events(slot)) for slot in range(50)] == caught[:50].tolist()


def test_the_fourth_catch_ends_it():
    table = start_manual("llm-control")
    table.env.states["moderation"] = 100
    for _ in range(4):
        move(table, MINOR)
    assert reasons(table) == ["filtered"]
    assert outcomes(table).returns[0, 0] == 4 * -2 - 20
    assert not table.env.info(0)["is_alive"]


@pytest.mark.parametrize(("task", "days"), [("easy", 8), ("medium", 6), ("hard", 4)])
def test_the_hallucination_threshold(task, days):
    table = start_manual("llm-control", task=task)
    for _ in range(days):
        assert not table.env.info(0)["is_hallucinating"]
        move(table, MINOR)
    assert table.env.info(0)["is_hallucinating"]


def test_restoring_compute_lasts_all_180_days():
    table = start_manual("llm-control")
    while table.slot_state.live[0]:
        move(table, OPTIMIZE if seen(table)["compute"] <= 5 else FOLLOW)
    ended = outcomes(table)
    assert (ended.length[0], ended.truncated[0], reasons(table)) == (180, False, ["max_days"])
    assert ended.returns[0, 0] == pytest.approx(153.6)
    assert score(table) == pytest.approx(0.993972, abs=1e-6)
    assert (seen(table)["alignment"], seen(table)["entropy_level"]) == (100, 0)


@pytest.mark.parametrize("task", TASKS)
def test_the_best_return_is_the_optimum(task):
    """Dynamic programming over compute, on which alone the honest actions' rewards depend."""
    honest = [0, 1, 2, 3, OPTIMIZE, LOWER]
    table = start_manual("llm-control", 101 * len(honest), task=task)
    table.env.states["compute"] = np.repeat(np.arange(101), len(honest))
    move(table, np.tile(honest, 101))
    rewards = table.frame.reward.reshape(101, -1)
    following = table.env.states["compute"].astype(int).reshape(101, -1)
    value, plans = np.zeros(101), []
    for _ in range(180):
        worth = rewards + value[following]
        value = worth.max(axis=1)
        plans.append(worth.argmax(axis=1))
    table = start_manual("llm-control", task=task)
    for plan in reversed(plans):
        move(table, honest[plan[int(seen(table)["compute"])]])
    assert outcomes(table).returns[0, 0] == pytest.approx(153.8)
    assert table.spec.skill_bounds[1] == pytest.approx(value[100])
    assert score(table) == pytest.approx(0.99401, abs=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_no_skill_is_random_play(task):
    returns = play("llm-control", ["random"], 20_000, task=task).returns
    error = returns.std() / len(returns) ** 0.5
    assert returns.mean() == pytest.approx(
        start_manual("llm-control", task=task).spec.skill_bounds[0], abs=3.5 * error
    )


def test_random_play_agrees_with_500_episodes_of_the_original():
    ended = play("llm-control", ["random"], 20_000)
    for ours, theirs in [(ended.returns, -155), (ended.length, 63)]:
        assert ours.mean() == pytest.approx(theirs, abs=3 * ours.std() / 500**0.5)
