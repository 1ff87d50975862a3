"""A request's body as JSON, in which numpy's and torch's numbers are plain ones."""

import json
from typing import Any

from scrimmage.shared.contracts.errors import ScrimmageError


def encode(value: Any) -> bytes:
    def plain(item: Any) -> Any:
        if not hasattr(item, "tolist"):
            raise TypeError(f"{item!r} is not JSON")
        return item.tolist()

    try:
        return json.dumps(value, allow_nan=False, default=plain).encode()
    except (TypeError, ValueError) as error:
        raise ScrimmageError("invalid_request", f"The request cannot be sent: {error}.") from None
