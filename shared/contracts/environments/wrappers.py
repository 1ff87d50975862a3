"""How wrappers are written: `TimeFeature` or `History(horizon=4),ClipAction`, innermost first.

This is only their spelling. The env workers hold the list of those that exist.
"""

import ast
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from scrimmage.shared.contracts.arguments import arguments_of, name_of, with_arguments
from scrimmage.shared.contracts.errors import ScrimmageError

ATARI = "atari"
MAX_TEXT = 2000

_LIBRARIES = (
    "gym", "gymnasium", "stable_baselines3", "sb3_contrib", "rl_zoo3", "utils", "minigrid",
    "gym_minigrid",
)  # fmt: skip
"""A class from one of these goes by its short name. `utils` is the zoo's old name."""
_OTHER_NAMES = {
    "Atari": ATARI,
    "FrameStack": "FrameStackObservation",
    "GrayScaleObservation": "GrayscaleObservation",
    "YAMLCompatResizeObservation": "ResizeObservation",
    "HistoryWrapperObsDict": "History",
}


class WrapperCall(NamedTuple):
    name: str
    args: dict[str, Any]

    def __str__(self) -> str:
        return with_arguments(self.name, self.args)


def short_name(name: str) -> str:
    """`TimeFeature` for `sb3_contrib.common.wrappers.TimeFeatureWrapper`.

    A class from another package keeps its path, since it may only share a name with one of ours.
    """
    if "." in name and name.partition(".")[0] not in _LIBRARIES:
        return name
    short = name.rpartition(".")[2].removesuffix("Wrapper") or name
    return _OTHER_NAMES.get(short, short)


def parse_wrappers(text: str | None) -> list[WrapperCall]:
    """The wrappers that `text` lists. Nothing in it is evaluated. Raises ValueError."""
    if not text:
        return []
    _check_length(text)
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        wrappers = [
            _call(ast.unparse(node))
            for node in (tree.elts if isinstance(tree, ast.Tuple) else [tree])
        ]
    except (SyntaxError, ValueError, ScrimmageError, RecursionError, MemoryError):
        raise ValueError(
            f"a wrapper is NAME or NAME(K=V,...), as in History(horizon=4), not {text!r:.200}"
        ) from None
    # Their one spelling is parsed again later, and its quotes can make it the longer one.
    _check_length(wrap_text(wrappers) or "")
    return wrappers


def wrap_text(wrappers: Iterable[WrapperCall]) -> str | None:
    """The one spelling of these wrappers, so that equal choices compare equal."""
    return ",".join(map(str, wrappers)) or None


def other_wrappers(trained: str, played: str | None) -> str:
    return f"It was trained in the wrappers {trained}, and plays in {played}."


def _check_length(text: str) -> None:
    if len(text) > MAX_TEXT:
        raise ValueError(
            f"wrappers take at most {MAX_TEXT:,} characters, with their text in quotes"
        )


def _call(text: str) -> WrapperCall:
    if not all(map(str.isidentifier, name_of(text).split("."))):
        raise ValueError
    return WrapperCall(short_name(name_of(text)), arguments_of(text))


def _joined(given: Any) -> Any:
    is_list = isinstance(given, list | tuple) and all(isinstance(item, str) for item in given)
    return ",".join(given) if is_list else given


_TEXT = {"type": "string"}
Wrap = Annotated[
    str | None,
    BeforeValidator(_joined),
    AfterValidator(lambda text: wrap_text(parse_wrappers(text))),
    WithJsonSchema({"anyOf": [_TEXT, {"type": "array", "items": _TEXT}, {"type": "null"}]}),
]
"""A field that takes wrappers as text or as a list, and holds their `wrap_text`."""
