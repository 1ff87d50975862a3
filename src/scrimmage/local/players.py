"""Shares a job's shards between the caller's process and, if it proves long, one for each core."""

import math
import time
import warnings
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack, closing
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from scrimmage.local.inputs import Inputs
from scrimmage.local.playing import LocalPlayer
from scrimmage.services.env.runs.slots import MAX_SHARDS
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.batches import Outcomes, Shard
from scrimmage.shared.runtime.cores import cores

if TYPE_CHECKING:
    from scrimmage.local.processes import Inbox, PlayerProcess

LONG_SECONDS = 2.0
"""Starting processes takes about a second, so they pay only for more work than this."""
SAMPLE_EPISODES = 2
SAMPLE_SECONDS = 0.2
"""About how long the episodes take that each new process must repeat. Longer ones are cut."""
CLOSING_SECONDS = 2.0
_WAIT_SECONDS = 0.1
"""On Windows, Ctrl-C does not interrupt a wait, so each is short."""


class Players:
    """The processes that play one job. Close it after use, which ends those that it started."""

    def __init__(self, inputs: Inputs, plan: Plan) -> None:
        self._inputs = inputs
        self._plan = plan
        # Another process could not show that it plays as this one does, where a server takes part.
        self._cores = 1 if inputs.in_process or plan.restartable else cores()
        self._own = LocalPlayer(inputs, plan)
        self._processes: list[PlayerProcess] = []
        self._inbox: Inbox = SimpleQueue()
        self._waiting: deque[Shard] = deque()
        self._held: dict[LocalPlayer | PlayerProcess, dict[int, int]] = {self._own: {}}
        """The size of each shard that a player has not finished, by the shard's start."""
        self._began_at: float | None = None
        self._episodes_played = 0

    def __len__(self) -> int:
        return len(self._held)

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def episodes_ended(self) -> int:
        """Those of finished shards, and those that have ended here in unfinished ones."""
        return self._episodes_played + sum(self._held[self._own].values()) - self._own.unfinished

    def add(self, shards: Iterable[Shard]) -> None:
        self._waiting.extend(shards)

    def advance(self) -> dict[int, Outcomes]:
        """Play for a moment. Returns the outcomes of each shard that ended, by its start."""
        self._hand_out()
        if not self._processes and self._is_long():
            self._start_processes()
        if self._held[self._own]:
            played = self._own.advance()
            self._finish(self._own, played)
            # The first step loads kernels and networks, and says nothing of the job's length.
            self._began_at = self._began_at or time.monotonic()
            return played | self._receive(0)
        return self._receive(_WAIT_SECONDS)

    def close(self) -> None:
        """Idle processes may close their environments first. The others are killed at once."""
        idle = [process for process in self._processes if self._held.get(process) == {}]
        deadline = time.monotonic() + CLOSING_SECONDS
        with ExitStack() as stack:
            stack.callback(self._own.close)
            for process in self._processes:
                stack.callback(process.close, deadline if process in idle else 0)
            for process in idle:
                process.finish()

    def _hand_out(self) -> None:
        """Keep enough episodes with each player to refill its slots, and leave others a share."""
        for player, held in self._held.items():
            unfinished = sum(held.values())
            while self._waiting and len(held) < MAX_SHARDS:
                shard = self._waiting[0]
                if unfinished >= min(player.slots * 5 / 4, self._share(shard)):
                    break
                player.add(self._waiting.popleft())
                held[shard.start] = len(shard)
                unfinished += len(shard)

    def _share(self, shard: Shard) -> float:
        """The most episodes that one player may hold, of the round that goes on with `shard`."""
        longest = self._own.step_seconds * self._plan.max_steps * shard.round_size
        is_shared = len(self._held) > 1 or longest > 2 * LONG_SECONDS
        return shard.round_size / self._cores if is_shared else math.inf

    def _is_long(self) -> bool:
        if self._cores == 1 or not self._waiting or not self._began_at:
            return False
        seconds = time.monotonic() - self._began_at
        if seconds < LONG_SECONDS / 2:
            return False
        left = self._waiting[0].round_stop - self._episodes_played
        # More rounds may follow, so a job that has been long is taken to stay so.
        return seconds > 2 * LONG_SECONDS or seconds * left > LONG_SECONDS * self._episodes_played

    def _start_processes(self) -> None:
        import cloudpickle

        from scrimmage.local.processes import PlayerProcess, SampleEpisodes

        steps = math.ceil(SAMPLE_SECONDS / SAMPLE_EPISODES / self._own.step_seconds)
        settings = self._plan.settings.model_copy(
            update={"max_steps": min(steps, self._plan.max_steps)}
        )
        plan = self._plan.model_copy(update={"settings": settings})
        shard = self._waiting[0].first(SAMPLE_EPISODES)
        with closing(LocalPlayer(self._inputs, plan)) as player:
            sample = SampleEpisodes(plan, shard, player.play(shard).digest)
        try:
            setup = cloudpickle.dumps((self._inputs, self._plan, sample))
        except Exception as error:
            self._play_alone(error)
            return
        for _ in range(self._cores - 1):
            self._processes.append(PlayerProcess(setup, self._inbox))

    def _receive(self, seconds: float) -> dict[int, Outcomes]:
        """What the other processes have played. It waits this long for their first message."""
        played: dict[int, Outcomes] = {}
        while True:
            try:
                process, message = self._inbox.get(timeout=seconds)
            except Empty:
                return played
            seconds = 0
            if not isinstance(message, BaseException):
                self._held.setdefault(process, {})
                process.slots = message.slots
                self._finish(process, message.played)
                played |= message.played
            elif process in self._held:
                raise message
            elif self._cores > 1:
                self._play_alone(message)

    def _finish(self, player: "LocalPlayer | PlayerProcess", played: dict[int, Outcomes]) -> None:
        for start in played:
            self._episodes_played += self._held[player].pop(start)

    def _play_alone(self, cause: BaseException) -> None:
        self._cores = 1
        message = f"This job stays on one core, since another process cannot play it: {cause}"
        warnings.warn(message, stacklevel=1)
