"""`evaluate`, `rank` and `duel`, which play in the caller's process and store nothing."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, TypeVar, Unpack

from scrimmage.client import bodies, candidates
from scrimmage.client.encoding import encode
from scrimmage.client.loop import BackgroundLoop
from scrimmage.client.rankings import Duel, Ranking
from scrimmage.client.results import Rows, Run
from scrimmage.client.uploads import Entrants, as_list
from scrimmage.local.environments import add_environment
from scrimmage.local.inputs import Inputs
from scrimmage.local.mistakes import check_arguments
from scrimmage.local.policies import LocalEntrants, is_module, listed
from scrimmage.local.progress import ProgressBar
from scrimmage.local.runner import run_job
from scrimmage.shared.contracts.environments.specs import EnvChoice, Side
from scrimmage.shared.contracts.options import DuelKeywords, RankKeywords, RunKeywords
from scrimmage.shared.contracts.policies.networks import Misfit
from scrimmage.shared.contracts.requests.ratings import DuelRequest, RankingRequest
from scrimmage.shared.contracts.requests.runs import JobRequest, RunRequest
from scrimmage.shared.contracts.requests.validation import validated
from scrimmage.shared.contracts.results.documents import Document
from scrimmage.shared.reports.provenance import KnownFiles, python_call

Progress = bool | Callable[[Any], object]


class WithRows(Document):
    """A result that holds its episodes. They are no field, so the result stays small to print."""

    _make_rows: Callable[[], list[Any]]

    @cached_property
    def rows(self) -> Rows:
        """A row for each episode, as `client.episodes` gives them."""
        return Rows(map(Document.of, self._make_rows()))

    def __getstate__(self) -> dict[str, Any]:
        return {"rows": self.rows, "provenance": self.provenance}


class LocalRun(Run, WithRows):
    pass


class LocalRanking(Ranking, WithRows):
    pass


class LocalDuel(Duel, WithRows):
    pass


Result = TypeVar("Result", bound=WithRows)


def evaluate(
    env: Any,
    *policies: Any,
    progress: Progress = True,
    env_servers: Sequence[str] = (),
    **options: Unpack[RunKeywords],
) -> LocalRun:
    """Play and grade episodes here, with one policy for each side, or any number on one side.

    `env` is an id, a class or function that makes an environment, a Gymnasium or PettingZoo
    object, or a Stable-Baselines3 `DummyVecEnv`. An object is played as it is, and left open.

    A policy is a function from one observation to an action, an agent class, a torch module, a
    Stable-Baselines3 model, a checkpoint file, or a bot's name such as "random". A list of them is
    a pool, from which one is drawn for each environment seed.

    `progress=False` hides the bar. A function is instead called with the result as it grows.
    `env_servers` declares OpenEnv servers, each as `NAME=URL`, which `env` names as `openenv:NAME`.
    """
    job = _LocalJob("evaluate(env, policy)", env, policies, dict(options), env_servers)
    body = job.body(lambda entrants: bodies.job(entrants, job.env.id, policies, job.options))
    call = python_call("scrimmage.evaluate", env, *policies, **options)
    return job.play(RunRequest, body, LocalRun, progress, call)


def rank(
    env: Any,
    policies: Any = (),
    *,
    sides: Mapping[str, Any] | None = None,
    progress: Progress = True,
    env_servers: Sequence[str] = (),
    **options: Unpack[RankKeywords],
) -> LocalRanking:
    """Rank policies here. They are a list, a folder of checkpoints, or a dict that names each.

    `sides` maps a side's name to the policies that keep that side. The rest is as in `evaluate`.
    """
    if isinstance(sides, Mapping):
        sides = {side: listed(own) for side, own in sides.items()}
    everyone = candidates.with_sides(listed(policies), sides)
    job = _LocalJob("rank(env, policies)", env, everyone, dict(options), env_servers)
    body = job.body(
        lambda entrants: candidates.request(entrants, job.env.id, everyone, job.options)
    )
    call = python_call("scrimmage.rank", env, policies, sides=sides, **options)
    return job.play(RankingRequest, body, LocalRanking, progress, call)


def duel(
    env: Any,
    new: Any,
    old: Any,
    *,
    progress: Progress = True,
    env_servers: Sequence[str] = (),
    **options: Unpack[DuelKeywords],
) -> LocalDuel:
    """Test here whether `new` is stronger than `old` or, with `not_worse=MARGIN`, no weaker.

    With `side` and `opponent`, both play that side and not each other. The rest is as in
    `evaluate`.
    """
    job = _LocalJob("duel(env, new, old)", env, [new, old], dict(options), env_servers)
    body = job.body(lambda entrants: bodies.duel(entrants, job.env.id, new, old, job.options))
    call = python_call("scrimmage.duel", env, new, old, **options)
    return job.play(DuelRequest, body, LocalDuel, progress, call)


class _LocalJob:
    """One call's environment and policies, on their way to a result."""

    def __init__(
        self,
        call: str,
        env: Any,
        policies: Any,
        options: dict[str, Any],
        env_servers: Sequence[str],
    ) -> None:
        others = [options[name] for name in ("opponent", "anchor") if options.get(name) is not None]
        self._policies = list(_each_policy([*policies, *others]))
        check_arguments(call, env, self._policies, options)
        self._call = call
        self.options = options
        self._files = KnownFiles()
        self._inputs = Inputs(env_servers)
        self.env = add_environment(self._inputs, env, options.get("env_args") or {})

    def body(self, make: Callable[[Entrants], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        """The request, made as the client makes it, on a loop that is not the notebook's."""
        sides: tuple[Side, ...] = ()
        if any(map(is_module, self._policies)):
            given: dict[str, Any] = {name: self.options.get(name) for name in ("task", "wrap")}
            choice = EnvChoice(id=self.env.id, args=self.options.get("env_args") or {}, **given)
            sides = self._inputs.describe(choice).sides
        with closing(BackgroundLoop()) as loop:
            return loop.run(make(LocalEntrants(self._inputs, self.env, sides, self._files)))

    def play(
        self,
        model: type[JobRequest],
        body: dict[str, Any],
        kind: type[Result],
        progress: Progress,
        call: str,
    ) -> Result:
        bar = ProgressBar()
        request = validated(model, json.loads(encode(body)))
        try:
            if callable(progress):
                played = run_job(request, self._inputs, lambda job: progress(kind.of(job)))
            else:
                played = run_job(request, self._inputs, count=bar.show if progress else None)
        except Misfit as misfit:
            message = (
                f"{misfit} A policy plays in the environment that it was trained in, with the "
                f"same wrappers: scrimmage.{self._call.replace('(env', '(training_env')}."
            )
            raise misfit.reworded(message) from None
        finally:
            bar.close()
        result = kind.of(played.document)
        result["warnings"].extend(self.env.warnings)
        vars(result)["_make_rows"] = played.rows  # A document's attributes are read-only.
        result.provenance.command = call
        result.provenance.files = self._files.of(body)
        return result


def _each_policy(given: Any) -> Iterator[Any]:
    """The policies inside pools, names and sides."""
    for policy in as_list(given):
        if isinstance(policy, candidates.OnSide):
            yield from _each_policy(policy.source)
        elif isinstance(policy, dict) and "policy" in policy:
            yield from _each_policy(policy["policy"])
        elif isinstance(policy, list | tuple):
            yield from _each_policy(policy)
        else:
            yield policy
