"""One OpenAI-compatible server. The `openai` package retries, and honours `Retry-After`."""

import asyncio
import os
from typing import Any, NamedTuple

import openai

from scrimmage.services.policy.language_models.answers import split_thoughts
from scrimmage.services.policy.language_models.prompts import Messages
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.language_models import ModelOptions, ModelServer
from scrimmage.shared.runtime.settings import settings

CONNECT_SECONDS = 10
CHARACTERS_PER_TOKEN = 4
"""A guess, for servers that do not count tokens."""


class Completion(NamedTuple):
    reasoning: str
    reply: str
    cut_off: bool
    prompt_tokens: int
    completion_tokens: int
    estimated: bool


class _LimitedHttp(openai.DefaultAsyncHttpxClient):
    """The limit is on requests in flight, so one that waits to be retried leaves its place."""

    def __init__(self, requests: int) -> None:
        limits = type(openai.DEFAULT_CONNECTION_LIMITS)(max_connections=None)
        super().__init__(limits=limits)
        self._places = asyncio.Semaphore(requests)

    async def send(self, request: Any, **options: Any) -> Any:
        if request.method == "GET":  # A check at admission does not wait behind other jobs.
            return await super().send(request, **options)
        async with self._places:
            return await super().send(request, **options)


class ModelClient:
    def __init__(self, server: ModelServer) -> None:
        self.server, limits = server, settings()
        self._key = (os.getenv(server.key_variable) or os.getenv("OPENAI_API_KEY", "")).strip()
        if not (self._key.isascii() and self._key.isprintable()):
            message = f"The key of the model {server.name} has characters that no key has."
            raise ScrimmageError("bad_setting", message)
        self._client = openai.AsyncOpenAI(
            base_url=server.base_url,
            api_key=self._key or "none",
            timeout=openai.Timeout(limits.model_seconds, connect=CONNECT_SECONDS),
            max_retries=limits.model_retries,
            http_client=_LimitedHttp(limits.model_requests),
        )
        self._completions = self._client.chat.completions  # This imports much, so it is done now.

    async def check(self) -> None:
        """Refuse an address at which nothing listens. Any answer will do, even a slow one."""
        try:
            await self._client.with_options(max_retries=0, timeout=2).get("/models", cast_to=str)
        except (openai.APIStatusError, openai.APITimeoutError):
            pass
        except openai.APIConnectionError as error:
            raise self._failure(f"cannot be reached: {error.__cause__ or error}") from None

    async def complete(self, messages: Messages, options: ModelOptions) -> Completion:
        given = {"temperature": options.temperature, "max_completion_tokens": options.max_tokens}
        request: dict[str, Any] = {"model": self.server.model, "messages": messages}
        request |= {name: value for name, value in given.items() if value is not None}
        try:
            response = await self._completions.create(**request)
            return self._read(response, messages)
        except openai.APIStatusError as error:
            said = error.body if isinstance(error.body, dict) else {}
            body = said.get("message") or said.get("detail") or error
            advice = f" Its key is read from {self.server.key_variable}."
            cause = f"answered {error.status_code}: {self._redacted(str(body))[:1000]}"
            cause += advice if error.status_code in (401, 403) else ""
        except openai.APITimeoutError:
            cause = f"kept taking over {settings().model_seconds:g} s (SCRIMMAGE_MODEL_SECONDS)."
        except openai.APIConnectionError as error:
            cause = f"cannot be reached: {error.__cause__ or error}"
        except (AttributeError, LookupError, TypeError, ValueError):
            cause = "gave no chat completion. Its address usually ends in /v1."
        raise self._failure(cause)

    def _read(self, response: Any, messages: Messages) -> Completion:
        choice, usage = response.choices[0], response.usage
        message = choice.message
        thoughts, reply = split_thoughts(message.content or message.refusal or "")
        # vLLM gives the first of these, and llama.cpp the second.
        apart = getattr(message, "reasoning", None) or getattr(message, "reasoning_content", None)
        texts = self._redacted(apart or thoughts), self._redacted(reply)
        tokens = [getattr(usage, name, None) for name in ("prompt_tokens", "completion_tokens")]
        if estimated := None in tokens:
            lengths = sum(len(each["content"]) for each in messages), sum(map(len, texts))
            tokens = [-(-length // CHARACTERS_PER_TOKEN) for length in lengths]
        prompt, completion = (int(count or 0) for count in tokens)
        return Completion(*texts, choice.finish_reason == "length", prompt, completion, estimated)

    def _failure(self, cause: str) -> ScrimmageError:
        message = f"The server of the model {self.server.name} {self._redacted(cause)}"
        return ScrimmageError("model_failed", message, 502)

    def _redacted(self, text: str) -> str:
        """Servers quote a key that they refuse. A very short one is only a stand-in, such as x."""
        text = text.encode(errors="replace").decode()
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
