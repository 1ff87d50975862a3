"""The settings under which episodes are played."""

from typing import Any, Self

from pydantic import BaseModel

from scrimmage.shared.contracts.environments.specs import EnvSpec, Record
from scrimmage.shared.contracts.option_fields import fields_of
from scrimmage.shared.contracts.options import AllPlayOptions, OpeningOptions

PlayFields: Any = fields_of(AllPlayOptions)
OpeningFields: Any = fields_of(OpeningOptions)
MASK_SETTINGS = {"masks", "allow_unmasked"}
"""Admission settles these for each network, and writes the outcome into its `Policy`."""
POLICY_SETTINGS = {*MASK_SETTINGS, "on_illegal"}
"""These depend on which policies play. So they are no rules of a league, and all others are."""


class PlaySettings(OpeningFields, PlayFields, Record):
    """The values of the options of play, as plans, batches and leagues hold them."""

    openings: int = 0

    @classmethod
    def of(cls, request: BaseModel) -> Self:
        """The settings among the fields of a request, which are flat, as its JSON is."""
        given = {name: value for name, value in request if value is not None}
        if given.get("search") == 0:
            del given["search"]
        return cls(**{name: value for name, value in given.items() if name in cls.model_fields})

    def without(self, *names: str) -> Self:
        """These settings, with `names` back at their defaults."""
        return type(self)(**self.model_dump(exclude=set(names)))

    def for_random_play(self) -> Self:
        """Only the settings that change what random play scores."""
        shared = self.without("openings", "search", *POLICY_SETTINGS)
        return shared.model_copy(update={"actions": "sample"})

    def resolved(self, spec: EnvSpec) -> Self:
        """These settings, with the defaults that depend on the environment filled in."""
        actions = self.actions or ("greedy" if len(spec.sides) == 1 or self.search else "sample")
        max_steps = self.max_steps or spec.max_steps
        return self.model_copy(update={"actions": actions, "max_steps": max_steps})
