"""What all methods share: the budget, confirmation on fresh seeds, and keeping the best."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

from scrimmage.client.api import ApiClient
from scrimmage.client.downloads import replacing
from scrimmage.client.populations import Columns
from scrimmage.client.results import RunFailed
from scrimmage.client.training.evaluator import BudgetSpent, CandidateEvaluator, Generation
from scrimmage.client.training.hill_climb import HillClimb
from scrimmage.client.training.model import Floats, TrainableModel
from scrimmage.client.training.options import parse
from scrimmage.client.training.random_search import RandomSearch
from scrimmage.client.training.reinforce import Reinforce
from scrimmage.client.training.results import Training
from scrimmage.client.uploads import Uploads, split_options
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.requests.runs import EnvFields
from scrimmage.shared.contracts.results.documents import Document
from scrimmage.shared.reports.provenance import Provenance, python_call
from scrimmage.shared.runtime.settings import settings

Method = RandomSearch | HillClimb | Reinforce
METHODS: dict[str, type[Method]] = {
    "random-search": RandomSearch,
    "hill-climb": HillClimb,
    "reinforce": Reinforce,
}
MARGIN = 3
"""A confirmation must beat the target by this many standard errors, since many are tried."""
KEEP_SECONDS = 300
"""Populations expire after this long, in case the trainer is killed before it deletes them."""


async def train(
    client: ApiClient,
    uploads: Uploads,
    env: str,
    method: str,
    opponent: Any,
    out: Path | None,
    progress: Callable[[Training], object] | None,
    given: Mapping[str, Any],
) -> Training:
    if method not in METHODS:
        advice = suggest(method, METHODS) or f" There are {', '.join(METHODS)}."
        raise ScrimmageError("bad_option", f"There is no method {method!r}.{advice}")
    fields, reading = split_options(given)
    options: Method = parse(method, METHODS[method], fields)
    variant = options.model_dump(include=set(EnvFields.model_fields))
    spec = EnvSpec(**await client.env(env, **variant))
    _check(spec, options, opponent)
    opponents = [] if opponent is None else [opponent]
    # The opponent is resolved here, so that a file is uploaded only once.
    entrants = await uploads.entrants(opponents, reading) * (len(spec.sides) - 1)
    call = python_call("client.train", env, method, opponent=opponent, **given)
    provenance = Provenance(call, await uploads.files_of({"policies": entrants}))
    return await Trainer(client, spec, entrants, method, options, out, progress).run(provenance)


def _check(spec: EnvSpec, options: Method, opponent: Any) -> None:
    sides = len(spec.sides)
    bounds = spec.return_bounds
    if options.target is not None and bounds and options.target > bounds[1]:
        message = (
            f"The target {options.target:g} cannot be reached: no return of {spec.id} is above "
            f"{bounds[1]:g}."
        )
        raise ScrimmageError("target_out_of_bounds", message)
    if sides > 1 and opponent is None:
        message = f'{spec.id} has {sides} sides. Give an opponent, as in `opponent="random"`.'
        raise ScrimmageError("wrong_policy_count", message, option="opponent")
    if sides == 1 and opponent is not None:
        raise ScrimmageError("wrong_policy_count", f"{spec.id} has one side, and no opponent.")
    if options.side >= sides:
        message = f"There is no side {options.side}: those of {spec.id} are 0 to {sides - 1}."
        raise ScrimmageError("bad_option", message)


def _check_size(model: TrainableModel, candidates: int) -> None:
    """A generation is one request, so refuse one that cannot be sent before it fills the memory."""
    # A weight takes 16/3 bytes in base64.
    if candidates * model.size > (most := settings().max_body_bytes * 3 // 16):
        message = (
            f"A generation of {candidates:,} x {model.size:,} weights is too large: one request "
            f"holds {most:,} (SCRIMMAGE_MAX_BODY_BYTES). Lower the population or the hidden layers."
        )
        raise ScrimmageError("bad_option", message)


class Trainer:
    def __init__(
        self,
        client: ApiClient,
        spec: EnvSpec,
        opponents: list[Any],
        name: str,
        method: Method,
        out: Path | None,
        progress: Callable[[Training], object] | None,
    ) -> None:
        self._client = client
        self._opponents = opponents
        self._method = method
        self._out = out
        self._progress = progress or (lambda training: None)
        explores = isinstance(method, Reinforce)
        model = TrainableModel(
            spec.sides[method.side], method.hidden, method.hidden_activation, explores
        )
        _check_size(model, 1 if isinstance(method, Reinforce) else method.population)
        rotation = len(spec.sides) if spec.interchangeable and not method.fixed_sides else 1
        self._evaluator = CandidateEvaluator(self._play, model, method, rotation)
        self._began = time.monotonic()
        self._file: bytes | None = None
        # With no target, training still stops at the highest possible return.
        ceiling = spec.return_bounds[1] if spec.return_bounds else math.inf
        self._goal = ceiling if method.target is None else method.target
        self._training = Training(
            {
                "kind": "training",
                "status": "running",
                "error": None,
                "waiting_for": None,
                "env": spec.id,
                "env_version": spec.version,
                "method": name,
                **method.model_dump(mode="json"),
                "task": spec.task,
                "opponent": next(
                    (o if isinstance(o, str) else o.get("name") for o in opponents), None
                ),
                "episodes_done": 0,
                "steps": 0,
                "seconds": 0.0,
                "best": None,
                "policy_id": None,
                "file": None,
                "curve": [],
                "warnings": [],
            }
        )

    async def run(self, provenance: Provenance) -> Training:
        """However it ends, the best policy so far is stored and `progress` is called."""
        training = self._training
        vars(training)["provenance"] = provenance
        try:
            training["status"] = await self._improve()
        except asyncio.CancelledError:
            training["status"] = "interrupted"
            raise
        except ScrimmageError as error:
            if not training.curve and error.status < 500:
                raise
            training.update(status="failed", error=Document(error.to_json()))
            raise RunFailed(training) from None
        finally:
            if training.status != "running":
                await self._store()
                self._count()
                self._progress(training)
        return training

    async def _play(self, weights: Floats, **fields: Any) -> tuple[Document, Columns]:
        """Evaluate a population, and then delete it from the store."""
        client = self._client
        fields = self._method.play_fields() | fields | {"keep_seconds": KEEP_SECONDS}
        population = await client.population(
            self._training.env, weights, self._opponents, progress=self._note_waiting, **fields
        )
        if population.status != "done":
            raise ScrimmageError("cancelled", f"Population {population.id} was cancelled.", 409)
        self._training["warnings"] = sorted({*self._training.warnings, *population.warnings})
        machines = self._training.setdefault("machines", [])
        machines += [each for each in population.get("machines", ()) if each not in machines]
        rows = await client.trajectories(population) if population.record else {}
        await client.delete(population)
        return population, rows

    def _note_waiting(self, population: Document) -> None:
        if population.waiting_for != self._training.waiting_for:
            self._training["waiting_for"] = population.waiting_for
            self._progress(self._training)

    async def _improve(self) -> str:
        try:
            async with aclosing(self._method.generations(self._evaluator)) as generations:
                while not await self._consider(await anext(generations)):
                    self._progress(self._training)
            return "reached"
        except BudgetSpent as spent:
            if self._training.curve:
                return "budget_spent"
            message = (
                f"A budget of {self._method.budget:,} episodes is too small: one generation and "
                f"its confirmation take at least {spent.args[0]:,}. Raise it, or lower the trials."
            )
            raise ScrimmageError("bad_option", message) from None

    async def _consider(self, generation: Generation) -> bool:
        """Add a generation to the curve. Returns whether it is confirmed to reach the goal.

        The best of many noisy trials looks better than it is, so only fresh seeds count.
        """
        training = self._training
        mean = None
        reached = False
        number = len(training.curve) + 1
        best = training.best
        if (
            not best
            or generation.best_return > best.mean_return
            or self._meets(generation.best_return)
        ):
            mean, error = await self._evaluator.confirm(generation.weights)
            reached = self._meets(mean - MARGIN * error)
            if reached or not best or mean > best.mean_return:
                found = {"generation": number, "mean_return": mean, "standard_error": error}
                self._keep(generation.weights, Document(found))
        self._count()
        row = {
            "generation": number,
            "episodes": training.episodes_done,
            "steps": training.steps,
            "mean_return": float(generation.mean_return),
            "best_return": float(generation.best_return),
            "confirmed_return": mean,
        }
        training.curve.append(Document(row))
        return reached

    def _meets(self, value: float) -> bool:
        return value >= self._goal or math.isclose(value, self._goal)

    def _keep(self, weights: Floats, best: Document) -> None:
        """Write the file at once, so that it survives if the trainer is killed."""
        self._file = self._evaluator.model.file(
            weights, self._training.method, self._evaluator.steps, self._method.wrap
        )
        self._training["best"] = best
        if self._out:
            with replacing(self._out) as file:
                file.write(self._file)
            self._training["file"] = str(self._out)

    def _count(self) -> None:
        seconds = round(time.monotonic() - self._began, 3)
        episodes = self._evaluator.episodes
        steps = self._evaluator.steps
        self._training.update(episodes_done=episodes, steps=steps, seconds=seconds)

    async def _store(self) -> None:
        training = self._training
        if self._file is None:
            return
        if training.status in ("reached", "budget_spent"):
            training["policy_id"] = (await self._client.upload(self._file)).id
            return
        # The gateway may be gone, which must not hide why the training ended.
        with suppress(ScrimmageError, TimeoutError):
            async with asyncio.timeout(3):
                training["policy_id"] = (await self._client.upload(self._file)).id
