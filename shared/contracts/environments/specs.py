"""What every service may know about an environment: how it is named, and its description."""

from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from scrimmage.shared.contracts import migrations
from scrimmage.shared.contracts.environments.spaces import Space


def _as_space(value: Any) -> Space:
    """A plug-in may describe its sides with Gymnasium's spaces."""
    if hasattr(value, "sample"):
        from scrimmage.shared.contracts.environments.gym_spaces import from_gymnasium

        return from_gymnasium(value)
    return value if isinstance(value, Space) else Space.from_json(value)


SpaceField = Annotated[
    Space,
    PlainValidator(_as_space),
    PlainSerializer(Space.to_json),
    WithJsonSchema({"type": "object"}),
]

DEFAULT_MAX_STEPS = 10_000
"""Where an episode is truncated if neither the environment nor the request sets a limit."""
StepLimit = Annotated[int, AfterValidator(lambda steps: min(steps, 2**31 - 1))]
"""Lengths are counted in 32 bits, and some environments write "no limit" as a huge number."""
StepCost = Literal["compiled", "cheap", "costly"]
"""What one slot's step costs. Batches, shards and budgets are sized by it.

- `compiled`: about a microsecond, since one compiled call steps the whole batch.
- `cheap`: a few microseconds of Python, so that large batches and shards still pay.
- `costly`: more than that, or unknown.
"""


class Record(BaseModel):
    """An immutable record. Fields that a later version added are ignored."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class ServerFacts(Record):
    """What an OpenEnv server said of itself, and what a trial found of its seeds."""

    description: str = ""
    action_schema: str
    """A JSON Schema, as text."""
    observation_schema: str
    splits: tuple[tuple[str, int], ...] = ()
    """The name of each split of its tasks, and their number."""
    seeds: Literal["honoured", "ignored", "unseen"] = "unseen"
    """`unseen` if all seeds gave the same episode, so that its chance may yet ignore them."""


class Habits(Record):
    """What a short trial found that an environment does, and that playing it must allow for."""

    global_random: tuple[str, ...] = ()
    """Of `numpy` and `python`, the global generators that it uses."""
    rebuilt: bool = False
    """Whether it keeps state between episodes, so that each needs a new copy."""
    repeats: bool | None = True
    """Whether a new copy repeated an episode. None if the trial did not finish."""
    refuses_masked: bool = False
    server: ServerFacts | None = None
    """With these in its plan, a job is described and replayed without asking the server."""


class EnvChoice(Record):
    """Everything needed to build an environment."""

    id: str
    task: str | None = None
    args: dict[str, Any] = {}
    wrap: str | None = None
    """A `wrap_text`."""
    episodic_life: bool = False
    """The default of Atari's `terminal_on_life_loss`. The first release played without it."""
    habits: Habits | None = None
    """Admission fills these in, so that every worker plays alike and no other trial is needed."""


class Side(Record):
    """The seats that one policy plays. They share their spaces."""

    name: str
    seats: tuple[int, ...]
    observation_space: SpaceField
    action_space: SpaceField


