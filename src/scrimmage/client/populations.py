"""Sending populations, and reading trajectories."""

import io
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scrimmage.client.http import Http
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests.populations import PackedWeights

Columns = dict[str, NDArray[Any]]


def packed(weights: ArrayLike) -> dict[str, Any]:
    """The `weights` of a request."""
    try:
        return PackedWeights.of(np.asarray(weights, float)).model_dump()
    except (TypeError, ValueError):
        message = "The weights must be an array of numbers, with a row for each candidate."
        raise ScrimmageError("invalid_request", message) from None


async def read_npz(http: Http, path: str) -> Columns:
    async with http.open("GET", path) as response:
        with np.load(io.BytesIO(await response.read())) as columns:
            return dict(columns)
