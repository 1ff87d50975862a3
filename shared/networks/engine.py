"""What an engine is: the forward pass of one network, and nothing else.

`Network` makes the inputs beforehand. Afterwards it has one `Sampler` apply masks and choose the
actions, so that every engine and device chooses in the same way.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Forward(NamedTuple):
    """The result of a forward pass."""

    outputs: NDArray[Any]
    """`[rows, width]`: logits, probabilities, Q-values, a Gaussian's parameters, or actions."""
    value: Floats | None = None
    """`[rows]`: the network's estimate of each state's value, if it makes one."""
    memory: Floats | None = None
    """`[rows, memory]`: the next memory, if the network has any."""


class Engine(Protocol):
    def forward(self, inputs: list[Floats], memory: Floats | None) -> Forward:
        """Each of `inputs` is `[rows, ...]`, and `memory` is `[rows, memory]`."""
