"""How many episodes are played at once, and in how many batches."""

import math

from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.batches import SHORT_ROUND
from scrimmage.shared.runtime.settings import settings

BATCH_BYTES = 2**22
QUICK_BATCH = 16384
MAX_COPIES = 1024
"""The most copies of a foreign environment in one process."""
FIRST_COPIES = 8
LOCAL_STEP_SECONDS = 0.002
BUS_STEP_SECONDS = 0.003
"""How long a batch's step should take: about ten times what is spent on each batch, whatever its
size. More copies than that only fall out of the processor's cache, and delay the first results."""
CHEAP_COPIES = 256
"""A cheap environment's copies are small and quick to make, so it gets this many if their step
takes at most CHEAP_STEP_SECONDS. That saves LunarLander 8% of its time."""
CHEAP_STEP_SECONDS = 0.006
FIRST_RESULT_SECONDS = 0.3
"""Until an episode has ended, copies are added only if the longest would end in this time."""
SHORT_ROUND_STEP_SECONDS = 0.02
"""How long a step may take in a short round of a batched environment. Its slots cost no more when
there are many, and such a round ends soonest if its episodes play together."""
BUSY_SECONDS = 0.03
EAGER_SECONDS = 0.003
"""How long a child steps before it refills slots and reads its messages: while it has episodes
waiting, and while it could use more."""
SAMPLE_STEPS = 16
SIMULATIONS_PER_BATCH = 100_000


class BatchSizer:
    """A cheap batched game fills its batch. Any other gets as many copies as its cost calls for."""

    def __init__(
        self,
        plan: Plan,
        *,
        on_bus: bool,
        small: bool = False,
        group: int | None = None,
        least: int = FIRST_COPIES,
    ) -> None:
        """`group` is how many networks may be played at once, if not all.

        `least` is the fewest copies of a foreign environment, however slow it is.
        """
        self.on_bus = on_bus
        self.small = small
        self.group = group
        self._least = least
        # With two batches, one is stepped while the policy service answers the other. For a small
        # job, that would only double its messages.
        self.batches = 2 if on_bus and not (small or group) else 1
        is_compiled = plan.spec.step_cost == "compiled"
        self.merges = is_compiled
        """Whether batches join as a round ends, since their messages then cost the most."""
        self._most = _largest_batch(plan)
        if plan.restartable:  # A server sets the pace, and each episode steps when it is answered.
            self._most = min(plan.spec.max_slots or MAX_COPIES, settings().served_episodes)
            self.batches = 1
            self.group = None
        if plan.uses_models:  # Each episode is a batch, so that it waits for its own replies alone.
            self.batches = min(_model_episodes(plan), self._most)
            self._most = 1
            self.merges = False
            self.group = None
        self.capacity = self.batches * self._most
        """The slots of all batches."""
        self._fixed = plan.restartable or _plays_full_batches(plan)
        self.size = self._most if self._fixed else min(least, self._most)
        """The slots of one batch that should be in use now."""
        self._target = BUS_STEP_SECONDS if on_bus else LOCAL_STEP_SECONDS
        self._is_batched = plan.spec.batched
        self._is_cheap = plan.step_cost == "cheap"
        self._is_short_round = False
        self._row_seconds: list[float] = []
        self._is_foreign = (plan.restartable or not is_compiled) and not plan.uses_models
        self._starting = self._is_foreign
        self._max_steps = plan.max_steps

    @property
    def slots(self) -> int:
        """The slots of all batches that should be in use now."""
        return self.size * (1 if self._starting else self.batches)

    def expect(self, round_size: int) -> None:
        """Take into account how many episodes the round that is now played has."""
        self._is_short_round = self._is_batched and round_size <= SHORT_ROUND

    def size_of(self, batch: int, unfinished: int) -> int:
        """How many of the `unfinished` episodes a batch should hold."""
        if self._is_foreign and (self._starting or unfinished <= self.size):
            return 0 if batch else self.size  # So few would not pay for another batch's messages.
        return min(self.size, math.ceil(unfinished / self.batches))

    def busy_seconds(self, has_waiting: bool) -> float:
        """How long to step without a break: 0 for a built-in game, which shares the event loop."""
        return (BUSY_SECONDS if has_waiting else EAGER_SECONDS) if self._is_foreign else 0.0

    def record(self, rows: int, seconds: float, ended: int = 0) -> bool:
        """Take the time of one step into account. Returns whether the batch should grow."""
        self._starting = self._starting and not ended
        if self._fixed or 2 * rows < self.size:
            return False
        self._row_seconds.append(seconds / rows)
        if len(self._row_seconds) < SAMPLE_STEPS:
            return False
        # The median ignores the steps during which another process had the core.
        typical = sorted(self._row_seconds)[SAMPLE_STEPS // 2]
        self._row_seconds.clear()
        target = self._target
        if self._is_short_round:
            target = SHORT_ROUND_STEP_SECONDS
        elif self._starting:
            target = min(target, FIRST_RESULT_SECONDS / self._max_steps)
        elif self._is_cheap:
            target = max(target, min(CHEAP_COPIES * typical, CHEAP_STEP_SECONDS))
        before = self.size
        wanted = max(int(target / typical), self._least)
        self.size = min(wanted, self._most)
        return self.size > before


def _model_episodes(plan: Plan) -> int:
    """Enough to keep each server busy while some requests wait to be retried."""
    return 2 * settings().model_requests * len({p.model for p in plan.policies if p.model})


def _plays_full_batches(plan: Plan) -> bool:
    """Whether compiled code or numpy does all of a step, so that the largest batch is the best."""
    if plan.spec.batched and plan.step_cost == "cheap":
        return True
    searches_compiled = plan.spec.step_cost == "compiled" and plan.simulations > 0
    return plan.step_cost == "compiled" or searches_compiled


def _largest_batch(plan: Plan) -> int:
    width, dtype = plan.spec.observation_row
    row_bytes = width * dtype.itemsize + max(policy.state_bytes for policy in plan.policies)
    size = min(
        plan.spec.max_slots or (QUICK_BATCH if _plays_full_batches(plan) else MAX_COPIES),
        BATCH_BYTES // (max(row_bytes, 1) * len(plan.spec.seat_sides)),
        SIMULATIONS_PER_BATCH // max(plan.simulations, 1),
    )
    return max(size, 1)
