"""Networks played with search, against minimax, a plain PUCT, and on every surface."""

import copy
import json
import math
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pyspiel
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from onnx import TensorProto, helper, numpy_helper

import scrimmage
from scrimmage.plugins import Game, Step
from scrimmage.services.env.environments import games
from scrimmage.services.env.play.batch_driver import BlockingDriver
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.messages.batches import InferenceReply
from scrimmage.shared.networks.description import write_mlp

SNAPSHOT = Path(__file__).parents[4] / "examples/ladder/snapshot_2621440_steps.zip"
TIC_TAC_TOE = pyspiel.load_game("tic_tac_toe")
DIGITS = (3 ** np.arange(9)[:, None] * [1, 2]).ravel()
"""An observation times these is its board's number, with 1 for the mover's cells."""


def number(state):
    history = state.history()
    return sum(3**cell * (1 + (len(history) - turn) % 2) for turn, cell in enumerate(history))


@cache
def solved():
    """By OpenSpiel's rules: each board's exact value for the mover, and the unfinished states."""
    values = {}
    states = []

    def solve(state):
        if number(state) not in values:
            if state.is_terminal():
                values[number(state)] = -abs(state.returns()[0])
            else:
                states.append(state)
                values[number(state)] = max(-solve(state.child(a)) for a in state.legal_actions())
        return values[number(state)]

    solve(TIC_TAC_TOE.new_initial_state())
    table = np.zeros(3**9, np.float32)
    table[list(values)] = list(values.values())
    return table, states


def searched_moves(states, simulations, priors, values):
    """Our search's move in each state, with the tables `priors` and `values` as its network."""
    requests = []

    def infer(request):
        requests.append(request)
        boards = request.observations @ DIGITS
        legal = priors[boards] * request.masks
        table = np.column_stack([legal / legal.sum(axis=1, keepdims=True), values[boards]])
        return InferenceReply(table.astype(np.float32), [None])

    policy = Policy(id="table", kind="network", simulations=simulations)
    batch = EpisodeBatch(games.make(EnvChoice(id="tictactoe"), len(states)), [policy])
    slots = np.arange(len(states))
    batch.start(slots, slots.astype(np.uint32), slots.astype(np.uint64), np.zeros((1, 2), np.int32))
    histories = [state.history() for state in states]
    for turn in range(max(map(len, histories))):
        decisions = batch.observe(slots[[len(history) > turn for history in histories]])
        decisions.actions[:, 0] = [histories[slot][turn] for slot in decisions.slot]
        batch.step(decisions)
    decisions = batch.observe(slots)
    BlockingDriver(batch, infer).decide(decisions)
    return decisions.actions[np.argsort(decisions.slot), 0], requests


@pytest.mark.parametrize("simulations", [30, 100])
def test_uniform_priors_and_an_exact_value_never_lose_at_tic_tac_toe(simulations):
    values, states = solved()
    safe = [state for state in states if values[number(state)] >= 0]
    moves, _ = searched_moves(safe, simulations, np.ones((3**9, 9)), values)
    after = [values[number(state.child(move))] for state, move in zip(safe, moves, strict=True)]
    assert len(safe) == 3888
    assert max(after) <= 0


def plain_puct(root, simulations, priors, values):
    visits = defaultdict(int)
    totals = defaultdict(float)
    expanded = set()

    def simulate(state):
        path = tuple(state.history())
        if state.is_terminal():
            return -abs(state.returns()[0])
        if path not in expanded:
            expanded.add(path)
            return float(values[number(state)])
        legal = state.legal_actions()
        chances = priors[number(state)] / priors[number(state), legal].sum()
        count = 1 + sum(visits[*path, move] for move in legal)
        rate = 2 * (1.25 + math.log((count + 19653) / 19652)) * math.sqrt(count)
        move = max(
            legal,
            key=lambda a: (
                totals[*path, a] / max(visits[*path, a], 1)
                + rate * chances[a] / (1 + visits[*path, a])
            ),
        )
        value = -simulate(state.child(move))
        visits[*path, move] += 1
        totals[*path, move] += value
        return value

    for _ in range(1 + simulations):
        simulate(root)
    path = root.history()
    return max(root.legal_actions(), key=lambda a: (visits[*path, a], totals[*path, a]))


def test_games_share_passes_and_get_the_moves_of_a_plain_puct():
    generator = np.random.default_rng(0)
    priors = generator.random((3**9, 9))
    values = generator.uniform(-1, 1, 3**9).astype(np.float32)
    states = solved()[1][::45]
    moves, requests = searched_moves(states, 40, priors, values)
    assert moves.tolist() == [plain_puct(state, 40, priors, values) for state in states]
    assert len(requests) <= 42  # The check of the value, the roots, and one for each simulation.


