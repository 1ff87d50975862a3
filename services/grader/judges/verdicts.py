"""A duel's verdict as one sentence, which says what the test showed and what it did not."""

from collections.abc import Sequence
from dataclasses import dataclass

from scrimmage.shared.contracts.results.ratings import Verdict


@dataclass(frozen=True)
class Question:
    """What a duel asks: whether the lead of `new` over `old` is `high` rather than `low`."""

    new: str
    old: str
    low: float
    high: float
    unit: str
    """What follows an amount, such as "Elo" or "in return"."""

    def tested(self, verdict: Verdict, interval: Sequence[float | None] | None) -> str:
        """An acceptance rules out a lead of `low` or less, and a rejection `high` or more.

        `interval` is the lead's. It is printed beside the sentence, so the sentence must not raise
        a doubt that the interval settles. An end is None where the games set no limit.
        """
        least, most = interval or (None, None)
        if verdict is Verdict.ACCEPTED:
            shown = f"{self.new} is {self._above(self.low)}"
            if least is not None and least >= self.high:
                return f"{shown}."
            return f"{shown}, but {self._not_shown_by_accepting()}."
        if most is not None and most < min(self.low, 0):
            return f"{self.new} is {self._below(self.high)}."
        if self.high:
            doubt = "it is worse" if self.high > 0 else f"it is {self._lead(self.low)}"
            return f"{self.new} is {self._below(self.high)}, but this does not show that {doubt}."
        margin = -self.low
        return (
            f"{self.new} is worse than {self.old}, but the test does not show by how much: "
            f"`not_worse={margin:g}` is not a tolerance, and only asks which fits better, equal or "
            f"worse by {self._amount(margin)}, so it often rejects a lead between "
            f"{-margin:g} and {-margin / 2:g}."
        )

    def unsettled(self, games: int, more: int | None) -> str:
        doubt = (
            f"{games:,} games did not show whether {self.new} is {self._lead(self.high)} or "
            f"{self._lead(self.low, 'it')}"
        )
        if more is None:
            return f"{doubt}, and were too few to tell how many more would."
        return f"{doubt}, and about {more:,} more would settle it."

    def identical(self) -> str:
        return f"{self.new} and {self.old} are the same policy, so neither is better."

    def exact(self, points: float) -> str:
        return (
            f"{self.new} and {self.old} always play the same two games, in which {self.new} takes "
            f"{points:g} of 2 points, but this says nothing of other openings."
        )

    def _not_shown_by_accepting(self) -> str:
        if self.low < 0:
            return "this test does not ask about a smaller loss"
        return f"its lead may be less than {self._amount(self.high)}"

    def _above(self, lead: float) -> str:
        if lead < 0:
            return f"not worse than {self.old} by {self._amount(lead)} or more"
        return f"better than {self.old}" + (f" by more than {self._amount(lead)}" if lead else "")

    def _below(self, lead: float) -> str:
        if lead < 0:
            return f"worse than {self.old} by more than {self._amount(lead)}"
        if not lead:
            return f"worse than {self.old}"
        return f"not better than {self.old} by {self._amount(lead)} or more"

    def _lead(self, lead: float, old: str | None = None) -> str:
        old = old or self.old
        if not lead:
            return f"equal to {old}"
        return f"{'better' if lead > 0 else 'worse'} than {old} by {self._amount(lead)}"

    def _amount(self, lead: float) -> str:
        return f"{abs(lead):g} {self.unit}"
