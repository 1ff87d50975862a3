"""The play loop, which runs, sessions, replays and checks share. It does no I/O.

`start` begins episodes. Each step is then `observe`, `requests` and `apply` for the networks, `act`
for the other policies, and `step`, as `advance` shows. `outcomes` reports the episodes that ended.
"""

import math
from collections.abc import Callable, Iterator, Sequence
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
    Environment,
    Indices,
    SlotError,
)
from scrimmage.services.env.play import illegal, slot_state
from scrimmage.services.env.play.action_batch import (
    ActionBatch,
    Block,
    Group,
    blocks_of,
    count_from_zero,
    lift_masks,
)
from scrimmage.services.env.play.actors import ACTORS, Actor, ActorInput, Memory
from scrimmage.services.env.play.metrics import MetricTracker
from scrimmage.shared.contracts.environments.metrics import Metric
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.episodes import FORFEIT_REASON, NO_WINNER
from scrimmage.shared.contracts.jobs.plans import RANDOM, Policy
from scrimmage.shared.contracts.jobs.settings import PlaySettings
from scrimmage.shared.contracts.messages.batches import InferenceReply, InferenceRequest, Outcomes
from scrimmage.shared.contracts.policies.names import PolicyKind

_UNUSED_KEY_BITS = np.uint64(32)
"""Networks sample in float32, so only the upper half of each random key is sent."""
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
    ) -> None:
        self.env = env
        self.spec = env.spec
        self.frame = env.frame
        self.settings = (settings or PlaySettings(actions="sample")).resolved(env.spec)
        self.greedy = self.settings.actions == "greedy"
        self.bounds = bounds
        slots, seats = env.frame.acting.shape
        self.slot_state = slot_state.SlotState.allocate(slots, len(env.spec.sides))
        self.episode = np.zeros(slots, np.int64)
        """Each slot's episode within its job. Populations, recordings and models need it."""
        self.memory = np.zeros((slots, seats, 0), np.uint8)
        width, dtype = env.spec.action_row
        self.actions = np.zeros((slots, seats, width), dtype)
        self._action_words = _words(self.actions)
        self._seat_sides = np.array(env.spec.seat_sides, np.int64)
        self._side_sizes = np.bincount(self._seat_sides)
        self._actors: dict[str, Actor] = {}
        self._warned: dict[str, NDArray[np.bool_]] = {}
        self._metrics = MetricTracker(env, metrics)
        self._counts: NDArray[np.int64] | None = None
        self.set_policies(policies)

    def set_policies(self, policies: Sequence[Policy]) -> None:
        """Set the policies that line-ups index. Live episodes' policies must keep their places."""
        self.policies = list(policies)
        playing = [*policies, RANDOM]  # The last one plays the openings.
        for policy in playing:
            if policy.id not in self._actors:
                self._actors[policy.id] = ACTORS[policy.kind](policy, self.env)
        self._acting_here = {name for name, actor in self._actors.items() if actor.acts}
        self._networks = {policy.id for policy in policies if policy.network}
        self._any_memory = any(policy.state_bytes or policy.episodes_each for policy in policies)
        self._any_unmasked = any(policy.unmasked for policy in policies)
        self._any_ignores_start = any(policy.ignores_start for policy in policies)
        self.slow = self.env.isolated or any(actor.slow for actor in self._actors.values())
        self.has_models = any(policy.kind is PolicyKind.LANGUAGE_MODEL for policy in policies)
        self.counts_overrides = any(policy.counts_overrides for policy in policies)
        if self._counts is None and (
            self.has_models or self.settings.on_illegal or self.counts_overrides
        ):
            self._counts = np.zeros((*self.slot_state.returns.shape, len(Count)), np.int64)
        order = sorted(range(len(playing)), key=lambda index: not playing[index].network)
        self._networks_first = [playing[index] for index in order]
        # A small batch often has the same layout from one step to the next.
        self._blocks = lru_cache(maxsize=2)(partial(blocks_of, self.spec, self._networks_first))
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
        state.seed[slots], state.rng_key[slots], state.lineup[slots] = seeds, rng_keys, lineups
        state.length[slots] = state.returns[slots] = state.digest[slots] = 0
        if self.memory.size:
            self.memory[slots] = 0
        for warned in self._warned.values():
            warned[slots] = False
        if self._counts is not None:
            self._counts[slots] = 0
        self._metrics.start(slots)
        with self.explaining_errors():
            self.env.reset(slots, seeds)
        if np.count_nonzero(over := self.frame.status[slots] != RUNNING):
            raise self.failure(slots[over.argmax()], "it ended before its first step")
        state.live[slots] = True

    def observe(self, slots: Indices) -> ActionBatch:
        """What must be decided before the live `slots` can step. It changes nothing."""
        frame, state = self.frame, self.slot_state
        slot, seat, rng_keys, ends, stuck = slot_state.list_rows(
            slots,
            frame.acting,
            self._seat_sides,
            self._groups,
            len(self._groups) * len(self._networks_first),
            self.settings.openings,
            state.seed,
            state.rng_key,
            state.lineup,
            state.length,
        )
        if stuck >= 0:
            raise self.failure(stuck, "it has not ended, and no seat is to act")
        indices = slot if len(self._seat_sides) == 1 else slot * len(self._seat_sides) + seat
        observations, masks = _rows_of(frame.observation, indices), _rows_of(frame.mask, indices)
        actions = np.zeros((len(slot), self.actions.shape[2]), self.actions.dtype)
        blocks = self._blocks(tuple(ends.tolist()))
        if self._any_unmasked and self.spec.any_action:
            lift_masks(masks, [group for block in blocks for group in block.groups])
        decisions = ActionBatch(slots, slot, seat, observations, masks, rng_keys, actions, blocks)
        self._check_observed(decisions)
        return decisions

    def act(self, decisions: ActionBatch) -> None:
        """Have each policy that runs beside the environment decide its rows."""
        columns = (decisions.slot, decisions.seat, decisions.observations, decisions.masks)
        for side, _, groups in decisions.blocks:
            for group in groups:
                if group.policy.id not in self._acting_here:
                    continue
                space = side.action_space
                own = [column[group.rows] for column in (*columns, decisions.rng_keys)]
                rows = ActorInput._make([space, *own, self._recall(decisions, group)])
                with self.explaining_errors():
                    actions, memory = self._actors[group.policy.id].act(rows)
                decisions.actions[group.rows, : space.size] = actions[:, : space.size]
                self._remember(decisions, group, memory)

    def requests(self, decisions: ActionBatch) -> Iterator[tuple[Block, InferenceRequest]]:
        """What to ask the policy service for the networks, each with the rows that it covers."""
        for side, _, all_groups in decisions.blocks:
            groups = [group for group in all_groups if group.policy.id in self._networks]
            if not groups:
                continue
            rows = slice(groups[0].rows.start, groups[-1].rows.stop)
            inputs, outputs = side.observation_space, side.action_space
            observations = decisions.observations[rows, : inputs.size]
            masks = decisions.masks
            if self._any_unmasked:  # The true masks are kept, since they may have to hold.
                lift_masks(masks := masks.copy(), groups)
            request = InferenceRequest(
                policies=[group.policy.id for group in groups],
                kinds=[group.policy.kind for group in groups],
                counts=[group.rows.stop - group.rows.start for group in groups],
                observation_space=inputs.text,
                action_space=outputs.text,
                observations=np.asarray(observations, inputs.row_dtype),
                masks=masks[rows, : outputs.mask_size] if self.spec.masked else None,
                rng_keys=None if self.greedy else decisions.rng_keys[rows] >> _UNUSED_KEY_BITS,
                states=[self._recall(decisions, group) for group in groups],
                finds_overrides=self.counts_overrides
                and any(group.policy.counts_overrides for group in groups),
            )
            yield Block(side, rows, groups), request

    def apply(self, decisions: ActionBatch, block: Block, reply: InferenceReply) -> None:
        decisions.actions[block.rows, : reply.actions.shape[1]] = reply.actions
        for group, memory in zip(block.groups, reply.states, strict=True):
            self._remember(decisions, group, memory)
        if reply.overrides is not None:
            at = block.rows.start + reply.overrides.nonzero()[0]
            owners = np.searchsorted([group.rows.stop for group in block.groups], at, "right")
            at = at[np.take([group.policy.counts_overrides for group in block.groups], owners)]
            self.count(Count.MASK_OVERRIDES, decisions.slot[at], decisions.seat[at])

    def step(self, decisions: ActionBatch) -> Indices:
        """Play the decided actions. Returns the slots whose episodes ended."""
        frame, state = self.frame, self.slot_state
        forfeits = illegal.settle(self, decisions)
        slots = np.setdiff1d(decisions.slots, list(forfeits)) if forfeits else decisions.slots
        if self._any_ignores_start:
            count_from_zero(decisions)
        slot_state.record_rows(
            _words(decisions.actions),
            _words(decisions.observations) if self.spec.uses_seed else _NO_WORDS,
            decisions.slot,
            decisions.seat,
            state.length,
            state.digest,
            self._action_words,
        )
        try:  # `explaining_errors` would cost as much as a cheap environment's step.
            if len(slots):
                self.env.step(slots, self.actions)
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
        for slot, sides in forfeits.items():
            illegal.forfeit(self, slot, sides)
            ended = np.union1d(ended, [slot])
        if len(ended):
            state.live[ended] = False
            self._finish(ended)
        return ended

    def advance(
        self, slots: Indices, infer: Callable[[InferenceRequest], InferenceReply] | None = None
    ) -> tuple[ActionBatch, Indices]:
        """One whole step, with no event loop. Returns its decisions, and the slots that ended."""
        decisions = self.observe(slots)
        for block, request in self.requests(decisions):
            assert infer, "a network is playing"
            self.apply(decisions, block, infer(request))
        self.act(decisions)
        return decisions, self.step(decisions)

    def warn(self, slots: Indices, text: str) -> None:
        """Say `text` in the job's warnings, if any of these slots' episodes is committed."""
        self._warned.setdefault(text, np.zeros(len(self.episode), np.bool_))[slots] = True

    def count(self, count: Count, slots: Indices, seats: Indices, amounts: Any = 1) -> None:
        """Add to a count of each row's side."""
        assert self._counts is not None, "`set_policies` says which plans count"
        np.add.at(self._counts[..., count], (slots, self._seat_sides[seats]), amounts)

    def outcomes(self, ended: Indices) -> Outcomes:
        """How these slots' episodes ended. Valid until they start again."""
        frame, state = self.frame, self.slot_state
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

    def _recall(self, decisions: ActionBatch, group: Group) -> Memory:
        if not self._any_memory:
            return None
        slot, seat = decisions.slot[group.rows], decisions.seat[group.rows]
        return self._actors[group.policy.id].recall(self.memory, self.episode, slot, seat)

    def _remember(self, decisions: ActionBatch, group: Group, memory: Memory) -> None:
        if memory is not None:
            slot, seat = decisions.slot[group.rows], decisions.seat[group.rows]
            self.memory[slot, seat, : group.policy.state_bytes] = memory

    def _finish(self, ended: Indices) -> None:
        frame = self.frame
        cut = ended[frame.reason[ended] == slot_state.OUT_OF_STEPS]
        if len(cut):
            if self.settings.max_steps == self.spec.max_steps and not self.spec.declares_limit:
                self.warn(cut, _CUT_SHORT.format(self.settings.max_steps))
            frame.winner[cut] = UNDECLARED
            with self.explaining_errors():
                self.env.observe(cut)
            frame.status[cut], frame.reason[cut] = TRUNCATED, slot_state.OUT_OF_STEPS
        if not self.spec.builtin:
            self._check_no_nan(ended, frame.observation[ended].reshape(len(ended), -1))

    def _check_no_nan(self, slots: Indices, observations: NDArray[Any]) -> None:
        # A sum of squares is NaN only if one of the numbers is, and is the quickest test.
        if observations.dtype.kind == "f" and math.isnan(np.vdot(observations, observations)):
            row = np.isnan(observations).any(axis=1).argmax()
            raise self.failure(slots[row], "an observation holds NaN")

    def _check_observed(self, decisions: ActionBatch) -> None:
        self._check_no_nan(decisions.slot, decisions.observations)
        for side, rows, _ in decisions.blocks if self.spec.masked else ():
            row = slot_state.first_without_action(decisions.masks[rows], side.action_space.choices)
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


def first_illegal(space: Space, actions: NDArray[Any], masks: NDArray[np.bool_]) -> int:
    """The first of `actions` `[rows, width]` that may not be played, or -1."""
    return slot_state.first_illegal(actions, masks, space.choices, space.bounds[0])


def _rows_of(column: NDArray[Any], indices: Indices) -> NDArray[Any]:
    """Rows of `[slots, seats, width]`, by `slot * seats + seat`."""
    slots, seats, width = column.shape
    if not width:
        return np.empty((len(indices), 0), column.dtype)
    return column.reshape(slots * seats, width).take(indices, axis=0, mode="clip")


def _words(rows: NDArray[Any]) -> NDArray[Any]:
    """Rows as raw words, so that one or two compiled kernels hash every dtype."""
    return rows.view(np.uint8 if rows.shape[-1] * rows.itemsize % 4 else np.uint32)
