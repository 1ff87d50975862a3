"""Turns observation rows into a network's inputs, as its training wrappers did."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.policies.networks import Description, Input
from scrimmage.shared.networks.description import Tensors
from scrimmage.shared.networks.fit import Source


class Feature:
    """Makes one input. Its earlier frames, oldest first, lie in `history` of each state row."""

    def __init__(
        self, network: Description, given: Input, source: Source, statistics: Tensors, offset: int
    ) -> None:
        self._given = given
        self._source = source
        self.reads_masks = source.columns is None
        self._frames = network.frames(given)
        self._frame_shape = (-1, *network.frame_shape(given))
        self._history_dtype, size = network.history(given)
        self.history = slice(offset, offset + size)
        self._scales_frames = self._scales_stack = False
        if given.normalization:
            self._mean = statistics[f"{given.normalization.name}.mean"]
            self._std = statistics[f"{given.normalization.name}.std"]
            self._clip = given.normalization.clip
            self._scales_stack = self._mean.shape == given.shape
            self._scales_frames = not self._scales_stack
        if source.one_hot:
            leaves = list(source.space.leaves())
            kinds = [leaf.kind in ("Discrete", "MultiDiscrete") for leaf in leaves]
            self._discrete = np.repeat(kinds, [leaf.size for leaf in leaves])
            self._widths = np.where(self._discrete, source.space.choices, 1)
            starts = np.repeat(np.cumsum(self._widths) - self._widths, self._widths)
            lows = np.repeat(source.space.bounds[0] * (not given.ignores_start), self._widths)
            self._values = lows + np.arange(len(starts)) - starts
            self._is_flag = np.repeat(self._discrete, self._widths)

    def __call__(
        self,
        observations: NDArray[Any],
        masks: NDArray[np.bool_] | None,
        states: NDArray[np.uint8] | None,
    ) -> NDArray[np.float32]:
        """The input `[rows, *shape]`. The newest frame is added to `states` in place."""
        source = self._source
        if source.columns is not None:
            values = observations[:, source.columns]
        elif masks is not None:
            values = masks[:, : self._given.size]
        else:
            values = np.ones((len(observations), self._given.size))
        if source.one_hot:
            values = np.repeat(values, self._widths, axis=1)
            values = np.where(self._is_flag, values == self._values, values)
        if source.transposed:
            values = values.reshape(-1, *source.space.shape).transpose(0, 3, 1, 2)
        else:
            values = values.reshape(self._frame_shape)
        if self._scales_frames:
            values = self._normalized(values)
        if self._frames > 1 and states is not None:
            values = self._stacked(values, states)
        if self._scales_stack:
            values = self._normalized(values)
        values = np.ascontiguousarray(values, np.float32)
        return values / np.float32(255) if self._given.pixels else values

    def _normalized(self, values: NDArray[Any]) -> NDArray[np.float64]:
        scaled = values - self._mean
        scaled /= self._std
        return scaled.clip(-self._clip, self._clip, out=scaled)

    def _stacked(self, frame: NDArray[Any], states: NDArray[np.uint8]) -> NDArray[Any]:
        axis = 1 if self._given.channels_first else frame.ndim - 1
        shape = list(frame.shape)
        shape[axis] *= self._frames - 1
        earlier = states[:, self.history].view(self._history_dtype).reshape(shape)
        stack = np.concatenate([earlier, frame], axis, dtype=earlier.dtype, casting="unsafe")
        kept = stack[(*[slice(None)] * axis, slice(frame.shape[axis], None))]
        states[:, self.history] = np.ascontiguousarray(kept).reshape(len(frame), -1).view(np.uint8)
        return stack
