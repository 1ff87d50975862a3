"""The contract test, which every game, adapter and plug-in must pass. It uses the play loop."""

import asyncio
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.environments.inspection import (
    InspectedEpisode,
    Script,
    inspect_episodes,
    rendered_parts,
)
from scrimmage.services.env.hosting import EnvOrder, call_once
from scrimmage.shared import rng
from scrimmage.shared.contracts.environments.specs import EnvChoice, Habits, Record
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import CALLER, RANDOM, Policy

SLOTS = 4
SEARCH = "mcts:8"


class Finding(Record):
    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str


class CheckReport(Record):
    env: str
    version: str
    passed: bool
    checks: tuple[Finding, ...]


class NotApplicable(Exception):
    """The check does not apply."""


class ContractBroken(Exception):
    """The environment breaks the contract."""


def check(
    catalog: Catalog, choice: EnvChoice, episodes: int = 8, max_steps: int = 300, seed: int = 0
) -> CheckReport:
    """Play `episodes` at random, each cut off after `max_steps`, in several ways, and compare."""
    # A job would work around what the trial found. Here it is to be reported, with its step.
    habits = Habits(global_random=catalog.describe(choice).habits.global_random)
    checks = _Checks(
        catalog, choice.model_copy(update={"habits": habits}), episodes, max_steps, seed
    )
    findings = [_finding(checks.play)]
    if findings[0].status == "passed":
        rest = (checks.spaces, checks.masks, checks.reports, checks.seed, checks.slots, checks.bots)
        findings += map(_finding, (*rest, checks.render))
    passed = all(finding.status != "failed" for finding in findings)
    spec = checks.spec
    return CheckReport(env=spec.id, version=spec.version, passed=passed, checks=tuple(findings))


def _finding(run: Callable[[], str]) -> Finding:
    try:
        return Finding(name=run.__name__, status="passed", detail=run())
    except NotApplicable as reason:
        return Finding(name=run.__name__, status="skipped", detail=str(reason))
    except (ContractBroken, ScrimmageError) as error:
        return Finding(name=run.__name__, status="failed", detail=str(error))


class _Checks:
    """Each check returns what it saw, or raises ContractBroken or NotApplicable."""

    def __init__(
        self, catalog: Catalog, choice: EnvChoice, episodes: int, max_steps: int, seed: int
    ) -> None:
        self._catalog = catalog
        self._choice = choice
        self.spec = catalog.describe(choice)
        self._max_steps = min(max_steps, self.spec.max_steps)
        self._seeds = rng.env_seeds(seed, np.arange(episodes))
        self._rng_keys = rng.derive(seed, rng.ACTION_NOISE, np.arange(episodes))
        self._order = list(range(episodes))
        self._faults: dict[str, str] = {}
        self._first: dict[int, InspectedEpisode] = {}

    def play(self) -> str:
        self._first = self._episodes(self._order)
        steps = sum(len(episode.trace) - 1 for episode in self._first.values())
        return f"{len(self._first)} random episodes, {steps} steps"

    def spaces(self) -> str:
        return self._unless_fault("spaces", "observations have their shapes and keep their bounds")

    def masks(self) -> str:
        if not self.spec.masked:
            raise NotApplicable("it gives no masks, so every action must be legal")
        # Always taking the first or last legal action reaches limits that random play misses.
        for pick in (np.min, np.max):
            self._episodes(self._order[:2], policy=CALLER, pick=pick)
        return "there is always a legal action, and the first, the last and random ones are taken"

    def reports(self) -> str:
        return self._unless_fault("reports", "turns, events, winners and reasons are well formed")

    def seed(self) -> str:
        if not self.spec.deterministic:
            raise NotApplicable("it declares that it is not deterministic, and promises no replay")
        advice = "Draw all chance from the seed, or declare deterministic=False."
        self._compare(self._first, self._episodes(self._order), f"when played again. {advice}")
        if self.spec.uses_seed:
            return "the same seed and actions give the same episode"
        other = self._episodes(self._order, seeds=~self._seeds)
        self._compare(self._first, other, "with another seed, which it claims not to use.")
        return "the actions alone decide an episode"

    def slots(self) -> str:
        if not self.spec.deterministic:
            raise NotApplicable("its episodes cannot be compared")
        again = self._episodes(self._order[::-1], slots=SLOTS - 1)
        advice = "Keep no state between episodes, and share none between copies."
        self._compare(self._first, again, f"beside, and after, other episodes. {advice}")
        return self._unless_fault("slots", "an episode does not depend on its slot or on others")

    def bots(self) -> str:
        # A bot that is not deterministic may need a server, and has no episode to repeat.
        checked = (name for name in self.spec.bots if name not in self.spec.logged_bots)
        names = [SEARCH if name == "mcts" else name for name in checked]
        if not names:
            raise NotApplicable("it has none but random")
        for policy in map(Policy.bot, names):
            played = self._episodes(self._order[:2], policy=policy)
            if self.spec.deterministic:
                again = self._episodes(self._order[:2][::-1], policy=policy)
                self._compare(played, again, f"when {policy.id} played it again.")
        return f"legal moves from {', '.join(names)}"

    def render(self) -> str:
        script = Script(self._seeds, self._rng_keys, RANDOM, self._max_steps)
        env = EnvOrder(self._choice, 1, render=True)
        parts = asyncio.run(call_once(self._catalog, env, rendered_parts, script))
        if not parts:
            raise NotApplicable("it draws nothing")
        return f"it gives {' and '.join(parts)}"

    def _episodes(
        self,
        order: list[int],
        slots: int = SLOTS,
        policy: Policy = RANDOM,
        seeds: NDArray[np.uint32] | None = None,
        pick: Callable[[Indices], Any] | None = None,
    ) -> dict[int, InspectedEpisode]:
        seeds = self._seeds if seeds is None else seeds
        env = EnvOrder(self._choice, min(slots, self.spec.max_slots or slots), [policy])
        script = Script(seeds[order], self._rng_keys[order], policy, self._max_steps, pick)
        inspection = asyncio.run(call_once(self._catalog, env, inspect_episodes, script))
        self._faults = inspection.faults | self._faults
        return dict(zip(order, inspection.episodes, strict=True))

    def _unless_fault(self, name: str, otherwise: str) -> str:
        if name in self._faults:
            raise ContractBroken(self._faults[name])
        return otherwise

    def _compare(
        self, first: dict[int, InspectedEpisode], second: dict[int, InspectedEpisode], how: str
    ) -> None:
        for index, episode in first.items():
            for step, (one, other) in enumerate(
                zip(episode.trace, second[index].trace, strict=False)
            ):
                if one != other:
                    raise ContractBroken(
                        f"The episode with seed {episode.seed} differs at step {step} {how}"
                    )
