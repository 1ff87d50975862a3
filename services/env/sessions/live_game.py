"""The part of a session that lives beside its environment. It applies each request once."""

import zlib
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Environment, SlotError
from scrimmage.services.env.environments.host import Host
from scrimmage.services.env.play import scenes
from scrimmage.services.env.play.batch_driver import compile_kernels, hosted_driver
from scrimmage.services.env.sessions.episodes import RejectedRequest, SessionEpisodes, warm_up
from scrimmage.services.env.sessions.opponents import OpponentSampler
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.live_steps import LogEntry, PlaySession, StepCommit, Verb
from scrimmage.shared.contracts.messages.sessions import SessionPlan
from scrimmage.shared.contracts.requests.sessions import SessionRequest

RECENT_REQUESTS = 64


@dataclass
class StoredSession:
    """What a game starts from: the session as the store has it."""

    plan: SessionPlan
    request: SessionRequest
    seq: int
    begun: int
    finished: int
    recent_scores: NDArray[np.float64] | None


@dataclass
class Played:
    """The outcome of one request."""

    time_step: bytes = b""
    step: StepCommit | None = None
    """What must be stored, unless the request changed nothing."""
    rejection: list[Any] | None = None
    """The arguments of a ScrimmageError, if the request was wrong."""


class LiveGame:
    """After any exception it may differ from the store, and must be closed."""

    def __init__(self, stored: StoredSession, host: Host) -> None:
        plan = stored.plan
        request = stored.request
        warm_up(plan)
        if host.run_foreign:  # A worker has done this with the environment itself.
            compile_kernels(plan.spec)
        opponents = OpponentSampler(plan, request.draw, stored.recent_scores)
        self.episodes = SessionEpisodes(hosted_driver(host, plan), plan, request, opponents)
        self._host = host
        self._has_many_envs = request.num_envs is not None
        self._seq = stored.seq
        self._begun = stored.begun
        self._finished = stored.finished
        self._mark: int | None = None
        """The hash or nonce of the last request that was applied."""
        self._recent: deque[int] = deque(maxlen=RECENT_REQUESTS)
        """The marks of requests without a `seq`, whose repeats may come after later requests."""

    async def recover(self, entries: list[LogEntry]) -> None:
        """Replay the log. Episodes that the replay does not reproduce exactly are abandoned."""
        self._recent.extend(entry.mark for entry in entries)
        spec = self._host.env.spec
        logged = [policy.id for policy in self.episodes.batch.policies if not policy.deterministic]
        cause = f"{logged[0] if logged else spec.id} is not deterministic"
        if spec.deterministic and not logged:
            cause = f"{spec.id} gave other observations when they were replayed"
            try:
                if await self.episodes.replay(entries, self._seq):
                    self._mark = entries[-1].mark
                    return
            except Unavailable:
                raise
            except ScrimmageError as error:
                cause = f"{spec.id} failed when they were replayed ({error})"
        why = "Its episodes are abandoned: they had to be rebuilt from their actions"
        self.episodes.abandon(entries, f"{why}, and {cause}.")

    async def play(self, call: PlaySession, new_plan: SessionPlan | None) -> Played:
        """`new_plan` is given when the members of an opponent's league have changed."""
        if new_plan:
            self.episodes.set_plan(new_plan)
        try:
            step = await self._apply(call)
            return Played(await self._packed_time_step(call.render), step)
        except RejectedRequest as rejection:
            return Played(rejection=list(rejection.args))

    async def _apply(self, call: PlaySession) -> StepCommit | None:
        episodes = self.episodes
        if call.verb is Verb.STEP:
            actions = episodes.read_action(call.action)
            mark = call.nonce or zlib.crc32(actions.data)
            return await self._apply_once(call.seq, mark, lambda seq: episodes.step(seq, actions))
        if call.verb is Verb.RESET:
            mark = call.nonce or zlib.crc32(wire.pack({"seed": call.seed, "mask": call.mask}))
            reset = partial(episodes.reset, seed=call.seed, mask=call.mask)
            return await self._apply_once(call.seq, mark, reset)
        return None

    async def _apply_once(
        self, seq: int | None, mark: int, apply: Callable[[int], Awaitable[None]]
    ) -> StepCommit | None:
        """Returns None if the request repeats the last one, which is then only answered again."""
        if mark == self._mark and seq in (None, self._seq):
            return None
        if seq is None:
            if mark in self._recent:
                message = "Other requests overtook this one's reply. Read the state."
                raise RejectedRequest("wrong_seq", message, 409)
            self._recent.append(mark)
        elif seq != self._seq + 1:
            if seq == self._seq:
                self.episodes.last_time_step()  # This says so if the episodes were abandoned.
            message = (
                f"The session's last seq is {self._seq}, so the next is {self._seq + 1}. This one "
                f"has {seq}, and is not the last request again. Read the state, and go on from it."
            )
            raise RejectedRequest("wrong_seq", message, 409)
        await apply(self._seq + 1)
        self._seq += 1
        self._mark = mark
        return self._step_commit(mark)

    def _step_commit(self, mark: int) -> StepCommit:
        episodes = self.episodes
        finished = episodes.builder.finished
        entry = LogEntry(mark, episodes.calls, episodes.builder.observation_hash())
        step = StepCommit(entry, episodes.oldest_seq, finished)
        if finished or episodes.begun:
            self._begun += episodes.begun
            self._finished += sum(len(part.seed) for part in finished)
            live = int(np.count_nonzero(episodes.batch.slot_state.live))
            step.counts = (self._begun, self._finished, live)
        if finished and episodes.opponents.adapts:
            for part in finished:
                episodes.opponents.learn(part)
            step.recent_scores = episodes.opponents.recent_scores
        return step

    async def _packed_time_step(self, render: list[str]) -> bytes:
        time_step = self.episodes.last_time_step()
        if not render:
            return wire.pack(time_step)
        env = self._host.env
        views = await self._host.run_slow(
            lambda: [_view(env, slot, render) for slot in range(len(env.frame.status))]
        )
        return wire.pack(time_step | {"view": views if self._has_many_envs else views[0]})


def _view(env: Environment, slot: int, wanted: list[str]) -> dict[str, Any]:
    try:
        view: dict[str, Any] = dict(env.render(slot) if "image" in wanted else env.outline(slot))
    except SlotError as error:
        message = f"{env.spec.id} could not render: {error.cause}. Ask without `render`."
        raise ScrimmageError("env_failed", message, 422) from None
    if "text" in wanted and "text" not in view:
        view["text"] = scenes.observations_as_text(env, slot)
    return {part: view[part] for part in wanted if part in view}
