"""The child's side: it imports foreign code, holds its environments and answers the worker."""

import faulthandler
import gc
import os
import socket
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments import trees
from scrimmage.services.env.environments.adapters import library
from scrimmage.services.env.environments.adapters.batch import (
    SLOT,
    AdapterBatch,
    EnvFactory,
)
from scrimmage.services.env.environments.contract import Frame, SlotError
from scrimmage.services.env.environments.isolation import protocol
from scrimmage.services.env.environments.isolation.opened_files import ReportingChannel
from scrimmage.services.env.environments.isolation.play_protocol import PlayShards
from scrimmage.services.env.environments.isolation.protocol import ChildReply, copy_rows
from scrimmage.services.env.environments.isolation.watched import WatchedEnv, explain
from scrimmage.services.env.environments.plugins import sources
from scrimmage.services.env.environments.plugins.registry import BOTS, ENVIRONMENTS, install
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.calls import Call, ListEnvs

_REQUEST_TYPES = vars(protocol) | {"ListEnvs": ListEnvs, "PlayShards": PlayShards}


def serve(channel_descriptor: int, frames_descriptor: int) -> None:
    """Answer requests until the worker closes the channel."""
    faulthandler.enable(all_threads=False)
    # At the default threshold one batch's results set off collections that scan every slot.
    gc.set_threshold(20_000)
    gc.freeze()
    gc.enable()
    for descriptor in (channel_descriptor, frames_descriptor):
        os.set_inheritable(descriptor, False)
    shared = protocol.SharedFrames(frames_descriptor)
    AdapterBatch.progress = shared.progress
    channel = ReportingChannel(socket.socket(fileno=channel_descriptor))
    server = EnvServer(channel, shared)
    with suppress(ConnectionError):
        while channel.receive():
            for name, fields in channel.inbox:
                channel.send(server.reply(wire.read(_REQUEST_TYPES[name], fields)))
    for handle in list(server.envs):
        server.reply(protocol.CloseEnv(handle))


class ServedEnv(NamedTuple):
    env: WatchedEnv
    shared_frame: Frame
    actions: NDArray[Any]
    request: protocol.MakeEnv
    reasons_sent: list[str]


