"""Atari as Stable-Baselines3's `AtariWrapper` shows it, but whole games and unclipped rewards."""

from typing import Any, cast

import gymnasium
import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.batch import missing_dependency

MAX_FRAMES = 108_000
"""Half an hour of play: the usual limit."""
NEW_LIFE_KEY = "new_life"
"""This is in the info of a step in which a life was lost, and the next one begun."""
NOOP = 0
_FIRE_ACTIONS = (1, 2)

Screen = NDArray[np.uint8]


def is_atari(env: gymnasium.Env[Any, Any]) -> bool:
    return hasattr(env.unwrapped, "ale")


def limits(env: gymnasium.Env[Any, Any]) -> dict[str, Any]:
    """A game's step limit and largest batch. Emulation is so slow that more slots gain nothing."""
    game: Any = env.unwrapped
    frames = game.ale.getInt("max_num_frames_per_episode") or MAX_FRAMES
    skip = int(np.min(_own_frame_skip(game) or 1))
    return {"max_steps": -(-frames // skip), "max_slots": 16}


def _own_frame_skip(game: Any) -> int | tuple[int, int] | None:
    """The frames in a step of the unwrapped game, or None if it was not made from an id."""
    return game.spec.kwargs.get("frameskip") if game.spec else None


class AtariFrames(gymnasium.Wrapper[Screen, int, Screen, int]):
    """Random no-ops and FIRE at the start; then each action is held for `frame_skip` frames, and
    the brighter of the last two is shown in grey, `[screen_size, screen_size, 1]`.

    With `terminal_on_life_loss`, a lost life is followed by a no-op and FIRE, which is what
    resetting Stable-Baselines3's wrappers does. The game goes on, and is scored whole.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        noop_max: int = 30,
        frame_skip: int = 4,
        screen_size: int = 84,
        terminal_on_life_loss: bool = True,
        clip_reward: bool = True,
        action_repeat_probability: float = 0.0,
    ) -> None:
        """The arguments are `AtariWrapper`'s. `clip_reward` affects only training."""
        super().__init__(env)
        if not is_atari(env):
            raise ValueError("it is no Atari game")
        try:
            import cv2
        except ImportError:
            raise missing_dependency("The 'atari' wrap", "scrimmage[atari]") from None
        cv2.setNumThreads(0)
        self._cv2 = cv2
        shape = env.observation_space.shape or ()
        if len(shape) != 3:
            raise ValueError("it needs colour frames, so leave out 'obs_type'")
        counts = (noop_max, frame_skip - 1, screen_size - 1)
        if not all(isinstance(count, int) and count >= 0 for count in counts):
            raise ValueError("noop_max, frame_skip and screen_size are counts")
        self.frame_skip = frame_skip
        self.episodic_life = terminal_on_life_loss
        self._noop_max = noop_max
        self._size = screen_size
        self._stickiness = float(action_repeat_probability)
        self._last_two = np.zeros((2, *shape), np.uint8)
        self._game = cast(Any, env.unwrapped)
        is_bare = type(env).__module__ == "ale_py.env" and shape[2] == 3
        is_plain = is_bare and _own_frame_skip(self._game) == 1 and not self._game.continuous
        self._ale: Any = self._game.ale if is_plain and not self._stickiness else None
        """The emulator, if nothing stands between it and this wrapper."""
        meanings = self._game.get_action_meanings()
        self._fires = "FIRE" in meanings
        if self._ale:
            by_name = {move.name: move for move in self._ale.getLegalActionSet()}
            self._moves = [by_name[meaning] for meaning in meanings]
        self._reward = 0.0
        self._lives = 0
        self._action = NOOP
        self._terminated = self._truncated = False
        self._info: dict[str, Any] = {}
        self.observation_space = gymnasium.spaces.Box(
            0, 255, (screen_size, screen_size, 1), np.uint8
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Screen, dict[str, Any]]:
        self._last_two[:] = 0
        screen = self._idle_start(seed)
        if self._fires:
            for action in _FIRE_ACTIONS:
                screen = self._hold(action)
                if self._is_over():
                    self._idle_start(seed)
        self._lives = self._game.ale.lives()
        if not self.episodic_life:  # Stored games were scored from the policy's first step.
            self._reward = 0.0
        return self._shrink(screen), self._info

    def step(self, action: int) -> tuple[Screen, float, bool, bool, dict[str, Any]]:
        screen = self._hold(action)
        if self._lost_life():
            screen = self._next_life()
            self._info = self._info | {NEW_LIFE_KEY: True}
        reward = self._reward
        self._reward = 0.0
        return self._shrink(screen), reward, self._terminated, self._truncated, self._info

    def _is_over(self) -> bool:
        return self._terminated or self._truncated

    def _lost_life(self) -> bool:
        if not self.episodic_life or self._is_over():
            return False
        before = self._lives
        self._lives = self._game.ale.lives()
        return 0 < self._lives < before

    def _next_life(self) -> Screen:
        screen = self._hold(NOOP)
        self._lives = self._game.ale.lives()
        if self._fires:
            for action in _FIRE_ACTIONS:
                if not self._is_over():
                    screen = self._hold(action)
                if self._lost_life():
                    self._hold(NOOP)
                    self._lives = self._game.ale.lives()
        return screen

    def _idle_start(self, seed: int | None) -> Screen:
        screen = self._restart(seed)
        noops = self._game.np_random.integers(1, self._noop_max + 1) if self._noop_max else 0
        for _ in range(noops):
            screen = self._frame(NOOP)
            if self._is_over():
                screen = self._restart(seed)
        return screen

    def _restart(self, seed: int | None) -> Screen:
        self._reward = 0.0
        self._action = NOOP
        self._terminated = self._truncated = False
        screen, self._info = self.env.reset(seed=seed)
        return screen

    def _hold(self, action: int) -> Screen:
        if self.frame_skip == 1:
            return self._frame(action)
        if self._ale:
            return self._emulate(action)
        for left in reversed(range(self.frame_skip)):
            screen = self._frame(action)
            if left < 2:
                self._last_two[left] = screen
            if self._terminated or self._truncated:
                break
        return np.maximum(*self._last_two)

    def _emulate(self, action: int) -> Screen:
        """`_hold`, as ale-py's vector env does it: only the screens that are shown are fetched.

        That env itself turns screens grey before it pools them, so its frames are not SB3's.
        """
        ale = self._ale
        move = self._moves[action]
        for left in reversed(range(self.frame_skip)):
            self._reward += ale.act(move, 1.0)
            if left < 2:
                ale.getScreenRGB(self._last_two[left])
            if ale.game_over():
                break
        self._terminated = ale.game_over(with_truncation=False)
        self._truncated = ale.game_truncated()
        self._info = {
            "lives": ale.lives(),
            "episode_frame_number": ale.getEpisodeFrameNumber(),
            "frame_number": ale.getFrameNumber(),
        }
        return np.maximum(*self._last_two)

    def _frame(self, action: int) -> Screen:
        if not self._stickiness or self._game.np_random.random() >= self._stickiness:
            self._action = action
        screen, reward, self._terminated, self._truncated, self._info = self.env.step(self._action)
        self._reward += float(reward)
        return screen

    def _shrink(self, screen: Screen) -> Any:
        cv2 = self._cv2
        grey = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, (self._size, self._size), interpolation=cv2.INTER_AREA)[..., None]
