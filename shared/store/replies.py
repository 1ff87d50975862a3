"""The reply log: what servers said in a job or a session, which cannot be computed again.

It holds language models' replies, the actions of agents that are not deterministic, and the words
of an environment's server that ignores seeds.
"""

import hashlib
from collections.abc import Iterable
from itertools import chain, product
from typing import Any

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.logged_steps import ENVIRONMENT, LoggedStep
from scrimmage.shared.contracts.policies.language_models import ATTEMPTS, ModelReply, ModelTurn
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.scripts import Scripts
from scrimmage.shared.store import keys
from scrimmage.shared.store.results import ResultLog

SCRIPTS = Scripts(__file__)
_DIGEST_BYTES = 8
"""Each entry begins with a hash of its question. An environment that does not repeat itself may
reach another position at the same step, and must not get the reply to the first."""


class ReplyLog:
    def __init__(self, node: Node) -> None:
        self._redis = node.store
        self._results = ResultLog(node)

    async def is_open(self, log_id: str) -> bool:
        """Whether its job or session is still being played."""
        return await self._run(log_id, "", b"", b"") != 0

    async def find(self, log_id: str, turn: ModelTurn, attempt: int) -> ModelReply | None:
        entry = await self._entry(log_id, turn, attempt, b"")
        return _reply(entry) if entry else None

    async def add(
        self, log_id: str, turn: ModelTurn, attempt: int, reply: ModelReply
    ) -> ModelReply:
        """Returns the reply to play: if two workers asked, the first that was logged."""
        return _reply(await self._entry(log_id, turn, attempt, wire.dump(reply)))

    async def episode(self, job_id: str, episode: int, steps: int, seats: int) -> list[ModelReply]:
        """An episode's replies, in order of step, seat and attempt."""
        places = product([episode], range(steps), range(seats), range(ATTEMPTS))
        entries = await self._results.fields(job_id, "replies", [_field(*at) for at in places])
        return [_reply(entry) for entry in entries if entry]

    async def count_starts(self, job_id: str, episodes: list[int], token: str) -> list[int]:
        """How often each episode had begun before this start. Repeats share their `token`."""
        fields = [f"{episode}:starts" for episode in episodes]
        return await self._write("count_starts", job_id, [token, *fields])

    async def add_steps(self, job_id: str, entries: Iterable[LoggedStep]) -> None:
        pairs = ((_field(entry.number, entry.step, entry.seat), entry.data) for entry in entries)
        await self._write("log_steps", job_id, chain.from_iterable(pairs))

    async def steps(self, job_id: str, number: int, steps: int, seats: int) -> list[LoggedStep]:
        """What is logged under a `log_number`, in order of step and seat."""
        places = list(product([number], range(steps + 1), range(ENVIRONMENT, seats)))
        entries = await self._results.fields(job_id, "replies", [_field(*at) for at in places])
        found = zip(places, entries, strict=True)
        return [LoggedStep(*at, data) for at, data in found if data is not None]

    async def _write(self, script: str, job_id: str, arguments: Iterable[str | bytes]) -> Any:
        job = keys.job(job_id)
        result = await SCRIPTS.run(self._redis, script, [job.replies, job.record], *arguments)
        if result == 0:
            raise log_closed(job_id)
        return result

    async def _entry(self, log_id: str, turn: ModelTurn, attempt: int, reply: bytes) -> bytes:
        asked = [turn.policy, turn.text, turn.chat] if turn.chat else [turn.policy, turn.text]
        question = hashlib.sha256(wire.pack(asked)).digest()[:_DIGEST_BYTES]
        field = _field(turn.episode, turn.step, turn.seat, attempt)
        if isinstance(entry := await self._run(log_id, field, question, reply), int):
            raise log_closed(log_id)
        return entry or b""

    async def _run(self, log_id: str, *args: str | bytes) -> bytes | int | None:
        job = keys.job(log_id)
        used = [job.replies, job.record, keys.session(log_id).record]
        return await SCRIPTS.run(self._redis, "log_reply", used, *args)


def log_closed(log_id: str) -> ScrimmageError:
    return ScrimmageError("job_ended", f"{log_id} has ended, so no server is asked for it.", 409)


def _field(*place: int) -> str:
    return ":".join(map(str, place))


def _reply(entry: bytes) -> ModelReply:
    return wire.load(ModelReply, entry[_DIGEST_BYTES:])
