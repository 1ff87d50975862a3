"""Refuses arguments of the wrong kind, before anything is built from them."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from scrimmage.client.uploads import FILE_SUFFIXES
from scrimmage.local.environments import is_environment
from scrimmage.local.policies import is_module, required_arguments
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.names import parse_name

_BY_POSITION = "A policy is given without a keyword: scrimmage.{call}."
_FOREIGN_KEYWORDS = {
    "policy": _BY_POSITION,
    "model": _BY_POSITION,
    "deterministic": 'Pass actions="greedy" or actions="sample".',
}
"""What to write in place of the keywords that users of Stable-Baselines3 try first."""


def check_arguments(call: str, env: Any, policies: list[Any], options: Mapping[str, Any]) -> None:
    """`call` shows the call that works, such as `evaluate(env, policy)`."""
    if _is_policy(env, [*(options.get("env_args") or ()), "task"]):
        message = (
            f"The first argument must be the environment, and {_shown(env)} looks like a policy. "
            f"Are the arguments swapped? Call scrimmage.{call}."
        )
        raise ScrimmageError("swapped_arguments", message)
    if not (isinstance(env, str) or callable(env) or is_environment(env)):
        message = (
            f"The first argument, {_shown(env)}, is no environment. Call scrimmage.{call}, where "
            "env is an id, a Gymnasium or PettingZoo environment, or a class or function that "
            "makes one."
        )
        raise ScrimmageError("unsupported_env", message)
    for name in sorted(_FOREIGN_KEYWORDS.keys() & options.keys()):
        message = f"There is no option {name!r}. {_FOREIGN_KEYWORDS[name].format(call=call)}"
        raise ScrimmageError("invalid_request", message)
    if not policies:
        message = f"No policy was given. Call scrimmage.{call}."
        raise ScrimmageError("wrong_policy_count", message)
    for policy in policies:
        _check_policy(call, policy)


def _check_policy(call: str, policy: Any) -> None:
    if is_environment(policy):
        message = (
            f"{_shown(policy)} is an environment, where a policy should be. The environment "
            f"comes first: scrimmage.{call}."
        )
        raise ScrimmageError("swapped_arguments", message)
    if isinstance(policy, int | float | None):
        message = (
            f"{policy!r} is no policy. Options are keywords, as in "
            f"scrimmage.{call.removesuffix(')')}, seed=1)."
        )
        raise ScrimmageError("bad_policy", message)
    if isinstance(policy, Mapping) and all(map(_names_a_policy, policy.values())):
        message = (
            "A dict of policies can only be ranked: scrimmage.rank(env, policies). Otherwise give "
            f"each one by itself: scrimmage.{call}."
        )
        raise ScrimmageError("bad_policy", message)
    if hasattr(policy, "act") and not callable(policy):
        name = type(policy).__name__
        message = (
            f"One {name} object would be shared by all episodes. Pass the class {name}, which is "
            "built for each episode, or the method `agent.act` if it keeps no state between steps."
        )
        raise ScrimmageError("bad_policy", message)


def _names_a_policy(value: Any) -> bool:
    """Whether a dict's value is a policy, and not a tensor of a state_dict."""
    return isinstance(value, str | os.PathLike) or callable(value) or hasattr(value, "predict")


def _is_policy(env: Any, env_args: list[str]) -> bool:
    if isinstance(env, str):
        return env.endswith(FILE_SUFFIXES) or parse_name(env).reserved or _is_folder(env)
    if is_environment(env):
        return False
    if isinstance(env, os.PathLike | list | tuple | Mapping) or is_module(env):
        return True
    if inspect.isclass(env):
        return hasattr(env, "act") and not hasattr(env, "step")
    if callable(env):
        return bool(set(required_arguments(env) or ()).difference(env_args))
    return hasattr(env, "predict") or hasattr(env, "act")


def _is_folder(name: str) -> bool:
    """A bare name is taken as an id, since a folder may be named after its environment."""
    return os.sep in name and ":" not in name and os.path.isdir(name)  # noqa: PTH112


def _shown(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return repr(os.fspath(value))
    return getattr(value, "__name__", "None" if value is None else f"this {type(value).__name__}")
