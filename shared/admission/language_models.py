"""Admission of `llm:NAME(K=V,...)`: whether the model can play."""

from scrimmage.shared.contracts.environments.specs import EnvSpec, Side
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.policies.language_models import ModelName


def fitted_model(name: str, policy: Policy, spec: EnvSpec, side: Side, greedy: bool) -> Policy:
    space = side.action_space
    takes_json = space.kind == "Dict" and space.has_text and not spec.masked
    if not (space.choices.all() or space.is_one_text or takes_json):
        message = (
            f"{name} cannot play {spec.id}: a language model chooses among named actions, or "
            f"writes a text, alone or in a Dict without masks, and these are {space}."
        )
        raise ScrimmageError("space_mismatch", message, 422)
    if greedy and ModelName.parse(policy.id).options.temperature != 0:
        note = "It samples its replies. For greedy ones, name it with (temperature=0)."
        return policy.model_copy(update={"notes": (note,)})
    return policy
