"""The options of the trainers."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, FiniteFloat, JsonValue, ValidationError

from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.options import OnIllegal
from scrimmage.shared.contracts.requests.populations import MAX_CANDIDATES, Hidden, HiddenActivation
from scrimmage.shared.contracts.requests.runs import Count, Name, Request, Seed

Positive = Annotated[FiniteFloat, Field(gt=0)]
PopulationSize = Annotated[int, Field(ge=1, le=MAX_CANDIDATES)]


class Options(Request):
    """What every method takes. Each method's file adds its own."""

    target: FiniteFloat | None = None
    """The mean return to reach."""
    budget: Count = 200_000
    """The most episodes to play, confirmations included."""
    trials: Count = 8
    """Episodes for each candidate."""
    confirmations: Annotated[int, Field(ge=10, lt=2**31)] = 200
    """Episodes on fresh seeds with which a promising candidate is measured again."""
    seed: Seed = 0
    hidden: Hidden = Field([])
    hidden_activation: HiddenActivation = "tanh"
    side: Annotated[int, Field(ge=0)] = 0
    """The side to learn, where sides differ or do not rotate."""

    task: Name | None = None
    env_args: dict[str, JsonValue] = Field({})
    max_steps: Count | None = None
    actions: Literal["greedy", "sample"] | None = None
    fixed_sides: bool = False
    allow_unmasked: bool = False
    on_illegal: OnIllegal | None = None

    def fitted(self) -> Self:
        """The options with unset sizes reduced, so that a small budget still trains."""
        share = self.budget // 4
        most = {"confirmations": max(share, 10)}
        if "population" in type(self).model_fields:
            most["population"] = max(share // self.trials, 1)
        else:
            most["trials"] = max(share // 2, 2)
        left_open = most.keys() - self.model_fields_set
        return self.model_copy(update={n: min(getattr(self, n), most[n]) for n in left_open})

    def play_fields(self) -> dict[str, Any]:
        """The options that are passed unchanged in every request."""
        play = {"task", "env_args", "max_steps", "actions", "fixed_sides"}
        play |= {"allow_unmasked", "on_illegal"}
        return self.model_dump(include={"hidden", "hidden_activation", "side", *play})


Chosen = TypeVar("Chosen", bound=Options)


def parse(method: str, kind: type[Chosen], given: dict[str, Any]) -> Chosen:
    try:
        return kind(**given).fitted()
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            own = ", ".join(name for name in kind.model_fields if name not in Options.model_fields)
            advice = suggest(name, kind.model_fields) or f" Its own are {own}."
            message = f"{method} has no option {name!r}.{advice}"
        else:
            message = f"The option {name} cannot be {fault['input']!r}. {fault['msg']}."
        raise ScrimmageError("bad_option", message) from None
