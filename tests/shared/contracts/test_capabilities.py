"""What a stored description of an environment is taken to state."""

import pytest

from scrimmage.shared.contracts.environments.specs import EnvSpec


@pytest.mark.parametrize(
    ("stored", "trusted", "step_cost", "copyable"),
    [
        ({"builtin": True}, True, "compiled", True),
        ({"builtin": False, "max_slots": None}, False, "costly", False),
        ({"builtin": False, "max_slots": 16}, False, "costly", False),
        ({"builtin": False, "max_slots": 1024, "bots": ["mcts"]}, False, "cheap", True),
    ],
)
def test_a_description_of_the_release_gains_capabilities(stored, trusted, step_cost, copyable):
    spec = EnvSpec.model_validate({"id": "old", "version": "1", "sides": [], **stored})
    assert (spec.trusted, spec.step_cost, spec.copyable) == (trusted, step_cost, copyable)
    assert EnvSpec.model_validate_json(spec.model_dump_json()) == spec
