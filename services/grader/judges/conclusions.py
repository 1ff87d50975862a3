"""The sentences in which a ranking says what it has shown, and what more it would take."""

import numpy as np


def amount(value: float) -> str:
    """A margin or a gap, to two figures and without an exponent."""
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


def winner(margin: str, fresh: int, unit: str) -> str:
    """`fresh` counts the winner's episodes or games after the race, and `unit` names them."""
    sentence = f"The winner is the best, or within a margin of {margin} of the best."
    if fresh:
        sentence += f" Its figure comes from {fresh:,} fresh {unit}, which had no part in the race."
    return sentence


def budget_spent(budget: int, margin: str) -> str:
    return (
        f"The budget of {budget:,} games ran out while another player could still be more than "
        f"{margin} ahead of the leader. Raise `max_games=N`."
    )


def tie(gap: str, more: int | None, unit: str, side: str | None = None) -> str:
    """`more` is for each of the two leaders, or None where more play would not help."""
    leaders = f"the two leaders as {side}" if side else "the two leaders"
    if more is None:
        return f"More {unit} are unlikely to separate {leaders}."
    return f"About {more:,} more {unit} for each of {leaders} would settle the gap seen, {gap}."
