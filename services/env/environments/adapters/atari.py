"""Atari as Stable-Baselines3's `AtariWrapper` shows it, but whole games and unclipped rewards."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.arguments import bad_arguments
from scrimmage.services.env.environments.adapters.batch import missing_dependency

SKIP = 4
SIZE = 84
MAX_NOOPS = 30
MAX_FRAMES = 108_000
"""Half an hour of play: the usual limit."""

Frame = NDArray[np.uint8]


def is_atari(env: gymnasium.Env[Any, Any]) -> bool:
    return hasattr(env.unwrapped, "ale")


def limits(env: gymnasium.Env[Any, Any]) -> dict[str, Any]:
    """Emulating is so slow that a larger batch would be no faster."""
    game: Any = env.unwrapped
    frames = game.ale.getInt("max_num_frames_per_episode") or MAX_FRAMES
    skip = int(np.min(getattr(game, "_frameskip", 1)))
    return {"max_steps": -(-frames // skip), "max_slots": 16}


class AtariFrames(gymnasium.Wrapper[Frame, int, Frame, int]):
    """Random no-ops and FIRE at the start; then each action is held for four frames, and the
    brighter of the last two is shown in grey, `[84, 84, 1]`."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        try:
            import cv2
        except ImportError:
            raise missing_dependency("The 'atari' wrap", "scrimmage[atari]") from None
        cv2.setNumThreads(0)
        self._cv2 = cv2
        shape = env.observation_space.shape or ()
        if len(shape) != 3:
            raise bad_arguments("the 'atari' wrap needs colour frames. Leave out 'obs_type'.")
        self._last_two = np.zeros((2, *shape), np.uint8)
        game: Any = env.unwrapped
        self._fires = "FIRE" in game.get_action_meanings()
        self.observation_space = gymnasium.spaces.Box(0, 255, (SIZE, SIZE, 1), np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Frame, dict[str, Any]]:
        self._last_two[:] = 0
        screen, info = self._idle_start(seed)
        for action in (1, 2) if self._fires else ():
            screen, _, terminated, truncated, info = self._hold(action)
            if terminated or truncated:
                self._idle_start(seed)
        return self._shrink(screen), info

    def step(self, action: int) -> tuple[Frame, float, bool, bool, dict[str, Any]]:
        screen, reward, terminated, truncated, info = self._hold(action)
        return self._shrink(screen), reward, terminated, truncated, info

    def _idle_start(self, seed: int | None) -> tuple[Frame, dict[str, Any]]:
        screen, info = self.env.reset(seed=seed)
        for _ in range(self.unwrapped.np_random.integers(1, MAX_NOOPS + 1)):
            screen, _, terminated, truncated, info = self.env.step(0)
            if terminated or truncated:
                screen, info = self.env.reset(seed=seed)
        return screen, info

    def _hold(self, action: int) -> tuple[Frame, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for left in reversed(range(SKIP)):
            screen, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if left < 2:
                self._last_two[left] = screen
            if terminated or truncated:
                break
        return np.maximum(*self._last_two), total, terminated, truncated, info

    def _shrink(self, screen: Frame) -> Any:
        cv2 = self._cv2
        grey = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, (SIZE, SIZE), interpolation=cv2.INTER_AREA)[..., None]
