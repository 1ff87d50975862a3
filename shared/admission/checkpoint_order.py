"""Puts one training run's checkpoints in order, and refuses to guess where that order counts."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.run_folders.steps import Stage, stage_in_name, step_in_name


class Checkpoint(NamedTuple):
    name: str
    policy_id: str
    step: int | None

    @property
    def stage(self) -> Stage:
        return stage_in_name(PurePath(self.name))

    @property
    def within_step(self) -> tuple[Stage, bool]:
        """Orders the files of one step. A trainer saves its unnumbered model after its last."""
        return self.stage, step_in_name(PurePath(self.name)) != self.step


def training_order(checkpoints: Sequence[Checkpoint]) -> list[int]:
    """Their indices from first to last, as far as their steps and names tell."""
    all_have_steps = all(each.step is not None for each in checkpoints)

    def position(index: int) -> tuple[int, bool, int, tuple[Stage, bool]]:
        each = checkpoints[index]
        stage = 0 if all_have_steps else each.stage
        return stage, each.step is None, each.step or 0, each.within_step

    return sorted(range(len(checkpoints)), key=position)


def check_final(ordered: Sequence[Checkpoint]) -> None:
    """Raise unless the last is known to come after all the others."""
    for other in reversed(ordered[:-1]):
        _check_before(other, ordered[-1])


def check_curve(ordered: Sequence[Checkpoint]) -> None:
    """Raise if two of them would be the same point of a learning curve."""
    for first, second in pairwise(each for each in ordered if each.step is not None):
        if first.step == second.step:
            _check_before(first, second)


def _check_before(first: Checkpoint, second: Checkpoint) -> None:
    if first.step is None or second.step is None:
        is_before = first.stage < second.stage
        cause = "do not both show their training step"
        cure = "put the step in their names, or mark it with {step}"
    else:
        is_before = (first.step, first.within_step) < (second.step, second.within_step)
        cause = f"are both from step {first.step:,}"
        cure = "move one away"
        if first.step != second.step:
            cause = "are in one order by their names, and in the other by their steps"
    if not is_before and first.policy_id != second.policy_id:
        message = (
            f"{first.name} and {second.name} {cause}, so it is not known which of them counts. "
            f"Narrow the pattern to the policy's files, as in 'seed{{seed}}/actor_*', or {cure}."
        )
        raise ScrimmageError("ambiguous_checkpoint", message, 422)
