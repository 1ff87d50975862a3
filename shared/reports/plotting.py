"""What all plots share."""

from importlib import import_module
from typing import Any

from scrimmage.shared.contracts.errors import ScrimmageError


def plotting(module: str) -> Any:
    """A module of the `plot` extra."""
    return optional(module, "plot")


def optional(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        message = f"This needs {package}. Install it, or Scrimmage's `{extra}` extra."
        raise ScrimmageError("missing_dependency", message) from None


def literal(text: str) -> str:
    """Users' text as matplotlib shows it unchanged."""
    return text.replace("$", r"\$")
