"""Plays a run, a ranking or a duel in the caller's process, with no service and no store.

Admission, the job's state and the play loop are the services' own, so the rows are the same.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from scrimmage.local.directory import LocalDirectory, needs_services
from scrimmage.local.inputs import Inputs
from scrimmage.local.players import Players
from scrimmage.local.tracebacks import users_error
from scrimmage.services.gateway.presentation import rows
from scrimmage.services.grader.job_state import JobState
from scrimmage.services.grader.judges.kinds import judge_for
from scrimmage.services.grader.judges.metrics import judged_plan
from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.documents import job_document, with_player_names
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import JobStatus
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.runs import JobRequest
from scrimmage.shared.contracts.results.runs import Summary
from scrimmage.shared.runtime.garbage import collecting_rarely
from scrimmage.shared.runtime.tasks import run_now

JOB_ID = "local"
PAUSE_SECONDS = 0.1
"""The least time between two summaries, unless the job has to wait for one."""

Progress = Callable[[dict[str, Any]], object]
"""Takes the job's document, whenever episodes have been graded."""
Count = Callable[[int, int | None], None]
"""Takes the number of episodes that have ended, graded or not, and their total if it is known."""


@dataclass
class PlayedJob:
    document: dict[str, Any]
    """The finished job, as a gateway would give it."""
    plan: Plan
    episodes: list[Episodes]

    def rows(self) -> list[dict[str, Any]]:
        """A row for each episode, as a gateway would give it."""
        metrics = rows.metric_names(self.document)
        found = []
        for batch in self.episodes:
            table = rows.columns(batch, self.plan, batch.start, batch.stop, metrics)
            found += [
                dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)
            ]
        return found


@collecting_rarely()
def run_job(
    request: JobRequest,
    inputs: Inputs,
    progress: Progress | None = None,
    count: Count | None = None,
) -> PlayedJob:
    """An exception in the caller's own code is raised as it is, with a note of the seed."""
    try:
        return _run(request, inputs, progress, count)
    except ScrimmageError as error:
        failure = users_error(error)
    raise failure  # Raised outside the handler, so that the play loop's error is not its context.


def _run(
    request: JobRequest, inputs: Inputs, progress: Progress | None, count: Count | None
) -> PlayedJob:
    created = datetime.now(UTC).isoformat()
    with inputs.admitting:
        plan = run_now(Admission(LocalDirectory(inputs)).admit(request))
    if plan.record:
        raise needs_services("Recording trajectories")
    began = time.monotonic()
    state = JobState(request, plan, judge_for(request, judged_plan(plan)))
    graded: list[Episodes] = []
    total = request.scheduled(plan)

    def document(summary: Summary, status: JobStatus) -> Any:
        whole = job_document(
            request,
            plan,
            summary,
            id=JOB_ID,
            status=status,
            error=None,
            created=created,
            episodes_done=state.done,
            steps=state.steps,
            seconds=round(time.monotonic() - began, 4),
            waiting_for=None,
        )
        return wire.unpack(wire.pack(whole))

    def report_count(ended: int) -> None:
        if count:
            count(ended, total)

    with _naming_players(plan), closing(Players(inputs, plan)) as players:
        while True:
            grading_began = time.monotonic()
            advance = state.advance(workers=len(players))
            graded += advance.graded
            if progress:
                status = JobStatus.RUNNING if state.schedule else JobStatus.DONE
                progress(document(advance.summary, status))
            if state.schedule is None:
                break
            players.add(advance.shards)
            # A large ranking's summary is slow, and may take at most a tenth of the time.
            pause = max(PAUSE_SECONDS, 10 * (time.monotonic() - grading_began))
            _play_until_due(players, state, time.monotonic() + pause, report_count)
    return PlayedJob(document(advance.summary, JobStatus.DONE), plan, graded)


@contextmanager
def _naming_players(plan: Plan) -> Iterator[None]:
    try:
        yield
    except ScrimmageError as error:
        # The error is changed in place, since `users_error` follows its context.
        error.message = with_player_names(error, plan).message
        raise


def _play_until_due(
    players: Players, state: JobState, due: float, count: Callable[[int], None]
) -> None:
    """Play until there are episodes to grade, and either it is time or the players need shards."""
    assert state.schedule
    ready: list[int] = []
    while True:
        played = players.advance()
        count(players.episodes_ended)
        for start, outcomes in played.items():
            state.deliver(start, outcomes)
        if played:
            ready = state.ready()
        needs_shards = not players.has_waiting and state.released < state.schedule.stop
        if ready and (ready[-1] == state.released or needs_shards or time.monotonic() >= due):
            return
