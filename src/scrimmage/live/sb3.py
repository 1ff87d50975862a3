"""A session as a Stable-Baselines3 VecEnv."""

import time
from typing import Any

import numpy as np
from gymnasium.spaces import MultiDiscrete
from numpy.typing import NDArray
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from scrimmage.live.adapter import METADATA, OnIllegal, SessionAdapter, conform, pick
from scrimmage.live.sessions import Position, Session

_OF_AN_ENDING = ("side", "seed", "opponent", "opponent_id")


class LiveVecEnv(VecEnv):
    """Made by `Client.make_sb3`. It serves masks, and reports episodes as a Monitor would.

    The `info` of an episode's last step also has its `reason`, `winner`, `side` and `opponent`.
    """

    def __init__(self, session: Session, render_mode: str | None, on_illegal: OnIllegal) -> None:
        self.session, self.render_mode = session, render_mode
        self._face = face = SessionAdapter(session, render_mode, on_illegal)
        actions = face.action_space
        if isinstance(actions, MultiDiscrete):  # Stable-Baselines3 takes these with one axis only.
            actions = MultiDiscrete(actions.nvec.ravel(), start=actions.start.ravel())
        super().__init__(session.document["num_envs"], face.observation_space, actions)
        self.metadata = METADATA
        self._steps = np.zeros(self.num_envs, np.int64)
        self._began = time.monotonic()

    def reset(self) -> Any:
        seeds = [seed and seed % 2**32 for seed in self._seeds]
        position = self._face.position = self.session.reset(seeds)
        self._reset_seeds()
        self._reset_options()
        self._steps[:] = 0
        self.reset_infos = self._infos(position)
        return conform(self.observation_space, position["observation"])

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = np.reshape(actions, (self.num_envs, *(self._face.action_space.shape or ())))

    def step_wait(self) -> VecEnvStepReturn:
        position = self._face.step(self._actions)
        self._steps += 1
        infos = self._infos(position)
        if position["final"]:
            self._add_endings(position, infos)
        observations = conform(self.observation_space, position["observation"])
        dones = position["terminated"] | position["truncated"]
        return observations, position["reward"].astype(np.float32), dones, infos

    def action_masks(self) -> NDArray[np.bool_]:
        return self._face.action_masks()

    def get_images(self) -> list[Any]:
        return self._face.render("rgb_array")

    def close(self) -> None:
        self.session.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"The environments are remote: pass {attr_name} in `env_args`.")

    def env_method(
        self, method_name: str, *_: Any, indices: VecEnvIndices = None, **__: Any
    ) -> Any:
        if method_name != "action_masks":
            raise AttributeError(f"The environments are remote, and have no {method_name}().")
        masks = self.action_masks()
        return masks if indices is None else masks[list(self._get_indices(indices))]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _infos(self, position: Position) -> list[dict[str, Any]]:
        if "info" not in position:
            return [{} for _ in range(self.num_envs)]
        details = zip(position["info"], position["moves"], position["events"], strict=True)
        return [own | {"moves": moves, "events": events} for own, moves, events in details]

    def _add_endings(self, position: Position, infos: list[dict[str, Any]]) -> None:
        final, seconds = position["final"], round(time.monotonic() - self._began, 6)
        last = conform(self.observation_space, final["observation"])
        for row, slot in enumerate(final["slots"].tolist()):
            info, winner = infos[slot], int(position["winner"][slot])
            if "info" in final:
                self.reset_infos[slot] = position["info"][slot]
                info = infos[slot] = final["info"][row] | {k: info[k] for k in ("moves", "events")}
            info |= {key: final[key][row] for key in _OF_AN_ENDING if final[key] is not None}
            info["reason"], info["winner"] = (
                position["reason"][slot],
                None if winner < 0 else winner,
            )
            info["terminal_observation"] = pick(last, row)
            info["TimeLimit.truncated"] = bool(position["truncated"][slot])
            length = int(self._steps[slot])
            info["episode"] = {"r": float(final["return"][row]), "l": length, "t": seconds}
        self._steps[final["slots"]] = 0
