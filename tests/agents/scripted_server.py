"""An OpenAI-compatible server on loopback, whose replies, delays and faults a test decides."""

import asyncio
import re
import threading
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field

from aiohttp import web

from scrimmage.launcher.ports import LOOPBACK, listen, url_of

MODEL, KEY = "scripted-1b", "sk-scripted-0123456789"


@dataclass
class Scripted:
    """What to do about one request."""

    text: str | None = ""
    delay: float = 0.0
    status: int = 200
    cut_off: bool = False
    headers: dict = field(default_factory=dict)
    message: dict = field(default_factory=dict)
    """More fields of the reply's message, such as its reasoning."""
    counts_tokens: bool = True
    finish_reason: str = "stop"
    usage: dict | None = None
    """The counts to report, in place of the true ones."""
    body: dict | None = None
    """The whole response, in place of a completion."""
    one_at_a_time: bool = False
    """Its delay begins only when the earlier requests have been answered or given up."""
    gate: threading.Event | None = None
    """The reply waits until this is set."""


def legal_in(body):
    """The action names that a request's last message offers, as a list for each column."""
    listed = re.findall(r"Legal actions: (.*)", body["messages"][-1]["content"])[-1]
    lists = [each.removeprefix("one of ") for each in listed.split("; and ")]
    return [each.split(" | " if " | " in each else ", ") for each in lists]


def first_legal(body):
    return Scripted("Answer: " + ", ".join(names[0] for names in legal_in(body)))


def words(body):
    """It counts a word as a token."""
    return sum(len(message["content"].split()) for message in body["messages"])


class ScriptedServer:
    """`script` takes a request's body and returns a `Scripted`."""

    def __init__(self):
        self._listener = listen(LOOPBACK, 0)
        self.url = f"{url_of(self._listener)}/v1"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self.in_flight = 0
        self._busy = asyncio.Lock()
        self.follow(first_legal)

    def follow(self, script):
        """Begin anew with this script."""
        self.script, self.requests, self.replied = script, [], []
        self.tokens, self.most_in_flight, self.refused = Counter(), 0, 0
        self.headers = []

    def declared(self, name="m", model=MODEL):
        return f"{name}={model}@{self.url}"

    def __enter__(self):
        app = web.Application(middlewares=[self._keep_headers])
        app.router.add_post("/v1/chat/completions", self._complete)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._runner.setup(), self._loop).result()
        site = web.SockSite(self._runner, self._listener)
        asyncio.run_coroutine_threadsafe(site.start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @web.middleware
    async def _keep_headers(self, request, handler):
        self.headers.append(dict(request.headers))
        return await handler(request)

    async def _complete(self, request):
        body = await request.json()
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        self.requests.append(body)
        if key != KEY:
            return _error(401, f"Incorrect API key provided: {key}.")
        if body["model"] != MODEL:
            return _error(404, f"The model `{body['model']}` does not exist.")
        step = self.script(body)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            async with self._busy if step.one_at_a_time else nullcontext():
                await asyncio.sleep(step.delay)
            while step.gate and not step.gate.is_set():
                await asyncio.sleep(0.02)
        finally:
            self.in_flight -= 1
        if step.body:
            return web.json_response(step.body, status=step.status, headers=step.headers)
        if step.status != 200:
            self.refused += 1
            return _error(step.status, step.text, step.headers)
        usage = {"prompt_tokens": words(body), "completion_tokens": len((step.text or "").split())}
        self.tokens.update(usage)
        self.replied.append((time.monotonic(), body, step))
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": step.text, **step.message},
            "finish_reason": "length" if step.cut_off else step.finish_reason,
        }
        reply = {"id": "1", "object": "chat.completion", "model": MODEL, "choices": [choice]}
        if step.counts_tokens:
            reply["usage"] = step.usage or usage
        return web.json_response(reply, headers=step.headers)


def _error(status, message, headers=None):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)
