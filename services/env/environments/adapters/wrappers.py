"""The wrappers that a request may name. A name is only ever looked up, here or among plug-ins'."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium

from scrimmage.services.env.environments.adapters.arguments import check_arguments
from scrimmage.services.env.environments.adapters.atari import AtariFrames
from scrimmage.services.env.environments.adapters.batch import missing_dependency
from scrimmage.services.env.environments.adapters.zoo_wrappers import (
    ObservationHistory,
    TimeFeature,
)
from scrimmage.services.env.environments.plugins.wrappers import WRAPPERS
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.environments.wrappers import (
    ATARI,
    WrapperCall,
    parse_wrappers,
    short_name,
)
from scrimmage.shared.contracts.errors import ScrimmageError, suggest


def _clip_action(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    """Gymnasium's ClipAction with the space's bounds kept, as checkpoints scale actions to them."""
    clipped: Any = gymnasium.wrappers.ClipAction(env)
    clipped.action_space = env.action_space
    return clipped


_OURS: dict[str, Callable[..., Any]] = {
    ATARI: AtariFrames,
    "TimeFeature": TimeFeature,
    "History": ObservationHistory,
    "ClipAction": _clip_action,
}
_GYMNASIUM = (
    "AtariPreprocessing", "DelayObservation", "DiscretizeObservation", "DtypeObservation",
    "FilterObservation", "FlattenObservation", "FrameStackObservation", "GrayscaleObservation",
    "MaxAndSkipObservation", "RescaleObservation", "ReshapeObservation", "ResizeObservation",
    "DiscretizeAction", "RepeatAction", "RescaleAction", "StickyAction", "TimeAwareObservation",
    "TimeLimit",
)  # fmt: skip
_MINIGRID = (
    "DictObservationSpace", "DirectionObs", "FlatObs", "FullyObs", "ImgObs", "OneHotPartialObs",
    "RGBImgObs", "RGBImgPartialObs", "StochasticAction", "SymbolicObs", "ViewSize",
)  # fmt: skip
_OLD_ARGUMENTS = {"num_stack": "stack_size"}


class Wrapping:
    """Applies a choice's wrappers to each copy of its environment."""

    def __init__(self, choice: EnvChoice) -> None:
        self._env_id = choice.id
        calls = parse_wrappers(choice.wrap)
        self._steps = [(call, _find(call.name), _arguments(call, choice)) for call in calls]
        keys = [key for call in calls if (key := _plugin(call.name))]
        self.plugins = [WRAPPERS[key] for key in keys]
        self.plugin_names = [f"wrap:{key}" for key in keys]

    def __call__(self, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        for call, wrapper, args in self._steps:
            try:
                env = wrapper(env, **args)
                if not isinstance(env, gymnasium.Env):
                    raise TypeError(f"it gave {env!r:.80}, which is no Gymnasium environment")
            except ScrimmageError:
                raise
            except Exception as error:
                cause = f"{error!s:.500}".rstrip(".") or type(error).__name__
                message = (
                    f"{self._env_id} cannot be wrapped in {call}: {cause}. Check the wrapper's "
                    "arguments, and that `wrap=NAME` lists the innermost first."
                )
                raise ScrimmageError("bad_env_args", message, option="wrap") from None
        return env


def _plugin(name: str) -> str | None:
    """The plug-in wrapper that a name stands for. RL Zoo's configs give a class's whole path."""
    key = short_name(name.rpartition(".")[2])
    return key if key in WRAPPERS else None


def _find(name: str) -> Callable[..., Any]:
    if key := _plugin(name):
        return WRAPPERS[key].factory
    if name in _OURS:
        return _OURS[name]
    if name in _GYMNASIUM and hasattr(gymnasium.wrappers, name):
        return getattr(gymnasium.wrappers, name)
    if name in _MINIGRID:
        if not find_spec("minigrid"):
            raise missing_dependency(f"The wrapper {name}", "minigrid")
        return getattr(import_module("minigrid.wrappers"), f"{name}Wrapper")
    offered = [own for own in _GYMNASIUM if hasattr(gymnasium.wrappers, own)]
    known = [*WRAPPERS, *_OURS, *offered, *_MINIGRID]
    hint = suggest(name.rpartition(".")[2], known) or f" There are {', '.join(known)}."
    if name == "NormalizeObservation":
        hint = " Its statistics are part of a policy: pass `vecnormalize=FILE`."
    message = (
        f"There is no wrapper {name!r:.200}.{hint} A plug-in can add one with @wrapper. To play a "
        "checkpoint without the wrappers in its config.yml, pass `ignore_wrappers=True`."
    )
    raise ScrimmageError("unknown_wrapper", message, 422, "wrap")


def _arguments(call: WrapperCall, choice: EnvChoice) -> dict[str, Any]:
    check_arguments(call.args)
    if _plugin(call.name):
        return call.args
    # Gymnasium wants shapes as tuples, which JSON lacks.
    args = {
        _OLD_ARGUMENTS.get(key, key): tuple(value) if isinstance(value, list) else value
        for key, value in call.args.items()
    }
    return {"terminal_on_life_loss": choice.episodic_life} | args if call.name == ATARI else args