def table_graph(path, values):
    """An ONNX graph with uniform priors, which looks up each board's value."""
    constants = {
        "digits": DIGITS[:, None].astype(np.float32),
        "zeros": np.zeros((18, 9), np.float32),
        "table": values.astype(np.float32),
    }
    nodes = [
        helper.make_node("Flatten", ["observation"], ["cells"]),
        helper.make_node("MatMul", ["cells", "zeros"], ["logits"]),
        helper.make_node("MatMul", ["cells", "digits"], ["number"]),
        helper.make_node("Cast", ["number"], ["index"], to=TensorProto.INT64),
        helper.make_node("Gather", ["table", "index"], ["value"]),
    ]
    shapes = {"observation": [3, 3, 2], "logits": [9], "value": [1]}
    ports = [helper.make_tensor_value_info(n, 1, ["rows", *shape]) for n, shape in shapes.items()]
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "table", ports[:1], ports[1:], weights)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return str(path)


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    return table_graph(tmp_path_factory.mktemp("search") / "exact.onnx", solved()[0])


def uniform_network(folder, inputs, actions):
    path = folder / "uniform.safetensors"
    path.write_bytes(write_mlp([(np.zeros((actions, inputs)), np.zeros(actions))], output="logits"))
    return str(path)


def test_the_services_and_evaluate_give_the_same_rows_and_replay_them(client, exact):
    options = {"search": 30, "episodes": 60, "seed": 3}
    here = scrimmage.evaluate("tictactoe", exact, "random", **options)
    there = client.run("tictactoe", [exact, "random"], **options)
    assert here.rows == list(client.episodes(there))
    assert (there.search, there.players[0].losses, there.warnings) == (30, 0, [])
    assert "search with 30 simulations" in str(there)
    assert client.replay(there, 5).matches


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("the last mover's", "another player's"),
        ("the first player's", "another player's"),
        ("points", "Scale them"),
        ("a chance", "chance of winning"),
        ("the last mover's chance", "chance of winning"),
    ],
)
def test_a_value_that_is_not_the_movers_is_refused(tmp_path, fault, cause):
    values = solved()[0]
    stones = sum(np.arange(3**9) // 3**cell % 3 > 0 for cell in range(9))
    wrong = {
        "the last mover's": -values,
        "the first player's": values * (-1) ** stones,
        "points": 100 * values,
        "a chance": (1 + values) / 2,
        "the last mover's chance": (1 - values) / 2,
    }
    graph = table_graph(tmp_path / "wrong.onnx", wrong[fault])
    with pytest.raises(ScrimmageError, match=f"wrong.onnx.*player to move.*{cause}"):
        scrimmage.evaluate("tictactoe", graph, "random", search=5, episodes=2)


def test_a_shipped_snapshot_is_stronger_with_search_and_rollouts_are_declared():
    players = (f"{SNAPSHOT}(search=100)", SNAPSHOT)
    run = scrimmage.evaluate("connect4", *players, episodes=60, openings=4, actions="greedy")
    assert run.players[0].mean_return_ci95[0] > 0
    (warning,) = (text for text in run.warnings if "random rollouts" in text)
    assert "(search=100)" in warning


class TwoHeads(torch.nn.Module):
    def __init__(self, has_value):
        super().__init__()
        self.has_value = has_value
        self.layer = torch.nn.Linear(18, 10)

    def forward(self, boards):
        outputs = self.layer(boards.flatten(1))
        return (outputs[:, :9], outputs[:, 9].tanh()) if self.has_value else outputs[:, :9]


@pytest.mark.parametrize("has_value", [True, False])
def test_a_modules_second_result_is_its_value(has_value):
    torch.manual_seed(0)
    player = {"policy": TwoHeads(has_value), "search": 5}
    run = scrimmage.evaluate("tictactoe", player, "random", head="logits", episodes=4)
    assert run.players[0].policy == "TwoHeads(search=5)"
    assert any("random rollouts" in text for text in run.warnings) != has_value


def test_a_loaders_value_plays_as_the_same_graphs_does(tmp_path, exact):
    def load(path):
        table = np.load(path)
        return lambda boards: (np.zeros((len(boards), 9)), table[boards.reshape(-1, 18) @ DIGITS])

    np.save(tmp_path / "values.npy", solved()[0])
    options = {"search": 30, "episodes": 20}
    players = (tmp_path / "values.npy", "random")
    loaded = scrimmage.evaluate("tictactoe", *players, loader=load, head="logits", **options)
    graph = scrimmage.evaluate("tictactoe", exact, "random", **options)
    assert [(row.length, row.returns) for row in loaded.rows] == [
        (row.length, row.returns) for row in graph.rows
    ]
    assert not any("rollouts" in text for text in loaded.warnings)


def test_a_league_keeps_its_search_and_openings_and_its_members_own_numbers(client, exact):
    players = [exact, f"{exact}(search=0)"]
    first = client.rank("tictactoe", players, search=20, league="searching", games=40)
    assert (first.search, first.openings, first.actions) == (20, 2, "greedy")
    assert [player.policy for player in first.players] == players
    later = client.rank("tictactoe", ["random"], league="searching", games=20)
    assert (later.search, later.openings, len(later.players)) == (20, 2, 3)
    with pytest.raises(ScrimmageError, match="search 20, not 50"):
        client.rank("tictactoe", ["scripted"], league="searching", search=50)


def test_openings_are_a_default_only(exact):
    new = f"{exact}(search=10)"
    assert scrimmage.duel("tictactoe", new, exact, max_games=20).openings == 2
    assert scrimmage.duel("tictactoe", new, exact, max_games=20, openings=0).openings == 0


def test_sampling_draws_moves_by_their_visits(exact):
    def repeats(**options):
        run = scrimmage.evaluate("tictactoe", exact, exact, search=10, episodes=20, **options)
        return any("only" in text and "distinct" in text for text in run.warnings)

    assert repeats()
    assert not repeats(actions="sample")


def test_sampling_is_advised_against_repeats_only_where_a_network_plays(exact):
    def advises_sampling(policy, **options):
        run = scrimmage.evaluate("tictactoe", policy, policy, episodes=8, **options)
        (warning,) = [text for text in run.warnings if "distinct" in text]
        return "sampled actions" in warning

    assert advises_sampling(exact, actions="greedy")
    assert not advises_sampling(lambda observation, mask: mask.argmax(), actions="greedy")


def test_a_live_opponent_searches(client, exact):
    generator = np.random.default_rng(0)
    with client.make("tictactoe", opponent=exact, search=30) as env:
        for seed in range(5):
            env.reset(seed=seed)
            ended = False
            while not ended:
                move = generator.choice(np.flatnonzero(env.unwrapped.action_masks()))
                _, reward, ended, _, _ = env.step(move)
            assert reward <= 0


def test_the_command_plays_a_plug_in_game(cli, tmp_path):
    network = uniform_network(tmp_path, 1, 3)
    flags = ("--search", 60, "--first-action", "start", "--env-arg", "stones=8", "-n", 20)
    result = cli("run", "nim", network, "random", *flags, "--json")
    assert result.exit_code == 0, result.stderr
    assert json.loads(result.stdout)["players"][0]["wins"] >= 16


@pytest.mark.parametrize(
    "name, arguments",
    [("tic_tac_toe", {}), ("pig", {"winscore": 8, "players": 3}), ("catch", {"rows": 5})],
)
def test_open_spiel_with_chance_and_any_number_of_players(tmp_path, name, arguments):
    game = pyspiel.load_game(name, arguments)
    network = uniform_network(tmp_path, game.observation_tensor_size(), game.num_distinct_actions())
    others = ["random"] * (game.num_players() - 1)

    def played(episodes):
        options = {"env_args": arguments, "search": 30, "episodes": episodes}
        return scrimmage.evaluate(f"openspiel:{name}", network, *others, **options)

    run = played(42)
    assert run.players[0].mean_return > 0.2
    assert played(6).rows == run.rows[:6]


class Gamble(Game):
    """The first player takes a draw, or tosses a coin that wins with the chance `odds`."""

    observation_space = Box(0, 1, (1,))
    action_space = Discrete(2)

    def __init__(self, odds):
        self.odds = odds

    def reset(self, seed):
        self.generator = np.random.default_rng(seed)
        return Step(acting=[0])

    def step(self, actions):
        won = self.generator.random() < self.odds
        reward = actions[0] * (1 if won else -1)
        return Step(terminated=True, rewards=[reward, -reward])

    def observe(self, seat):
        return [0]

    def copy(self, seed):
        copied = copy.copy(self)
        copied.generator = np.random.default_rng(seed)
        return copied


@pytest.mark.parametrize("odds, returns", [(0.15, {0}), (0.85, {-1, 1})])
def test_a_search_weighs_chance_and_cannot_foresee_it(tmp_path, odds, returns):
    options = {"env_args": {"odds": odds}, "search": 60, "episodes": 30, "fixed_sides": True}
    run = scrimmage.evaluate(Gamble, uniform_network(tmp_path, 1, 2), "random", **options)
    assert {row.returns[0] for row in run.rows} == returns


@pytest.mark.parametrize(
    "env, reason",
    [
        ("openspiel:kuhn_poker", "has hidden information"),
        ("lanes", "move at the same time"),
        ("pettingzoo:classic/tictactoe-v3", "defines copy"),
    ],
)
def test_a_game_that_cannot_be_searched_is_refused_with_the_reason(env, reason):
    with pytest.raises(ScrimmageError, match=reason):
        scrimmage.evaluate(env, "random", "random", search=10)


def test_a_player_that_cannot_search_is_refused(client, exact):
    with pytest.raises(ScrimmageError, match="needs priors"):
        scrimmage.evaluate("tictactoe", exact, "random", search=10, head="values")
    with pytest.raises(ScrimmageError, match="Only a network"):
        scrimmage.evaluate("tictactoe", "scripted(search=5)", "mcts:5(search=5)")
    with pytest.raises(ScrimmageError, match="at most 100,000"):
        scrimmage.evaluate("tictactoe", f"{exact}(search=100001)", "random")
    with pytest.raises(ScrimmageError, match="each move's chance"):
        client.exploit("tictactoe", [f"{exact}(search=5)"])
