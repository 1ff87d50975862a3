"""Builds the client's `TimeStep` from the calls that one request makes of an `EpisodeBatch`."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.sessions import kernels
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER
from scrimmage.shared.contracts.messages.live_steps import FinishedEpisodes, TimeStep
from scrimmage.shared.contracts.messages.sessions import SessionPlan
from scrimmage.shared.contracts.requests.sessions import SessionRequest

Pick = Callable[[NDArray[Any]], Any]
"""Takes some slots' values out of a column."""


class TimeStepBuilder:
    """Builds a session's time steps.

    A time step shares the batch's arrays, so it holds only until the next request begins.
    """

    def __init__(self, batch: EpisodeBatch, plan: SessionPlan, request: SessionRequest) -> None:
        self._batch = batch
        self._details = request.details
        self._same_step = request.autoreset == "same_step"
        self._many = request.num_envs is not None
        self._all: Pick = _whole if self._many else _only
        self._spaces = batch.spec.sides[plan.side or 0]
        slots, self._seat_count = batch.frame.acting.shape
        team = len(self._spaces.seats)
        self._team = team > 1
        self._seats = np.array([np.resize(side.seats, team) for side in batch.spec.sides], np.int64)
        self._other_sides = np.array(plan.player_sides, np.int64)[:, 1:]
        self._acting = batch.frame.acting.reshape(-1)
        self._rewards = batch.frame.reward.reshape(-1)
        self._observations = batch.frame.observation.reshape(len(self._acting), -1)
        self._masks = batch.frame.mask.reshape(len(self._acting), -1)
        self._slots = np.arange(slots)

        self._side = np.zeros(slots, np.int64)
        self._own_seats = np.zeros((slots, team), np.int64)
        """The client's seats, as `slot * seats + seat`."""
        self._own = self._own_seats if self._team else self._own_seats[:, 0]
        self._pending = np.zeros((slots, team))
        """The rewards that no time step has reported yet."""
        self.fresh = np.zeros(slots, np.bool_)
        """Episodes that began during this request, and so have had no action of the client's."""
        self._reported = np.zeros((slots, team))
        self._status = np.zeros(slots, np.int8)
        self._winner = np.zeros(slots, np.int8)
        self._kinds = np.zeros(slots, np.int8)
        self._terminated = np.zeros(slots, np.bool_)
        self._truncated = np.zeros(slots, np.bool_)
        self.set_plan(plan)
        self.begin()

    def set_plan(self, plan: SessionPlan) -> None:
        self._names = np.array(plan.names, object)
        self._ids = np.array([policy.id for policy in plan.policies], object)

    def begin(self) -> None:
        """Forget the last request."""
        slots = len(self.fresh)
        kernels.clear(self.fresh, self._reported, self._status, self._winner)
        self.finished: list[FinishedEpisodes] = []
        self._reasons: list[str | None] = [None] * slots
        self._finals: list[dict[str, Any]] = []
        if self._details:
            self._moves: list[list[Any]] = [[] for _ in range(slots)]
            self._events: list[list[Any]] = [[] for _ in range(slots)]

    def started(self, slots: Indices, lineups: NDArray[np.int32]) -> None:
        seats = (self._seats, self._seat_count, self._side, self._own_seats)
        kernels.seat_client(slots, lineups, *seats, self._pending, self.fresh)
        self._record_events(slots)

    def turn_counters(self) -> NDArray[np.int32] | None:
        """The turn counters, which `stepped` needs as they were before the step."""
        return self._batch.frame.turn.copy() if self._details else None

    def stepped(
        self, action_batch: ActionBatch, turns: NDArray[np.int32] | None, ended: Indices
    ) -> None:
        kernels.add_rewards(action_batch.slots, self._own_seats, self._rewards, self._pending)
        if turns is not None:
            self._record_moves(action_batch, turns)
            self._record_events(action_batch.slots)
        if len(ended):
            self._record_ends(ended)

    def others_to_move(self) -> Indices:
        """The live slots in which the client has no seat to act."""
        acting = self._acting.take(self._own_seats)
        to_act = acting.any(axis=1) if self._team else acting[:, 0]
        return (self._batch.slot_state.live > to_act).nonzero()[0]

    def report_rewards(self) -> None:
        """Move the pending rewards into this step, in the episodes in which the client acted."""
        kernels.report(self.fresh, self._pending, self._reported)

    def build(self, seq: int) -> TimeStep:
        pick = self._all
        rewards = self._reported
        ends = (self._kinds, self._terminated, self._truncated)
        kernels.classify(self.fresh, self._batch.slot_state.live, self._status, *ends)
        winner = pick(self._winner)
        step = TimeStep(
            seq=seq,
            kind=pick(self._kinds),
            **self._state_fields(pick),
            reward=pick(rewards.mean(axis=1) if self._team else rewards[:, 0]),
            terminated=pick(self._terminated),
            truncated=pick(self._truncated),
            reason=self._reasons if self._many else self._reasons[0],
            winner=winner if self._many or winner != NO_WINNER else None,
        )
        if self._team:
            step["seat_rewards"] = pick(rewards)
        if self._details:
            where = slice(None) if self._many else 0
            step["moves"] = self._moves[where]
            step["events"] = self._events[where]
        if self._same_step:
            step["final"] = _joined(self._finals) if self._finals else None
        return step

    def observation_hash(self) -> int:
        """A hash of the last time step's observations."""
        return zlib.crc32(self._seen.tobytes())

    def _state_fields(self, pick: Pick) -> dict[str, Any]:
        """The fields that describe the state of the picked slots' episodes."""
        batch = self._batch
        own_seats = pick(self._own)
        slot_state = batch.slot_state
        slots = pick(self._slots)
        side = pick(self._side)
        seen = self._observations.take(own_seats, axis=0)
        fields: dict[str, Any] = {"action_mask": None}
        if self._team or batch.spec.masked:
            live = pick(slot_state.live[:, None] if self._team else slot_state.live)
            acting = self._acting.take(own_seats) & live
            if batch.spec.masked:
                masks: Any = self._masks.take(own_seats, axis=0)
                size = self._spaces.action_space.mask_size
                fields["action_mask"] = masks[..., :size] & acting[..., None]
            if self._team:
                fields["acting"] = acting
                seen[live & ~acting] = 0
        self._seen = seen = seen[..., : self._spaces.observation_space.size]
        alone = len(self._seats) == 1
        returns = pick(slot_state.returns[:, 0]) if alone else slot_state.returns[slots, side]
        fields |= {
            "observation": self._spaces.observation_space.unpack(seen),
            "turn": pick(batch.frame.turn),
            "length": pick(slot_state.length),
            "return": returns / self._own_seats.shape[1] if self._team else returns,
            "seed": pick(slot_state.seed),
            "side": side,
            **(_NO_OPPONENTS if alone else self._opponents(slots, side)),
        }
        if self._details:
            fields["info"] = (
                self._info(slots) if pick is _only else list(map(self._info, slots.tolist()))
            )
        return fields

    def _info(self, slot: int) -> Any:
        info = self._batch.env.info(slot)
        return info and wire.jsonable(info)

    def _opponents(self, slots: Any, side: Any) -> dict[str, Any]:
        others = self._other_sides
        lineup = self._batch.slot_state.lineup
        if others.shape[1] == 1:
            drawn = lineup[slots, others[side, 0]]
        else:
            drawn = lineup[np.expand_dims(slots, -1), others[side]]
        return {"opponent": _plain(self._names[drawn]), "opponent_id": _plain(self._ids[drawn])}

    def _record_ends(self, ended: Indices) -> None:
        slot_state = self._batch.slot_state
        outcomes = self._batch.outcomes(ended)
        self.finished.append(
            FinishedEpisodes(
                **vars(outcomes),
                seed=slot_state.seed.take(ended),
                lineup=slot_state.lineup.take(ended, axis=0),
            )
        )
        ends = (outcomes.truncated, outcomes.winner, self._status, self._winner)
        kernels.end(ended, self.fresh, self._pending, self._reported, *ends)
        columns = (ended, self.fresh.take(ended), outcomes.reason, outcomes.truncated)
        for slot, unseen, reason, truncated in zip(*(c.tolist() for c in columns), strict=True):
            if not unseen:
                self._reasons[slot] = outcomes.reasons[reason] or _ENDS[truncated]
        if self._same_step and len(slots := ended[~self.fresh[ended]]):
            fields = self._state_fields(lambda column: column.take(slots, axis=0))
            self._finals.append({"slots": slots, **fields})

    def _record_moves(self, action_batch: ActionBatch, turns: NDArray[np.int32]) -> None:
        spec = self._batch.spec
        for side, _, groups in action_batch.blocks:
            space = side.action_space
            for policy, rows in groups:
                if policy.traits.actor == "caller":
                    continue
                for row in range(rows.start, rows.stop):
                    slot = action_batch.slot[row]
                    seat = action_batch.seat[row]
                    move = {
                        "side": spec.seat_sides[seat],
                        "seat": seat,
                        "turn": turns[slot],
                        "policy_id": policy.id,
                        "action": space.unpack(action_batch.actions[row]),
                        "action_mask": action_batch.masks[row, : space.mask_size]
                        if spec.masked
                        else None,
                    }
                    self._moves[slot].append(move)

    def _record_events(self, slots: Indices) -> None:
        if not self._details:
            return
        for slot in slots.tolist():
            if events := self._batch.env.events(slot):
                self._events[slot] += wire.jsonable(events)


_ENDS = ("terminated", "truncated")
_NO_OPPONENTS = {"opponent": None, "opponent_id": None}


def _whole(column: NDArray[Any]) -> NDArray[Any]:
    return column


def _only(column: NDArray[Any]) -> Any:
    return column.item(0) if column.ndim == 1 else column[0]


def _plain(texts: Any) -> Any:
    return texts.tolist() if isinstance(texts, np.ndarray) else texts


def _joined(parts: list[Any]) -> Any:
    """The final fields of different slots, joined along the first axis."""
    first = parts[0]
    if len(parts) == 1 or first is None:
        return first
    if isinstance(first, dict):
        return {key: _joined([part[key] for part in parts]) for key in first}
    if isinstance(first, tuple):
        return tuple(_joined(list(column)) for column in zip(*parts, strict=True))
    return sum(parts, []) if isinstance(first, list) else np.concatenate(parts)  # noqa: RUF017
