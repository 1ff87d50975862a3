"""Puts one training run's checkpoints in order, and refuses to guess where that order counts."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.run_folders.steps import Stage, stage_in_name, step_in_name


class OrderedCheckpoint(NamedTuple):
    name: str
    policy_id: str
    step: int | None

    @property
    def stage(self) -> Stage:
        return stage_in_name(PurePath(self.name))

    @property
    def is_numbered(self) -> bool:
        return step_in_name(PurePath(self.name)) == self.step

    @property
    def within_step(self) -> tuple[Stage, bool]:
        """Orders the files of one step. A trainer saves its unnumbered model after its last."""
        return self.stage, not self.is_numbered


def training_order(checkpoints: Sequence[OrderedCheckpoint]) -> list[int]:
    """Their indices from first to last, as far as their steps and names tell."""
    all_have_steps = all(each.step is not None for each in checkpoints)

    def position(index: int) -> tuple[int, bool, int, tuple[Stage, bool]]:
        each = checkpoints[index]
        stage = 0 if all_have_steps else each.stage
        return stage, each.step is None, each.step or 0, each.within_step

    return sorted(range(len(checkpoints)), key=position)


def check_final(ordered: Sequence[OrderedCheckpoint]) -> None:
    """Raise unless the last is known to come after all the others."""
    for other in reversed(ordered[:-1]):
        _check_before(other, ordered[-1])


def check_curve(ordered: Sequence[OrderedCheckpoint]) -> None:
    """Raise if two of them would be the same point of a learning curve."""
    for first, second in pairwise(each for each in ordered if each.step is not None):
        if first.step == second.step:
            _check_before(first, second)


def _check_before(first: OrderedCheckpoint, second: OrderedCheckpoint) -> None:
    if first.policy_id != second.policy_id and (doubt := _doubt(first, second)):
        message = (
            f"{first.name} and {second.name} {doubt}, so it is not known which of them counts. "
            "Narrow the pattern to the policy's files, as in 'seed{seed}/actor_*', or mark the "
            "step with {step}."
        )
        raise ScrimmageError("ambiguous_checkpoint", message, 422)


def _doubt(first: OrderedCheckpoint, second: OrderedCheckpoint) -> str | None:
    """Why `first` may not have been saved before `second`."""
    if first.step is None or second.step is None:
        return None if first.stage < second.stage else "do not both show their training step"
    if first.step == second.step:
        is_before = first.within_step < second.within_step
        return None if is_before else f"are both from step {first.step:,}"
    if first.step > second.step:
        return "are in one order by their names, and in the other by their steps"
    if first.stage > second.stage == Stage.BEST and second.is_numbered:
        return "have numbers of which the second may be a score"
    return None
