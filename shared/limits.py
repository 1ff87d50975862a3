"""What is known of a return or a metric before any player has been evaluated."""

from dataclasses import dataclass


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
