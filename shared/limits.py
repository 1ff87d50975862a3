"""What is known of a return or a metric before any player has been evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Limits:
    """An interval needs these to leave room for an episode unlike any in its sample."""

    bounds: tuple[float, float] | None = None
    """The least and the greatest value, where they were declared."""
    random: float | None = None
    """The mean under random play, where it was measured."""
    tasks: tuple["Limits", ...] = ()
    """For a suite, the limits within each of its tasks."""

    @property
    def are_unknown(self) -> bool:
        return self.bounds is None and self.random is None

    @property
    def task_count(self) -> int:
        return len(self.tasks) or 1

    def of_tasks(self, indices: Sequence[int]) -> "Limits":
        """The limits of some of a suite's tasks."""
        if not self.tasks:
            return self
        chosen = tuple(self.tasks[index] for index in indices)
        return chosen[0] if len(chosen) == 1 else replace(self, tasks=chosen)

    def negated(self) -> "Limits":
        """The limits of the same number with its sign reversed."""
        return Limits(
            bounds=None if self.bounds is None else (-self.bounds[1], -self.bounds[0]),
            random=None if self.random is None else -self.random,
            tasks=tuple(task.negated() for task in self.tasks),
        )


RATE = Limits(bounds=(0.0, 1.0))
