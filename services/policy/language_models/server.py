"""One OpenAI-compatible server. The `openai` package retries, and honours `Retry-After`."""

import os
from typing import Any

import httpx2
import openai

from scrimmage.services.policy.language_models.completions import (
    Completion,
    CompletionReader,
    failure_in,
)
from scrimmage.services.policy.language_models.prompts import Messages
from scrimmage.services.policy.language_models.request_limit import RequestLimit
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.language_models import ModelOptions, ModelServer
from scrimmage.shared.runtime.settings import settings

CONNECT_SECONDS = 10
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


def _is_openai(url: httpx2.URL) -> bool:
    """Whether it is OpenAI's own address, or a regional one such as eu.api.openai.com."""
    return url.scheme == "https" and f".{url.host}".endswith(".api.openai.com")


class _ModelHttp(openai.DefaultAsyncHttpxClient):
    """Sends each attempt of the `openai` package, which retries by the status that it gets back."""

    def __init__(self, key: str) -> None:
        super().__init__(limits=httpx2.Limits(max_connections=None))
        self._own_headers = {"Content-Type": "application/json"}
        if key:
            self._own_headers["Authorization"] = f"Bearer {key}"
        self._limit = RequestLimit(settings().model_requests, settings().model_seconds)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if not _is_openai(request.url):
            # The package adds an organisation, a project and custom headers from the environment.
            request = self.build_request(
                request.method,
                request.url,
                content=request.content,
                headers=self._own_headers,
                extensions=request.extensions,
            )
        if request.method == "GET":  # A check at admission does not wait behind other jobs.
            return await super().send(request, **options)
        options["stream"] = False  # The limit and the deadline cover the body too.
        try:
            async with self._limit.request():
                response = await super().send(request, **options)
        except TimeoutError:
            raise httpx2.ReadTimeout("No reply in time.", request=request) from None
        response = _with_true_status(response)
        if response.status_code == 429 and b"insufficient_quota" in response.content:
            response.headers["x-should-retry"] = "false"
        return response


def _with_true_status(response: httpx2.Response) -> httpx2.Response:
    """Turn a failure that came with status 200 into one with its own code, or else with 502."""
    try:
        error = failure_in(response.json()) if response.is_success else None
    except _MALFORMED:
        return response
    if error is None:
        return response
    status = 429 if "insufficient_quota" in error.values() else error.get("code")
    status = status if isinstance(status, int) and 400 <= status < 600 else 502
    waits = {name: value for name, value in response.headers.items() if "retry-after" in name}
    error["came_as_success"] = True
    return httpx2.Response(status, headers=waits, json={"error": error}, request=response.request)


class ModelClient:
    def __init__(self, server: ModelServer) -> None:
        self.server = server
        key = os.getenv(server.key_variable)
        if not key and _is_openai(httpx2.URL(server.base_url)):
            key = os.getenv("OPENAI_API_KEY")
        self._key = (key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            message = f"The key of the model {server.name} has characters that no key has."
            raise ScrimmageError("bad_setting", message)
        self._client = openai.AsyncOpenAI(
            base_url=server.base_url,
            api_key=self._key or "none",
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),  # RequestLimit has the rest.
            max_retries=settings().model_retries,
            http_client=_ModelHttp(self._key),
        )
        self._reader = CompletionReader()
        self._token_limit_name = "max_tokens"
        """Many servers ignore the newer `max_completion_tokens`, so it is sent only on demand."""

    async def check(self) -> None:
        """Refuse an address at which nothing listens. Any answer will do, even a slow one."""
        try:
            await self._client.with_options(max_retries=0, timeout=2).get("/models", cast_to=str)
        except (openai.APIStatusError, openai.APITimeoutError):
            pass
        except openai.APIConnectionError as error:
            raise self._failure(f"cannot be reached: {error.__cause__ or error}") from None

    async def complete(self, messages: Messages, options: ModelOptions) -> Completion:
        try:
            completion = self._reader.read(await self._ask(messages, options), messages)
            return completion._replace(
                reasoning=self._redacted(completion.reasoning),
                reply=self._redacted(completion.reply),
            )
        except openai.APIStatusError as error:
            cause = self._explained(error, options)
        except openai.APITimeoutError:
            cause = f"kept taking over {settings().model_seconds:g} s (SCRIMMAGE_MODEL_SECONDS)."
        except openai.APIConnectionError as error:
            cause = f"cannot be reached: {error.__cause__ or error}"
        except _MALFORMED:
            cause = "gave no chat completion. Its address usually ends in /v1."
        raise self._failure(cause)

    async def _ask(self, messages: Messages, options: ModelOptions) -> Any:
        name = self._token_limit_name
        try:
            return await self._post(messages, options, name)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            # OpenAI's reasoning models refuse `max_tokens`, and name what they take instead.
            newer = "max_completion_tokens"
            if not options.max_tokens or name == newer or newer not in str(error.body):
                raise
        body = await self._post(messages, options, newer)
        self._token_limit_name = newer
        return body

    async def _post(self, messages: Messages, options: ModelOptions, token_limit_name: str) -> Any:
        given = {"temperature": options.temperature, token_limit_name: options.max_tokens}
        request: dict[str, Any] = {"model": self.server.model, "messages": messages}
        request |= {name: value for name, value in given.items() if value is not None}
        return await self._client.post("/chat/completions", body=request, cast_to=object)

    def _explained(self, error: openai.APIStatusError, options: ModelOptions) -> str:
        said = error.body if isinstance(error.body, dict) else {}
        text = self._redacted(str(said.get("message") or said.get("detail") or error))[:1000]
        status = "with a failure" if said.get("came_as_success") else error.status_code
        cause = f"answered {status}: {text}"
        if error.status_code in (401, 403):
            return f"{cause} Its key is read from {self.server.key_variable}."
        if options.temperature is not None and "temperature" in text:
            return f"{cause} Leave temperature out of its name, to play it at the server's own."
        return cause

    def _failure(self, cause: str) -> ScrimmageError:
        message = f"The server of the model {self.server.name} {self._redacted(cause)}"
        return ScrimmageError("model_failed", message, 502)

    def _redacted(self, text: str) -> str:
        """`text` without the key, which servers quote when they refuse it.

        A very short key is only a stand-in, such as x, and stays.
        """
        text = text.encode(errors="replace").decode()
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
