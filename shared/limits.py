"""What is known of a return or a metric before any player has been evaluated."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Limits:
    """An interval needs these to leave room for an episode unlike any in its sample."""

    bounds: tuple[float, float] | None = None
    """The least and the greatest value, where they were declared."""
    random: float | None = None
    """The mean under random play, where it was measured."""

    def negated(self) -> "Limits":
        """The limits of the same number with its sign reversed."""
        return Limits(
            bounds=None if self.bounds is None else (-self.bounds[1], -self.bounds[0]),
            random=None if self.random is None else -self.random,
        )


RATE = Limits(bounds=(0.0, 1.0))


def stated_limits(players: Sequence[Mapping[str, Any]]) -> list[str]:
    """Sentences on the unseen episode that the intervals of these graded players allow for."""
    start = "Intervals allow for an unseen episode with"
    sentences = []
    floors = [each["return_floor"] for each in players if each.get("return_floor") is not None]
    if floors:
        ends = dict.fromkeys(f"{end:z,.6g}" for end in (min(floors), max(floors)))
        sentences.append(f"{start} a return as low as {' to '.join(ends)}.")
    metrics: dict[str, list[float]] = defaultdict(list)
    for player in players:
        for name, grade in player.get("metrics", {}).items():
            metrics[name] += [grade["floor"], grade["ceiling"]] if "floor" in grade else []
    for name, limits in metrics.items():
        if limits and (min(limits), max(limits)) != RATE.bounds:
            sentences.append(f"{start} {name} from {min(limits):z,.6g} to {max(limits):z,.6g}.")
    return sentences
