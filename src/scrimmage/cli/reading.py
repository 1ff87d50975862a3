"""The options that say how to read a checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from scrimmage.cli.options import option


def _flag(help_: str, *names: str, **settings: Any) -> Any:
    return option(help_, *names, panel="Checkpoints", **settings)


@dataclass
class Reading:
    vecnormalize: Annotated[Path | None, _flag("VecNormalize statistics.")] = None

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}