class EnvServer:
    def __init__(self, channel: protocol.ChildChannel, shared: protocol.SharedFrames) -> None:
        self._channel, self._shared = channel, shared
        self.envs: dict[int, ServedEnv] = {}
        self._kept: ServedEnv | None = None
        self._handles = count()
        self._factory = lru_cache(maxsize=64)(_find)

    def reply(self, request: Call[Any]) -> ChildReply:
        AdapterBatch.progress[SLOT] = 0
        try:
            return ChildReply(self._answer(request))
        except ScrimmageError as error:
            return ChildReply(error=list(error.args))
        except SlotError as error:
            return ChildReply(slot_error=(int(error.slot), error.cause))
        except (Exception, SystemExit) as error:
            cause = f"it raised {explain(error)}"
            return ChildReply(slot_error=(max(AdapterBatch.progress[SLOT], 0), cause))
        finally:
            AdapterBatch.progress[SLOT] = protocol.NOT_BEGUN

    def _answer(self, request: Call[Any]) -> Any:
        match request:
            case protocol.SlotsRequest():
                return self._answer_for_slots(request)
            case protocol.LoadPlugins(plugins, digest):
                return _load(plugins, digest)
            case ListEnvs():
                return library.entries()
            case protocol.FindEnv(choice_json):
                return found.spec if (found := self._factory(choice_json)) else None
            case protocol.WalkGame(choice_json):
                return _walk(self._factory(choice_json))
            case protocol.MakeEnv():
                return self._make(request)
            case PlayShards():
                AdapterBatch.progress[SLOT] = protocol.NOT_BEGUN
                # Only a child that plays needs numba and the networks' engine.
                from scrimmage.services.env.runs.child_loop import child_loop

                child_loop(self._channel, self._shared).play(self.envs[request.handle].env, request)
            case protocol.CloseEnv(handle, keep=True):
                self._kept = self.envs.pop(handle)
            case protocol.CloseEnv(handle):
                self.envs.pop(handle).env.close()
        return None

    def _make(self, request: protocol.MakeEnv) -> protocol.EnvUpdate:
        handle, kept, self._kept = next(self._handles), self._kept, None
        if kept and kept.request == request:
            self.envs[handle] = kept._replace(reasons_sent=list(kept.env.reasons))
            return protocol.EnvUpdate(handle, kept.env.reasons)
        if kept:
            kept.env.close()
        if request.builtin:
            from scrimmage.services.env.environments import games

            env = games.make(EnvChoice.model_validate_json(request.choice_json), request.slots)
        elif found := self._factory(request.choice_json):
            env = found.make(request.slots, request.render)
        else:
            raise LookupError("the environment is no longer registered")
        width, dtype = env.spec.action_row
        actions = np.zeros((*env.frame.acting.shape, width), dtype)
        frame = Frame._make(self._shared.arrays_like(env.frame))
        self.envs[handle] = ServedEnv(WatchedEnv(env), frame, actions, request, list(env.reasons))
        return protocol.EnvUpdate(handle, env.reasons)

    def _answer_for_slots(self, request: protocol.SlotsRequest[Any]) -> Any:
        env, shared_frame, actions, made, reasons_sent = self.envs[request.handle]
        slots = _array(request.slots, np.int64)
        first = int(slots[0])
        match request:
            case protocol.StepSlots():
                shape = (len(slots), *actions.shape[1:])
                actions[slots] = np.ndarray(shape, actions.dtype, request.actions)
                env.step(slots, actions)
            case protocol.ResetSlots():
                env.reset(slots, _array(request.seeds, np.uint32))
            case protocol.ActInSlots():
                rows = _array(request.seats, np.int64), _array(request.rng_keys, np.uint64)
                return wire.pack(env.act(request.bot, slots, *rows))
            case protocol.ObserveSlots():
                env.observe(slots)
                return copy_rows([env.frame.observation], [shared_frame.observation], slots)
            case protocol.GetDetails():
                return env.details(slots)
            case protocol.GetWords():
                return wire.pack(env.words(first, request.seat))
            case protocol.RenderSlot():
                return wire.pack(env.render(first))
        new_reasons = env.reasons[len(reasons_sent) :]
        reasons_sent.extend(new_reasons)
        details = env.details(slots) if made.live else None
        copy_rows(env.frame, shared_frame, slots)
        return protocol.EnvUpdate(request.handle, new_reasons, details)


def _load(plugins: list[str], digest: str) -> protocol.Manifest:
    if sources.digest(plugins) != digest:
        message = "A plug-in was edited after the worker started. Restart the worker."
        raise ScrimmageError("plugin_changed", message, 409)
    for source in plugins:
        try:
            install(source)
        except (Exception, SystemExit) as error:
            message = f"The plug-in {source} could not be loaded: {explain(error)}"
            raise ScrimmageError("bad_plugin", message) from None
    return protocol.Manifest(list(ENVIRONMENTS), list(BOTS))


def _find(choice_json: str) -> EnvFactory | None:
    choice = EnvChoice.model_validate_json(choice_json)
    try:
        return library.find(choice)
    except ScrimmageError:
        raise
    except Exception as error:
        cause = explain(error)
        if isinstance(error, ImportError) or type(error).__name__ == "DependencyNotInstalled":
            if error.__cause__:  # An installed but broken package is often called missing.
                cause += f", because of {explain(error.__cause__)}"
            message = f"{choice.id} needs a package that the env workers lack. Install it: {cause}"
            raise ScrimmageError("missing_dependency", message) from None
        if choice.args:
            message = f"{choice.id} could not be made with the arguments {choice.args}: {cause}"
            raise ScrimmageError("bad_env_args", message) from None
        raise ScrimmageError("env_failed", f"{choice.id} could not be made: {cause}", 422) from None


def _walk(found: EnvFactory | None) -> bytes:
    assert found, "the environment has been described"
    if found.walker is None:
        raise trees.not_walkable(found.spec, "it can be played, but its states cannot be listed")
    return wire.dump(trees.walk(found.walker()))


def _array(data: bytes, dtype: type[np.generic]) -> NDArray[Any]:
    return np.frombuffer(bytearray(data), dtype)