class EnvSpec(Record):
    """An environment's description, for one choice of task and arguments."""

    id: str
    """The full id: `gym:CartPole-v1`, also where `CartPole-v1` was asked for."""
    version: str
    """Changes whenever the same seed and actions could give another episode."""
    description: str = ""
    sides: tuple[Side, ...]
    max_steps: StepLimit = DEFAULT_MAX_STEPS
    declares_limit: bool = True
    """False where `max_steps` is only Scrimmage's guard against an endless episode."""
    max_slots: int | None = None
    """The largest batch that suits it. This is small if each copy is expensive."""
    masked: bool = False
    """Whether it says which actions are legal."""
    any_action: bool = False
    """Whether its masks only advise, so that a masked action can be played."""
    has_lives: bool = False
    """Whether a policy's memory is cleared after each lost life."""
    habits: Habits = Habits()
    notes: tuple[str, ...] = ()
    """Warnings for every job that plays it."""
    uses_seed: bool = True
    """False only where it is known that the actions alone decide an episode."""
    deterministic: bool = True
    """Whether a seed and the actions always give the same episode, so that it can be replayed."""
    trusted: bool = False
    """Whether it is Scrimmage's own code, which may run in a worker and cannot change unseen."""
    step_cost: StepCost = "costly"
    batched: bool = False
    """Whether a batched version of it plays, in place of Gymnasium's own copies."""
    stepping: str = ""
    """Where it has a batched version, a sentence that says whether that plays, and why."""
    waits: bool = False
    """Whether its calls wait on I/O, so that they must be made from a thread."""
    remote: bool = False
    """Whether a server plays it, so that an episode may be interrupted and start again."""
    copyable: bool = False
    """Whether a slot's state can be copied and played on, which a search needs."""
    information: Literal["perfect", "hidden", "simultaneous"] | None = None
    """Whether seats move one at a time and see the whole state. None where it does not say."""
    return_bounds: tuple[float, float] | None = None
    least_return: float | None = None
    """A return that no episode falls below, where that is known although `return_bounds` is not."""
    skill_bounds: tuple[float, float] | None = None
    """The mean returns of random play and of the best known policy."""
    bots: tuple[str, ...] = ()
    """Bots besides `random`: any of `scripted`, `mcts` and `bot:NAME`."""
    logged_bots: tuple[str, ...] = ()
    """Those of `bots` that declare that they are not deterministic."""
    code: dict[str, str] = {}
    """The digest of the plug-in behind its id, if any, and each `bot:NAME` and `wrap:NAME`."""
    simulator: str = ""
    """The physics engine and its version, where they are known. One job never mixes two."""
    libraries: str = ""
    """A digest of the installed packages, and of a plug-in's folder and variables.

    No episode is reused across a change.
    """
    renewals: int = 0
    """How often its worker has loaded foreign code anew, which outdates what was measured of it."""
    workspaces: dict[str, str] = {}
    """For its id and each `bot:NAME`, the workspace of the command that brought it, if one did."""
    tasks: tuple[str, ...] = ()
    task: str | None = None
    """The task that is played or, for a suite, the option that named its tasks."""
    suite: tuple[str, ...] = ()
    """The tasks that its episodes take in turn, if it plays several."""
    events: tuple[str, ...] = ()
    """The kinds of event that it reports."""
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    action_field: str | None = None
    """If set, OpenEnv's clients name an action in this field, and get observations by name."""

    _migrate = model_validator(mode="before")(migrations.add_capabilities)

    def __hash__(self) -> int:
        return hash((self.id, self.version, self.sides))

    @property
    def task_count(self) -> int:
        return len(self.suite) or 1

    def whole_passes(self, seeds: Any) -> Any:
        """A number of seeds, rounded up so that every task of a suite gets as many."""
        return seeds + -seeds % self.task_count

    @property
    def logged(self) -> bool:
        """Whether what its server says is logged, since a replay could not get it again."""
        return self.remote and not self.deterministic

    @cached_property
    def seat_sides(self) -> tuple[int, ...]:
        """The side of each seat."""
        owner = {seat: index for index, side in enumerate(self.sides) for seat in side.seats}
        return tuple(owner[seat] for seat in range(len(owner)))

    @cached_property
    def interchangeable(self) -> bool:
        """Whether any side's policy can play any other side."""
        return len({(side.observation_space, side.action_space) for side in self.sides}) == 1

    @cached_property
    def observation_row(self) -> tuple[int, np.dtype[Any]]:
        """The width and dtype that hold any side's observation."""
        return _common_row([side.observation_space for side in self.sides])

    @cached_property
    def action_row(self) -> tuple[int, np.dtype[Any]]:
        return _common_row([side.action_space for side in self.sides])

    @cached_property
    def mask_size(self) -> int:
        return max(side.action_space.mask_size for side in self.sides) if self.masked else 0


class EnvEntry(Record):
    """A line in the list of environments."""

    id: str
    description: str = ""
    missing: str | None = None
    """What to install before it can be played."""


def _common_row(spaces: list[Space]) -> tuple[int, np.dtype[Any]]:
    return max(s.size for s in spaces), np.result_type(*(s.row_dtype for s in spaces))
