"""The options of the trainers."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, FiniteFloat, ValidationError

from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.jobs.settings import PlayFields
from scrimmage.shared.contracts.option_fields import fields_of
from scrimmage.shared.contracts.options import ReinforceOptions, SearchOptions, TrainingOptions
from scrimmage.shared.contracts.requests.populations import MAX_CANDIDATES, Hidden
from scrimmage.shared.contracts.requests.runs import EnvFields, Request, SeedFields

Positive = Annotated[FiniteFloat, Field(gt=0)]
PopulationSize = Annotated[int, Field(ge=1, le=MAX_CANDIDATES)]
TrainingFields: Any = fields_of(TrainingOptions, hidden=Hidden)
SearchFields: Any = fields_of(SearchOptions, population=PopulationSize)
ReinforceFields: Any = fields_of(ReinforceOptions)


class Options(PlayFields, EnvFields, SeedFields, TrainingFields, Request):
    """What every method takes. Each method's file adds its own."""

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
        of_population = {"hidden", "hidden_activation", "side", "fixed_sides"}
        names = {*EnvFields.model_fields, *PlayFields.model_fields, *of_population}
        return self.model_dump(include=names)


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
