"""A session as a Gymnasium environment, or as a vector of them."""

import copy
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from scrimmage.client.live.adapter import (
    METADATA,
    NOT_INFO,
    OnIllegal,
    SessionAdapter,
    conform,
    pick,
)
from scrimmage.client.live.sessions import Session
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.live_steps import TimeStep

Info = dict[str, Any]


class _Forking:
    """`copy.deepcopy` forks the session."""

    _adapter: SessionAdapter

    @property
    def session(self) -> Session:
        return self._adapter.session

    def action_masks(self) -> NDArray[np.bool_]:
        return self._adapter.action_masks()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self.session)] = self.session.fork().close_when_dropped()
        fork = memo[id(self)] = copy.copy(self)
        vars(fork).update(copy.deepcopy(vars(self), memo))
        return fork


class LiveEnv(_Forking, gymnasium.Env[Any, Any]):
    """Made by `Client.make`. `info` has the environment's own notes and the time step's fields."""

    metadata = METADATA

    def __init__(self, session: Session, render_mode: str | None, on_illegal: OnIllegal) -> None:
        self._adapter = SessionAdapter(session, render_mode, on_illegal)
        self.render_mode = render_mode
        self.observation_space = self._adapter.observation_space
        self.action_space = self._adapter.action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        _refuse(options)
        return self._observation_and_info(self.session.reset(seed))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        time_step = self._adapter.step(action)
        observation, info = self._observation_and_info(time_step)
        return observation, time_step.reward, time_step.terminated, time_step.truncated, info

    def render(self) -> Any:
        return self._adapter.render(self.render_mode)

    def close(self) -> None:
        self.session.close()

    def _observation_and_info(self, time_step: TimeStep) -> tuple[Any, Info]:
        self._adapter.time_step = time_step
        info = time_step.get("info", {}) | _fields(time_step)
        return conform(self.observation_space, time_step.observation), info


class LiveVectorEnv(_Forking, VectorEnv[Any, Any, Any]):
    """Made by `Client.make_vec`."""

    def __init__(self, session: Session, render_mode: str | None, on_illegal: OnIllegal) -> None:
        self._adapter = SessionAdapter(session, render_mode, on_illegal)
        self.render_mode = render_mode
        self.num_envs = session.document["num_envs"]
        mode = AutoresetMode[session.document["autoreset"].upper()]
        self.metadata = METADATA | {"autoreset_mode": mode}
        self.single_observation_space = self._adapter.observation_space
        self.single_action_space = self._adapter.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed if isinstance(seed, int) else None)
        options = dict(options or {})
        mask = options.pop("reset_mask", None)
        _refuse(options)
        return self._observation_and_info(self.session.reset(seed, mask=mask))

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        time_step = self._adapter.step(actions)
        observations, info = self._observation_and_info(time_step)
        return observations, time_step.reward, time_step.terminated, time_step.truncated, info

    def render(self) -> Any:
        frames = self._adapter.render(self.render_mode)
        return frames and tuple(frames)

    def close_extras(self, **_: Any) -> None:
        self.session.close()

    def _observation_and_info(self, time_step: TimeStep) -> tuple[Any, Info]:
        self._adapter.time_step = time_step
        info = self._info(time_step, None)
        if final := time_step.get("final"):
            slots = final["slots"]
            last = conform(self.observation_space, final["observation"])
            info["final_obs"] = np.empty(self.num_envs, object)
            for row, slot in enumerate(slots.tolist()):
                info["final_obs"][slot] = pick(last, row)
            info["final_info"] = self._info(TimeStep.of(final), slots)
            info["_final_obs"] = info["_final_info"] = info["final_info"]["_turn"]
        return conform(self.observation_space, time_step.observation), info

    def _info(self, time_step: TimeStep, slots: NDArray[np.int64] | None) -> Info:
        """As Gymnasium has it: a column for each key, and under `_key` where it holds a value."""
        info: Info = {}
        for row, own in enumerate(time_step.get("info", ())):
            self._add_info(info, own, row if slots is None else slots[row])
        present = np.zeros(self.num_envs, np.bool_)
        present[slice(None) if slots is None else slots] = True
        for key, values in _fields(time_step).items():
            column = np.fromiter(values, object) if isinstance(values, list) else values
            if slots is not None:
                values = column
                column = np.zeros((self.num_envs, *column.shape[1:]), column.dtype)
                column[slots] = values
            info[key] = column
            info[f"_{key}"] = present
        return info


def _fields(time_step: TimeStep) -> Info:
    fields = {k: v for k, v in time_step.items() if k not in NOT_INFO and v is not None}
    if "action_mask" in fields:
        fields["action_mask"] = fields["action_mask"].astype(np.int8)  # As `Space.sample` takes it.
    return fields


def _refuse(options: Info | None) -> None:
    if options:
        message = (
            f"reset takes no option {min(options)!r}. Set `task` or `env_args` when making it."
        )
        raise ScrimmageError("bad_option", message)
