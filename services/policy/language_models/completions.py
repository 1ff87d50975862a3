"""Reads a chat completion, in the dialects that OpenAI-compatible servers speak."""

import math
from typing import Any, NamedTuple

from scrimmage.services.policy.language_models.answers import split_thoughts
from scrimmage.services.policy.language_models.prompts import Messages

CHARACTERS_PER_TOKEN = 4
"""A guess, for servers that do not count tokens."""
_CUT_OFF = ("length", "model_length")
_FAILED = ("error", "abort", "insufficient_system_resource", "content_filter")


class Completion(NamedTuple):
    reasoning: str
    reply: str
    cut_off: bool
    prompt_tokens: int
    completion_tokens: int
    estimated: bool


def failure_in(body: Any) -> dict[str, Any] | None:
    """The error that a response with status 200 stands for, if any. It has a `message`."""
    if not isinstance(body, dict):
        return None
    choice = (body.get("choices") or [{}])[0]
    error = body.get("error") or choice.get("error")
    if error:
        return {"message": error, **error} if isinstance(error, dict) else {"message": error}
    if "choices" in body and not choice:
        return {"message": "It has no choices."}
    reason = str(choice.get("finish_reason"))
    if reason.startswith(_FAILED):
        return {"message": f"Its finish_reason is {reason}."}
    message = choice.get("message") or {}
    refusal = message.get("refusal") or _text(message.get("content"), "refusal")
    return {"message": f"It refused: {refusal}"} if refusal else None


class CompletionReader:
    """Reads one model's completions, and learns from them how its reasoning is marked."""

    def __init__(self) -> None:
        self._begins_in_reasoning = False
        """Whether the chat template opens `<think>`, so that replies only close it."""

    def read(self, body: dict[str, Any], prompt: Messages) -> Completion:
        choice = body["choices"][0]
        message = choice["message"]
        cut_off = choice.get("finish_reason") in _CUT_OFF
        content = _text(message.get("content"), "text")
        if "</think>" in content:
            self._begins_in_reasoning = "<think>" not in content
        elif cut_off and self._begins_in_reasoning:
            content = f"<think>{content}"
        thoughts, reply = split_thoughts(content)
        reasoning = (
            message.get("reasoning")  # vLLM
            or message.get("reasoning_content")  # llama.cpp
            or _text(message.get("content"), "thinking")  # Mistral
            or thoughts
        )
        tokens = _tokens(body.get("usage") or {}, prompt, reasoning + reply)
        return Completion(reasoning, reply, cut_off, *tokens)


def _text(content: Any, kind: str) -> str:
    """The text of one kind in a content, which is a string or a list of parts."""
    if not isinstance(content, list):
        return (content or "") if kind == "text" else ""
    return "".join(_text(part[kind], "text") for part in content if part.get("type") == kind)


def _tokens(usage: dict[str, Any], prompt: Messages, written: str) -> tuple[int, int, bool]:
    """The prompt's and the completion's tokens, and whether either is a guess.

    Some servers count reasoning only in `total_tokens`, and some give zeros for all counts.
    """
    read = int(usage.get("prompt_tokens") or 0)
    estimated = not read
    read = read or _guess("".join(message["content"] for message in prompt))
    rest = int(usage.get("total_tokens") or 0) - read
    wrote = max(int(usage.get("completion_tokens") or 0), rest)
    if written and not wrote:
        return read, _guess(written), True
    return read, wrote, estimated


def _guess(text: str) -> int:
    return math.ceil(len(text) / CHARACTERS_PER_TOKEN)
