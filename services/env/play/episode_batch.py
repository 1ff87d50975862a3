"""The episodes of a batch, which runs, sessions, replays and checks all play. It does no I/O.

`start` begins episodes. In each step, `observe` lists the decisions that are due, a `BatchDriver`
has the actors make them, and `step` plays them. `outcomes` reports the episodes that ended.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import (
    NEW_LIFE,
    RUNNING,
    TRUNCATED,
    UNDECLARED,
    ActionsRefused,
    Environment,
    Indices,
    SlotError,
)
from scrimmage.services.env.play import illegal, slot_state
from scrimmage.services.env.play.action_batch import ActionBatch, blocks_of, count_from_zero
from scrimmage.services.env.play.metrics import MetricTracker
from scrimmage.services.env.play.refusals import settle_refused
from scrimmage.shared.contracts.environments.metrics import Metric
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.episodes import FORFEIT_REASON, NO_WINNER
from scrimmage.shared.contracts.jobs.logged_steps import log_number
from scrimmage.shared.contracts.jobs.plans import RANDOM, Policy, is_restartable
from scrimmage.shared.contracts.jobs.settings import PlaySettings
from scrimmage.shared.contracts.messages.batches import Outcomes
from scrimmage.shared.contracts.policies.language_models import Chat

_NO_WORDS = np.empty((0, 0), np.uint32)
_CUT_SHORT = (
    "Some episodes had not ended after {:,} steps. Scrimmage cut them there, as the environment "
    "declares no time limit, so their returns are partial. Set another limit with `max_steps=N`."
)


class EpisodeBatch:
    """An environment's slots, each playing one episode with a line-up of its own."""

    def __init__(
        self,
        env: Environment,
        policies: Sequence[Policy],
        settings: PlaySettings | None = None,
        *,
        metrics: tuple[Metric, ...] = (),
        bounds: tuple[float, float] | None = None,
        digest_skips_text: bool = False,
    ) -> None:
        self.env = env
        self._digest_skips_text = digest_skips_text
        self.spec = env.spec
        self.frame = env.frame
        self.settings = (settings or PlaySettings(actions="sample")).resolved(env.spec)
        self.greedy = self.settings.actions == "greedy"
        self.bounds = bounds
        slots, seats = env.frame.acting.shape
        self.slot_state = slot_state.SlotState.allocate(slots, len(env.spec.sides))
        self.episode = np.zeros(slots, np.int64)
        """Each slot's episode within its job. Populations, recordings and models need it."""
        self.may_restart = False
        """Whether its owner starts interrupted episodes again. Otherwise they fail."""
        self.memory = np.zeros((slots, seats, 0), np.uint8)
        self.chats: dict[int, dict[int, Chat]] = {}
        """By slot and seat, what a language model that acts in text has been told and has said."""
        width, dtype = env.spec.action_row
        self.actions = np.zeros((slots, seats, width), dtype)
        self._action_words = _words(self.actions)
        self._seat_sides = np.array(env.spec.seat_sides, np.int64)
        self._side_sizes = np.bincount(self._seat_sides)
        self._warned: dict[str, NDArray[np.bool_]] = {}
        self._metrics = MetricTracker(env, metrics)
        self._counts: NDArray[np.int64] | None = None
        self.set_policies(policies)

    def set_policies(self, policies: Sequence[Policy]) -> None:
        """Set the policies that line-ups index. Live episodes' policies must keep their places."""
        self.policies = list(policies)
        playing = [*policies, RANDOM]  # The last one plays the openings.
        self.any_slow = any(policy.traits.slow for policy in policies)
        self._any_unmasked = any(policy.unmasked for policy in policies)
        self._any_ignores_start = any(policy.ignores_start for policy in policies)
        counted = any(policy.traits.logged or policy.counts_overrides for policy in policies)
        self.restartable = is_restartable(self.spec, policies)
        self._is_logged = np.array([not policy.deterministic for policy in policies], np.bool_)
        self._any_logged = bool(self._is_logged.any())
        if self._counts is None and (counted or self.restartable or self.settings.on_illegal):
            self._counts = np.zeros((*self.slot_state.returns.shape, len(Count)), np.int64)
        # Rows are sorted by spaces, then by actor, and then by policy, in the order given.
        given = [policy.traits.actor for policy in playing]
        order = sorted(range(len(playing)), key=lambda index: given.index(given[index]))
        by_actor = [playing[index] for index in order]
        actors: list[str] = [policy.traits.actor for policy in by_actor]
        # A small batch often has the same layout from one step to the next.
        self._blocks = lru_cache(maxsize=2)(partial(blocks_of, self.spec, by_actor, actors))
        spaces = [(side.observation_space, side.action_space) for side in self.spec.sides]
        first_alike = np.array([spaces.index(pair) for pair in spaces])
        self._groups = first_alike[:, None] * len(playing) + np.argsort(order)
        growth = max(policy.state_bytes for policy in playing) - self.memory.shape[2]
        if growth > 0:
            self.memory = np.pad(self.memory, [(0, 0), (0, 0), (0, growth)])

    def start(
        self,
        slots: Indices,
        seeds: NDArray[np.uint32],
        rng_keys: NDArray[np.uint64],
        lineups: NDArray[np.int32],
    ) -> None:
        """Begin an episode in each of `slots` `[k]`; `lineups` is `[k, sides]`."""
        state = self.slot_state
        state.seed[slots] = seeds
        state.rng_key[slots] = rng_keys
        state.lineup[slots] = lineups
        state.length[slots] = 0
        state.returns[slots] = 0
        state.digest[slots] = 0
        if self._any_logged:
            # Such an agent may have played alike by chance, so no two of its games are the same.
            state.digest[slots] = rng_keys * self._is_logged[lineups].any(axis=1)
        if self.memory.size:
            self.memory[slots] = 0
        if self.chats:
            for slot in slots.tolist():
                self.chats.pop(slot, None)
        for warned in self._warned.values():
            warned[slots] = False
        if self._counts is not None:
            self._counts[slots] = 0
        self._metrics.start(slots)
        with self.explaining_errors():
            self.env.reset(slots, seeds)
        self._check_not_interrupted()
        over = self.frame.status[slots] != RUNNING
        if np.count_nonzero(over):
            raise self.failure(slots[over.argmax()], "it ended before its first step")
        state.live[slots] = True

    def observe(self, slots: Indices) -> ActionBatch:
        """What must be decided before the live `slots` can step. It changes nothing."""
        frame = self.frame
        state = self.slot_state
        slot, seat, rng_keys, ends, stuck = slot_state.list_rows(
            slots,
            frame.acting,
            self._seat_sides,
            self._groups,
            self._groups.size,
            self.settings.openings,
            state.seed,
            state.rng_key,
            state.lineup,
            state.length,
        )
        if stuck >= 0:
            raise self.failure(stuck, "it has not ended, and no seat is to act")
        indices = slot if len(self._seat_sides) == 1 else slot * len(self._seat_sides) + seat
        observations = _rows_of(frame.observation, indices)
        masks = _rows_of(frame.mask, indices)
        actions = np.zeros((len(slot), self.actions.shape[2]), self.actions.dtype)
        blocks = self._blocks(tuple(ends.tolist()))
        if self._any_unmasked and self.spec.any_action:
            for block in blocks:
                for policy, rows in block.groups:
                    masks[rows] |= policy.unmasked
        decisions = ActionBatch(slots, slot, seat, observations, masks, rng_keys, actions, blocks)
        self._check_observed(decisions)
        return decisions

    def settle(self, decisions: ActionBatch) -> dict[int, list[int]]:
        """Apply the rule for illegal actions. Returns the seats that forfeit, by slot."""
        try:
            return illegal.settle(decisions, self.settings.on_illegal, self.count)
        except SlotError as error:
            raise self.failure(error.slot, error.cause) from None

    def step(self, decisions: ActionBatch) -> Indices:
        """Play the decided actions. Returns the slots whose episodes ended."""
        frame = self.frame
        state = self.slot_state
        self._check_not_interrupted()
        forfeits = self.settle(decisions)
        slots = np.setdiff1d(decisions.slots, list(forfeits)) if forfeits else decisions.slots
        if self._any_ignores_start:
            count_from_zero(decisions)
        slot_state.record_rows(
            _words(decisions.actions),
            self._hashed(decisions.observations),
            decisions.slot,
            decisions.seat,
            state.length,
            state.digest,
            self._action_words,
        )
        try:  # `explaining_errors` would cost as much as a cheap environment's step.
            try:
                if len(slots):
                    self.env.step(slots, self.actions)
            except ActionsRefused as refusals:
                slots = self._settle_refused(decisions, slots, refusals, forfeits)
            if self.env.interrupted:
                self._check_not_interrupted()
                slots = np.setdiff1d(slots, list(self.env.interrupted))
            faults = self._metrics.step(slots)
        except SlotError as error:
            raise self.failure(error.slot, error.cause) from None
        for slot, key in faults:
            self.warn(np.array([slot]), f"Steps whose {key} is not a finite number are left out.")
        if self.spec.has_lives:
            self.memory[decisions.slots[frame.reason[decisions.slots] == NEW_LIFE]] = 0
        ended, broken = slot_state.count_step(
            slots,
            frame.reward,
            frame.status,
            frame.reason,
            self._seat_sides,
            self.settings.max_steps,
            state.length,
            state.returns,
        )
        if broken >= 0:
            rewards = frame.reward[broken]
            fault = "too large to grade" if np.isfinite(rewards).all() else "not finite"
            raise self.failure(broken, f"a reward is {fault}: {rewards.tolist()}")
        for slot, seats in forfeits.items():
            self._forfeit(slot, seats)
            ended = np.union1d(ended, [slot])
        if len(ended):
            state.live[ended] = False
            self._finish(ended)
        return ended

    def warn(self, slots: Indices, text: str) -> None:
        """Say `text` in the job's warnings, if any of these slots' episodes is committed."""
        self._warned.setdefault(text, np.zeros(len(self.episode), np.bool_))[slots] = True

    def count(self, count: Count, slots: Indices, seats: Indices, amounts: Any = 1) -> None:
        """Add to a count of each row's side."""
        assert self._counts is not None, "`set_policies` says which plans count"
        np.add.at(self._counts[..., count], (slots, self._seat_sides[seats]), amounts)

    def set_restarts(self, slots: Indices, restarts: Indices) -> None:
        """Say how often the episodes that have just started in `slots` had begun before."""
        assert self._counts is not None
        self._counts[slots, :, Count.RESTARTS] = restarts[:, None]

    def log_number(self, slot: int) -> int:
        """The number under which the slot's episode is logged."""
        episode = int(self.episode[slot])
        if self._counts is None or (self.spec.deterministic and not self._any_logged):
            return episode
        return log_number(episode, int(self._counts[slot, 0, Count.RESTARTS]))

    def outcomes(self, ended: Indices) -> Outcomes:
        """How these slots' episodes ended. Valid until they start again."""
        frame = self.frame
        state = self.slot_state
        returns = state.returns.take(ended, axis=0) / self._side_sizes
        winner = frame.winner[ended]
        if returns.shape[1] == 1:
            winner[:] = NO_WINNER
        elif (undeclared := winner == UNDECLARED).any():
            best = returns == returns.max(axis=1, keepdims=True)
            by_return = np.where(best.sum(axis=1) == 1, best.argmax(axis=1), NO_WINNER)
            winner = np.where(undeclared, by_return, winner).astype(np.int8)
        return Outcomes(
            returns=returns,
            winner=winner,
            length=state.length[ended],
            truncated=frame.status[ended] == TRUNCATED,
            reason=frame.reason[ended] - np.int16(slot_state.FORFEIT),
            digest=slot_state.final_digests(state.digest, ended, returns.view(np.uint64)),
            reasons=[FORFEIT_REASON, "max_steps", *self.env.reasons],
            metrics=self._metrics.outcomes(ended),
            counts=None if self._counts is None else self._counts[ended],
            info_keys=list(self._metrics.info_keys),
            warnings={
                text: mask[ended].nonzero()[0].tolist() for text, mask in self._warned.items()
            },
        )

    def _settle_refused(
        self,
        decisions: ActionBatch,
        slots: Indices,
        refusals: ActionsRefused,
        forfeits: dict[int, list[int]],
    ) -> Indices:
        """Returns the `slots` whose step counts, and adds those that forfeit to `forfeits`."""
        replaced, forfeiting = settle_refused(self, decisions, refusals.refused)
        forfeits.update(forfeiting)
        try:
            if replaced:
                self.env.step(np.array(replaced), self.actions)
        except ActionsRefused as again:
            for slot, refusal in again.refused.items():
                raise SlotError(slot, f"a random action was illegal too. {refusal.cause}") from None
        return np.setdiff1d(slots, list(forfeiting))

    def _hashed(self, observations: NDArray[Any]) -> NDArray[Any]:
        """What an episode's digest holds of its observations."""
        if not self.spec.uses_seed:
            return _NO_WORDS
        if self._digest_skips_text:
            observations = self.spec.sides[0].observation_space.numbers_in(observations)
        return _words(observations)

    def _forfeit(self, slot: int, seats: list[int]) -> None:
        bounds = self.bounds
        if bounds is None and self.spec.least_return is not None:
            bounds = (self.spec.least_return, np.inf)
        with self.explaining_errors():
            illegal.forfeit(self.env, self.slot_state, slot, seats, bounds)
        if bounds is None:  # The grader fails any job whose score this could flatter.
            self.warn(np.array([slot]), illegal.NO_BOUNDS)

    def _finish(self, ended: Indices) -> None:
        frame = self.frame
        cut = ended[frame.reason[ended] == slot_state.OUT_OF_STEPS]
        if len(cut):
            if self.settings.max_steps == self.spec.max_steps and not self.spec.declares_limit:
                self.warn(cut, _CUT_SHORT.format(self.settings.max_steps))
            frame.winner[cut] = UNDECLARED
            with self.explaining_errors():
                self.env.observe(cut)
            frame.status[cut] = TRUNCATED
            frame.reason[cut] = slot_state.OUT_OF_STEPS
        if not self.spec.trusted:
            self._check_no_nan(ended, frame.observation[ended].reshape(len(ended), -1))
        try:
            self.env.finish(ended)
        except SlotError as error:
            raise self.failure(error.slot, error.cause) from None

    def _check_not_interrupted(self) -> None:
        if self.env.interrupted and not self.may_restart:
            raise self.failure(*self.env.interrupted.popitem())

    def _check_no_nan(self, slots: Indices, observations: NDArray[Any]) -> None:
        # A sum of squares is NaN only if one of the numbers is, and is the quickest test.
        if observations.dtype.kind == "f" and math.isnan(np.vdot(observations, observations)):
            row = np.isnan(observations).any(axis=1).argmax()
            raise self.failure(slots[row], "an observation holds NaN")

    def _check_observed(self, decisions: ActionBatch) -> None:
        self._check_no_nan(decisions.slot, decisions.observations)
        if self.spec.masked:
            for side, rows, _ in decisions.blocks:
                row = slot_state.first_without_action(
                    decisions.masks[rows], side.action_space.choices
                )
                if row >= 0:
                    cause = f"seat {decisions.seat[rows][row]} must act, and has no legal action"
                    raise self.failure(decisions.slot[rows][row], cause)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turn a slot's error into one that names its episode's seed and step."""
        try:
            yield
        except SlotError as error:
            raise self.failure(error.slot, error.cause) from None

    def failure(self, slot: Any, cause: str) -> ScrimmageError:
        state = self.slot_state
        return episode_failure(self.spec, state.seed[slot], state.length[slot], cause)


def episode_failure(spec: EnvSpec, seed: int, step: int, cause: str) -> ScrimmageError:
    message = f"{spec.id} failed in the episode with seed {seed}, step {step}: {cause}"
    return ScrimmageError("env_failed", message, 422)


def _rows_of(column: NDArray[Any], indices: Indices) -> NDArray[Any]:
    """Rows of `[slots, seats, width]`, by `slot * seats + seat`."""
    slots, seats, width = column.shape
    if not width:
        return np.empty((len(indices), 0), column.dtype)
    return column.reshape(slots * seats, width).take(indices, axis=0, mode="clip")


def _words(rows: NDArray[Any]) -> NDArray[Any]:
    """Rows as raw words, so that one or two compiled kernels hash every dtype."""
    return rows.view(np.uint8 if rows.shape[-1] * rows.itemsize % 4 else np.uint32)
