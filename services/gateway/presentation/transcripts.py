"""An episode's logged replies, as its replay shows them."""

from collections.abc import Iterable
from typing import Any

from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.policies.language_models import ModelReply
from scrimmage.shared.contracts.requests.replays import ReplayOptions


def transcript(
    spec: EnvSpec, replies: Iterable[ModelReply], options: ReplayOptions
) -> list[dict[str, Any]]:
    """The replies within the steps asked for, each numbered as the frame that it led to."""
    return [
        {
            "step": reply.step + 1,
            "seat": reply.seat,
            "side": spec.seat_sides[reply.seat],
            "prompt": reply.prompt,
            "reasoning": reply.reasoning,
            "reply": reply.reply,
            "cut_off": reply.cut_off,
            "tokens": {"prompt": reply.prompt_tokens, "completion": reply.completion_tokens},
            "action": reply.action_name,
            "problem": reply.problem,
        }
        for reply in replies
        if options.start <= reply.step + 1 and (options.stop is None or reply.step < options.stop)
    ]
