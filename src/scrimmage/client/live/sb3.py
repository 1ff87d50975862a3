"""A session as a Stable-Baselines3 VecEnv."""

import time
from typing import Any

import numpy as np
from gymnasium.spaces import MultiDiscrete
from numpy.typing import NDArray
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from scrimmage.client.live.adapter import METADATA, OnIllegal, SessionAdapter, conform, pick
from scrimmage.client.live.sessions import Session
from scrimmage.shared.contracts.environments.gym_spaces import to_gymnasium
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.messages.live_steps import TimeStep

_FINAL_FIELDS = ("side", "seed", "opponent", "opponent_id")


class LiveVecEnv(VecEnv):
    """Made by `Client.make_sb3`. It serves masks, and reports episodes as a Monitor would.

    The `info` of an episode's last step also has its `reason`, `winner`, `side` and `opponent`.
    """

    def __init__(self, session: Session, render_mode: str | None, on_illegal: OnIllegal) -> None:
        self.session = session
        self.render_mode = render_mode
        self._adapter = adapter = SessionAdapter(session, render_mode, on_illegal)
        actions = adapter.action_space
        if isinstance(actions, MultiDiscrete):  # Stable-Baselines3 takes these with one axis only.
            actions = MultiDiscrete(actions.nvec.ravel(), start=actions.start.ravel())
        # Stable-Baselines3 cannot hold text, so it gets the other parts of a Dict.
        seen = Space.from_json(session.document.observation_space)
        observations = to_gymnasium(seen.without_text or seen)
        super().__init__(session.document["num_envs"], observations, actions)
        self.metadata = METADATA
        self._steps = np.zeros(self.num_envs, np.int64)
        self._began = time.monotonic()

    def reset(self) -> Any:
        seeds = [seed and seed % 2**32 for seed in self._seeds]
        time_step = self._adapter.time_step = self.session.reset(seeds)
        self._reset_seeds()
        self._reset_options()
        self._steps[:] = 0
        self.reset_infos = self._infos(time_step)
        return conform(self.observation_space, time_step.observation)

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = np.reshape(
            actions, (self.num_envs, *(self._adapter.action_space.shape or ()))
        )

    def step_wait(self) -> VecEnvStepReturn:
        time_step = self._adapter.step(self._actions)
        self._steps += 1
        infos = self._infos(time_step)
        if time_step.final:
            self._add_endings(time_step, time_step.final, infos)
        observations = conform(self.observation_space, time_step.observation)
        dones = time_step.terminated | time_step.truncated
        return observations, time_step.reward.astype(np.float32), dones, infos

    def action_masks(self) -> NDArray[np.bool_]:
        return self._adapter.action_masks()

    def get_images(self) -> list[Any]:
        return self._adapter.render("rgb_array")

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

    def _infos(self, time_step: TimeStep) -> list[dict[str, Any]]:
        if "info" not in time_step:
            return [{} for _ in range(self.num_envs)]
        details = zip(time_step.info, time_step.moves, time_step.events, strict=True)
        return [own | {"moves": moves, "events": events} for own, moves, events in details]

    def _add_endings(
        self, time_step: TimeStep, final: dict[str, Any], infos: list[dict[str, Any]]
    ) -> None:
        seconds = round(time.monotonic() - self._began, 6)
        last = conform(self.observation_space, final["observation"])
        for row, slot in enumerate(final["slots"].tolist()):
            info = infos[slot]
            winner = int(time_step.winner[slot])
            if "info" in final:
                self.reset_infos[slot] = time_step.info[slot]
                info = infos[slot] = final["info"][row] | {k: info[k] for k in ("moves", "events")}
            info |= {key: final[key][row] for key in _FINAL_FIELDS if final[key] is not None}
            info["reason"] = time_step.reason[slot]
            info["winner"] = None if winner < 0 else winner
            info["terminal_observation"] = pick(last, row)
            info["TimeLimit.truncated"] = bool(time_step.truncated[slot])
            length = int(self._steps[slot])
            info["episode"] = {"r": float(final["return"][row]), "l": length, "t": seconds}
        self._steps[final["slots"]] = 0
