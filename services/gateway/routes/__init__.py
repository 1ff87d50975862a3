"""The routes of the public API, one resource a module."""
