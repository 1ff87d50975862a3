"""Where a play loop's language-model turns are decided: by a policy worker, or from the log."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from scrimmage.services.env.play.model_turns import AskModels
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.model_calls import AskModel
from scrimmage.shared.contracts.policies.language_models import ModelName, ModelReply
from scrimmage.shared.runtime.models import call_model
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import RETRY_SECONDS


def asking_workers(node: Node, log_id: str) -> AskModels:
    """Asks language models through policy workers, and waits while no worker serves one."""

    async def ask(call: AskModel) -> list[ModelReply]:
        name = ModelName.parse(call.turn.policy).server
        while True:
            try:
                return await call_model(node, name, replace(call, log_id=log_id))
            except ScrimmageError as error:
                # The model's requests have deadlines of their own, and a repeat joins the first.
                if not isinstance(error, Unavailable) and error.code != "too_slow":
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    return ask


def reading_log(replies: Sequence[ModelReply]) -> AskModels:
    """Answers a replay's questions to language models from its episode's logged replies."""

    async def ask(call: AskModel) -> list[ModelReply]:
        step = call.turn.step
        seat = call.turn.seat
        if found := [reply for reply in replies if (reply.step, reply.seat) == (step, seat)]:
            return found
        message = f"The episode went another way this time: no reply is logged for step {step}."
        raise ScrimmageError("not_replayable", message, 409)

    return ask
