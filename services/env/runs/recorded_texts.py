"""Takes the text out of recorded rows, since its padding would make a recording huge."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.environments.spaces import Space


class TextSplitter:
    """Splits the observations or the actions of a batch into numbers and strings."""

    def __init__(self, seat_spaces: Sequence[Space]) -> None:
        self._seat_spaces = seat_spaces
        self._keys = list(dict.fromkeys(keys for space in seat_spaces for keys in space.text_parts))
        numbers = [space.without_text for space in seat_spaces if space.without_text]
        self._width = max((space.size for space in numbers), default=0)
        self._dtype = np.result_type(np.bool_, *(space.row_dtype for space in numbers))

    def split(self, rows: NDArray[Any], seats: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The rows without their text, and their strings `[rows, texts]`."""
        if not self._keys:
            return rows, np.empty((len(rows), 0), object)
        numbers = np.zeros((len(rows), self._width), self._dtype)
        strings = np.full((len(rows), len(self._keys)), "", object)
        for seat, space in enumerate(self._seat_spaces):
            own = np.flatnonzero(seats == seat)
            numbers[own, : len(space.number_columns)] = space.numbers_in(rows[own])
            for keys, (columns, leaf) in space.text_parts.items():
                strings[own, self._keys.index(keys)] = leaf.unpack(rows[own, columns])
        return numbers, strings

    def named(self, name: str, strings: NDArray[Any]) -> dict[str, list[str]]:
        """Each column of `strings`, under a name such as `observations.mission`."""
        names = [".".join([name, *map(str, keys)]) for keys in self._keys]
        return dict(zip(names, strings.T.tolist(), strict=True))
