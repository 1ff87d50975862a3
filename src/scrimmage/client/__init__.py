"""The Python client: `AsyncClient`, and `Client`, which has the same shape and blocks."""
