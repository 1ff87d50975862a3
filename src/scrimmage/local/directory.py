"""Answers admission's questions from the inputs of a job in the caller's process."""

import time
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import closing
from typing import NoReturn

from scrimmage.local.inputs import Inputs
from scrimmage.local.playing import LocalPlayer
from scrimmage.services.env.runs import random_play
from scrimmage.shared.admission.directory import Answer, AnyPlan, random_plan
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.messages.batches import Outcomes
from scrimmage.shared.contracts.policies.names import EXAMPLE_BOTS, parse_name
from scrimmage.shared.contracts.policies.records import PolicyInfo


class LocalDirectory:
    """A `Directory` that never waits, and so needs no event loop."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs

    async def gather(self, questions: Iterable[Awaitable[Answer]]) -> list[Answer]:
        return [await question for question in questions]

    async def describe(self, choice: EnvChoice, plugins: Sequence[str] = ()) -> EnvSpec:
        return self._inputs.describe(choice)

    async def check_code(self, plan: AnyPlan, plugins: Sequence[str]) -> AnyPlan:
        return plan

    async def with_random_means(self, plan: AnyPlan) -> AnyPlan:
        if not self._inputs.random_play:
            return plan
        random = random_plan(plan, plan.spec)
        deadline = time.monotonic() + random_play.SECONDS
        played: list[Outcomes] = []
        try:
            with closing(LocalPlayer(self._inputs, random)) as player:
                for shard in random_play.shards(random, played):
                    played.append(player.play(shard, deadline))
        except TimeoutError:
            pass
        except ScrimmageError:
            # An environment may fail on random actions, and still work for a trained policy.
            return plan
        return plan.model_copy(update={"random_means": random_play.means(random, played)})

    async def policy(self, name: str) -> PolicyInfo:
        if name in self._inputs.policies:
            return self._inputs.policies[name]
        if parse_name(name).traits.logged:
            raise needs_services("A language model")
        advice = suggest(name, EXAMPLE_BOTS)
        advice = advice or " A stored policy plays through `scrimmage.connect()`."
        raise ScrimmageError("unknown_policy", f"There is no policy {name!r}.{advice}", 404)

    async def league(self, *_: object) -> NoReturn:
        raise needs_services("A league")

    members = league
    pool = league


def needs_services(what: str) -> ScrimmageError:
    message = f"{what} needs the services. Use the client that `scrimmage.connect()` returns."
    return ScrimmageError("needs_services", message, 422)
