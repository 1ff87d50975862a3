"""Decides language models' turns: from the reply log if it can, and else by asking."""

import asyncio
from collections.abc import Iterable

from scrimmage.services.policy.language_models.answers import read_answer, read_text
from scrimmage.services.policy.language_models.prompts import (
    Messages,
    earlier_messages,
    first_prompt,
    second_prompt,
)
from scrimmage.services.policy.language_models.server import ModelClient
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.heartbeats import WorkerDetails
from scrimmage.shared.contracts.messages.model_calls import AskModel, CheckModel
from scrimmage.shared.contracts.policies.language_models import (
    ATTEMPTS,
    ModelName,
    ModelReply,
    ModelServer,
    ModelTurn,
)
from scrimmage.shared.runtime.node import HEARTBEAT_SECONDS, Node
from scrimmage.shared.runtime.tasks import forever, retry_unavailable
from scrimmage.shared.store.replies import ReplyLog, log_closed


class ModelPlayers:
    def __init__(self, node: Node, servers: Iterable[ModelServer]) -> None:
        self._clients = {server.name: ModelClient(server) for server in servers}
        self._log, self._meters = ReplyLog(node), node.meters
        self._turns: dict[tuple[str, bytes], asyncio.Task[list[ModelReply]]] = {}
        """The turns in progress, by job and question."""
        node.reporters.append(lambda: WorkerDetails(models=list(self._clients)))
        node.rpc.handle(CheckModel, self._check)
        node.rpc.handle(AskModel, self._answer)

    async def serve(self) -> None:
        await forever(self._drop_ended)

    async def _drop_ended(self) -> None:
        """Stop paying for the replies of jobs that have ended."""
        await asyncio.sleep(HEARTBEAT_SECONDS)
        for log_id in {log_id for log_id, _ in self._turns}:
            if not await self._log.is_open(log_id):
                for task in [task for key, task in self._turns.items() if key[0] == log_id]:
                    task.cancel()

    async def _check(self, call: CheckModel) -> str:
        client = self._clients[call.name]
        await client.check()
        return client.server.model

    async def _answer(self, call: AskModel) -> list[ModelReply]:
        # An env worker that takes over from a dead one waits for the request that is in flight.
        key = call.log_id, wire.dump(call)
        if (task := self._turns.get(key)) is None:
            task = self._turns[key] = asyncio.create_task(self._decide(call))
            task.add_done_callback(lambda _: self._turns.pop(key))
        await asyncio.wait([task])
        if task.cancelled():
            raise log_closed(call.log_id)
        return [reply.without_text() for reply in task.result()]

    async def _decide(self, call: AskModel) -> list[ModelReply]:
        turn, replies = call.turn, []
        prompt = first_prompt(turn, ModelName.parse(turn.policy).options)
        for attempt in range(ATTEMPTS):
            if (reply := await self._reply(call, attempt, prompt)) is None:
                break
            replies.append(reply)
            if reply.action is not None:
                break
            prompt = second_prompt(turn, reply)
        return replies

    async def _reply(self, call: AskModel, attempt: int, prompt: Messages) -> ModelReply | None:
        place = call.log_id, call.turn, attempt
        if (logged := await self._log.find(*place)) or call.logged_only:
            return logged
        reply = await self._ask(call.turn, prompt)
        return await retry_unavailable(lambda: self._log.add(*place, reply))

    async def _ask(self, turn: ModelTurn, prompt: Messages) -> ModelReply:
        name, options = ModelName.parse(turn.policy)
        client = self._clients[name]
        if client.server.model != turn.model:
            message = (
                f"llm:{name} was {turn.model} when it was entered, and is now declared as "
                f"{client.server.model}. Declare it as before, and give the other its own name."
            )
            raise ScrimmageError("other_model", message, 409)
        completion = await client.complete([*earlier_messages(turn, options), *prompt], options)
        self._meters.count("policy.model_replies")
        if turn.chat:
            action, problem = read_text(completion.reply, turn.chat, completion.cut_off)
        else:
            action, problem = read_answer(completion.reply, turn.text.actions, completion.cut_off)
        return ModelReply(
            step=turn.step,
            seat=turn.seat,
            prompt=prompt,
            action=action,
            action_name=_name_of(action, turn.text.actions) if action else None,
            problem=problem,
            **completion._asdict(),
        )


def _name_of(action: list[int] | str, actions: list[dict[str, int]]) -> str:
    if isinstance(action, str):
        return action
    columns = zip(action, actions, strict=True)
    return ", ".join(name for value, legal in columns for name in legal if legal[name] == value)
