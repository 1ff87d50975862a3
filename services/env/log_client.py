"""How a worker answers a play loop that counts its episodes' starts and logs their steps."""

import secrets

from scrimmage.services.env.hosting import Handlers
from scrimmage.services.env.runs.served_episodes import UnkeptLog
from scrimmage.shared.contracts.messages.episode_logs import CountStarts, LogSteps
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import retry_unavailable
from scrimmage.shared.store.replies import ReplyLog


def log_handlers(node: Node, job_id: str) -> Handlers:
    """Answers a play loop's calls to the reply log. With an empty `job_id`, nothing is kept."""
    if not job_id:
        return dict.fromkeys((CountStarts, LogSteps), UnkeptLog().answer)
    log = ReplyLog(node)

    async def count_starts(call: CountStarts) -> list[int]:
        token = secrets.token_hex(6)
        return await retry_unavailable(lambda: log.count_starts(job_id, call.episodes, token))

    async def log_steps(call: LogSteps) -> None:
        await retry_unavailable(lambda: log.add_steps(job_id, call.entries))

    return {CountStarts: count_starts, LogSteps: log_steps}
