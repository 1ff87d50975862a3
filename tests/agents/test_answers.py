"""Reading replies, names with arguments, declarations, and what a forfeit costs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.services.env.play.illegal import after_forfeit
from scrimmage.services.policy.language_models.answers import read_answer, split_thoughts
from scrimmage.shared.contracts.arguments import abridged, arguments_of, canonical, with_arguments
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.language_models import ModelName, model_servers

CELLS = [{"cell_1": 1, "cell_4": 4, "cell_8": 8, "cell_12": 12}]


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("Answer: cell_4", 4),
        ("cell_1 is weak.\n**Final Answer:** `cell_8`", 8),
        ("Answer: cell_4\nOr perhaps cell_8.", 4),
        ("Answer: cell_1\nNo, wait.\nAnswer: cell_8", 8),
        ("Answer:\ncell_4", 4),
        ("Answer: cell_4, since it blocks cell_8", 4),
        ("Answer: I play cell 4.", 4),
        ("The answer is: [4]", 4),
        ("<answer>cell_8</answer> beats cell_1", 8),
        (r"\boxed{\text{cell\_12}}", 12),
        ("I play CELL 4! Yes, cell_4.", 4),
        ("Answer: my best move is cell_4", 4),
        ("cell_1 loses. Answer: I play cell_4", 4),
        ("Answer: 4, which blocks cell_8", 4),
        ("Answer: cell_4\nThis answer is good against cell_8.", 4),
        ('Answer: cell_4\nI was to end with "Answer:" and an action.', 4),
        ("Not cell_1, I play cell_4!", None),
        ("I play cell_0, to block cell_8", None),
        ("The answer is cell_0, which blocks cell_8", None),
        ("Answer: 0, which blocks cell_8", None),
        ("Answer: cell_4 or cell_8", None),
        ("Answer: cell_4? No.", None),
        ("Answer: not cell_4", None),
        ("Answer: cell_4\nWhy this answer: it blocks cell_8", None),
        ('{"answer": "none", "why": "cell_8 loses"}', None),
        ("__cell_12__", 12),
        ("8", 8),
        ("cell_4 is free.\nAnswer: cell_0", None),
        ("Answer: cell_0, to block cell_4", None),
        ("Answer: cell_40", None),
        ("Answer: 2", None),
        ("In step 1 I look at the board.", None),
        ("subcell_4 and cell_4_2", None),
        ("", None),
    ],
)
def test_the_marked_answer_counts_and_else_the_only_action_named(reply, action):
    answer = read_answer(reply, CELLS)
    assert answer.action == (None if action is None else [action])
    assert (answer.problem is None) == (action is not None)


@pytest.mark.parametrize(
    "content",
    [
        "<answer>\ncell_2\n</answer>\nThat blocks cell_6.",
        "The answer is cell_2, which blocks cell_6.",
        "**Final Answer**\ncell_2\n\nThis blocks cell_6.",
        "### Answer\r\n\r\ncell_2\r\nThis blocks cell_6.",
        '{"answer": "cell_2", "why": "blocks cell_6"}',
        '{"why": "blocks cell_6", "answer": 2}',
        "[THINK]Answer: cell_1? no[/THINK]I play cell_2",
        r"Answer: $\boxed{2}$",
        "cell_6 is a threat.\n**Answer:**\n$$\n\\boxed{\\text{2}}\n$$",
        "Answer:\n```\ncell_2\n```\nThat blocks cell_6.",
        "Answer:\n```text\ncell_2\n```\nThat blocks cell_6.",
        "Answer: ```\n2\n```",
    ],
)
def test_answers_as_models_write_them(content):
    board = [{f"cell_{cell}": cell for cell in range(9)}]
    assert read_answer(split_thoughts(content)[1], board).action == [2]


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("Answer: cell_4", [4]),
        ("Answer: cell_1, since it blocks", [1]),
        ("<answer>cell_1</answer>", [1]),
        ("Answer: cell_1", None),
        ("Answer: 1", None),
        ("I could take cell_4, but", None),
        ("Perhaps the answer is cell_4, but", None),
        ('I might write "Answer: cell_4", but', None),
    ],
)
def test_a_cut_off_reply_needs_a_whole_marked_answer(reply, action):
    assert read_answer(reply, CELLS, cut_off=True).action == action


@pytest.mark.parametrize(
    ("reply", "actions", "action"),
    [
        ("Answer: bxc3", [{"Bxc3": 0, "bxc3": 1}], [1]),
        ("Answer: O-O-O", [{"O-O": 0, "O-O-O": 1}], [1]),
        ("Answer: x(1, 2)", [{"x(0,0)": 0, "x(1,2)": 5}], [5]),
        ("I could bet, but it is better to pass.", [{"Pass": 0, "Bet": 1}], None),
        ("Answer: raise, not call", [{"Fold": 0, "Call": 1}], None),
        ("Answer: left, right", [{"left": 0, "right": 1}] * 2, [0, 1]),
        ("Answer: -1", [{"-1": 0, "1": 1}], [0]),
        ("Answer: up, hold_fire", [{"stay": 0, "up": 3}, {"hold_fire": 0, "shoot": 1}], [3, 0]),
        ("Answer: up", [{"stay": 0, "up": 3}, {"hold_fire": 0, "shoot": 1}], None),
    ],
)
def test_names_of_other_games(reply, actions, action):
    assert read_answer(reply, actions).action == action


@given(st.text(max_size=80), st.sampled_from(list(CELLS[0])))
def test_no_text_before_a_marked_answer_changes_it(text, name):
    assert read_answer(f"{text}.\nAnswer: {name}", CELLS).action == [CELLS[0][name]]


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        ("<think>cell_1?</think>\ncell_4", ("cell_1?", "cell_4")),
        ("cell_1?</think>cell_4", ("cell_1?", "cell_4")),
        ("<think>cell_1 or", ("cell_1 or", "")),
        ("[THINK]cell_1 or", ("cell_1 or", "")),
        ("cell_4", ("", "cell_4")),
    ],
)
def test_reasoning_is_no_part_of_the_reply(content, parts):
    assert split_thoughts(content) == parts


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(["depth", "style", "k"]), VALUES))
def test_arguments_survive_their_spelling(arguments):
    assert arguments_of(with_arguments("bot:a", arguments)) == arguments


def test_one_player_has_one_id_and_long_ones_stay_apart():
    assert canonical("bot:a( style=bold, depth = 3 )") == 'bot:a(depth=3,style="bold")'
    assert canonical("bot:a()") == "bot:a"
    assert str(ModelName.parse("llm:m(temperature=0)")) == str(
        ModelName.parse("llm:m(system=None,temperature=0.0)")
    )
    first, second = (abridged(f'llm:m(system="{"Be bold. " * 20}{end}")') for end in "ab")
    assert first != second and len(first) < 40


@pytest.mark.parametrize(
    "name", ["a(3)", "a(k=1,k=2)", "a(k=open('x'))", "a(k=1", "a(**k)", "a(k=1)(j=2)", "a(k=1e999)"]
)
def test_arguments_are_only_values(name):
    with pytest.raises(ScrimmageError, match="cannot be read"):
        arguments_of(name)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("llm:m(base_url='http://localhost')", "takes only template, system, temperature"),
        ("llm:m(template='{rules} {board}')", "needs {view}"),
        ("llm:m(max_tokens=0)", "wrong max_tokens"),
    ],
)
def test_a_models_arguments_are_checked(name, cause):
    with pytest.raises(ScrimmageError, match=cause):
        ModelName.parse(name)


def test_a_declaration_is_read_and_never_repeated():
    (server,) = model_servers(["my-3.5=org/big@2024@http://localhost:1/v1"]).values()
    assert (server.model, server.key_variable) == ("org/big@2024", "SCRIMMAGE_KEY_MY_3_5")
    for wrong in ("m=secret", "m=x@http://me:secret@localhost", "m=x@http://localhost?key=secret"):
        with pytest.raises(ScrimmageError) as raised:
            model_servers([wrong])
        assert "secret" not in raised.value.message


@pytest.mark.parametrize(
    ("so_far", "forfeited", "bounds", "returns", "winner"),
    [
        ([0, 0], [0, 1], (-2, 2), [2, -2], 0),
        ([3, 1], [1, 0], (0, 10), [0, 1], 1),
        ([3, 1], [1, 0], None, [3, 1], 1),
        ([0, 0], [1, 1], (-1, 1), [-1, -1], -1),
        ([9, 1, 2], [1, 0, 0], (-9, 9), [-9, 1, 2], 2),
        ([-20], [1], (-10, 10), [-20], -1),
    ],
)
def test_a_forfeit_loses_and_earns_the_least_return(so_far, forfeited, bounds, returns, winner):
    final, won = after_forfeit(np.array(so_far, float), np.array(forfeited, bool), bounds)
    assert (final.tolist(), won) == (returns, winner)
