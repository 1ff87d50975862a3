from collections import Counter

import numpy as np
import pettingzoo
import pytest

from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.env.environments.adapters.playing import choose, play


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("classic/connect_four-v3", {}),
        ("classic/tictactoe-v3", {}),
        ("classic/rps-v2", {"max_cycles": 5}),
        ("mpe/simple_tag-v4", {"max_cycles": 6}),
        ("mpe/simple_spread-v4", {"max_cycles": 4}),
    ],
)
def test_recorded_actions_replay_in_pettingzoos_own_loop(catalog, name, args):
    pytest.importorskip("mpe2")
    env = pettingzoo.make("aec", name, **args)
    choice = choose(f"pettingzoo:{name}", api="aec", **args)
    sides = catalog.describe(choice).sides
    for episode in play(catalog, choice, range(5)):
        env.reset(seed=episode.seed)
        totals, steps = Counter(), 0
        for agent in env.agent_iter():
            seen, reward, terminated, truncated, _ = env.last()
            seat = env.possible_agents.index(agent)
            totals[seat] += reward
            if terminated or truncated:
                env.step(None)
                continue
            if isinstance(seen, dict):
                assert episode.masks[steps][seat] == list(seen["action_mask"])
                seen = seen["observation"]
            np.testing.assert_array_equal(episode.observations[steps][seat], seen)
            env.step(episode.actions[steps][seat])
            steps += 1
        assert (episode.length, episode.truncated) == (steps, not terminated)
        expected = [np.mean([totals[seat] for seat in side.seats]) for side in sides]
        assert episode.returns == pytest.approx(expected)


def test_simple_tag_is_two_sides_that_move_at_once(catalog):
    env = pytest.importorskip("mpe2.simple_tag_v4").parallel_env(continuous_actions=True)
    choice = choose("pettingzoo:mpe/simple_tag_v4", continuous_actions=True)
    sides = catalog.describe(choice).sides
    assert [(s.name, s.seats) for s in sides] == [("adversary", (0, 1, 2)), ("agent", (3,))]
    for episode in play(catalog, choice, range(4)):
        env.reset(seed=episode.seed)
        totals = np.zeros(4)
        for actions in episode.actions:
            rewards = env.step({env.possible_agents[s]: a for s, a in actions.items()})[1]
            totals += [rewards[agent] for agent in env.possible_agents]
        assert not env.agents and episode.truncated
        assert episode.returns == pytest.approx([totals[:3].mean(), totals[3]])


@pytest.mark.parametrize(("parallel", "length"), [(True, 3), (False, 6)])
def test_agents_leave_early_and_their_last_rewards_count_once(catalog, parallel, length):
    for episode in play(catalog, choose("relay", parallel=parallel), range(4)):
        assert (episode.returns, episode.length) == ([11, 12, 13], length)
        assert (episode.winner, episode.reason, episode.truncated) == (0, "first home", False)
        assert episode.last.ravel().tolist() == [1, 2, 3]


def test_sides_can_be_chosen(catalog):
    def sides(grouping, name="mpe/simple_spread-v4"):
        spec = catalog.describe(choose(f"pettingzoo:{name}", sides=grouping))
        return [side.seats for side in spec.sides]

    assert sides("each") == [(0,), (1,), (2,)]
    assert sides({"ends": ["agent_0", "agent_2"], "middle": ["agent_1"]}) == [(0, 2), (1,)]
    with pytest.raises(ScrimmageError, match="agent_2"):
        sides({"some": ["agent_0"]})
    with pytest.raises(ScrimmageError, match="spaces differ"):
        sides("all", "mpe/simple_tag-v4")
