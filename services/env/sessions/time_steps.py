"""Builds the client's `TimeStep` from the calls that one request makes of an `EpisodeBatch`."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import RUNNING, TERMINATED, TRUNCATED, Indices
from scrimmage.services.env.play.episode_batch import ActionBatch, EpisodeBatch
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.episodes import NO_WINNER
from scrimmage.shared.contracts.live_steps import FinishedEpisodes, StepKind, TimeStep
from scrimmage.shared.contracts.policy_names import PolicyKind
from scrimmage.shared.contracts.session_requests import SessionRequest
from scrimmage.shared.contracts.sessions import SessionPlan

Where = int | slice | Indices
"""The slots of a time step. With an int, its fields have no axis of environments."""


class TimeStepBuilder:
    def __init__(self, batch: EpisodeBatch, plan: SessionPlan, request: SessionRequest) -> None:
        self._batch, self._details = batch, request.details
        self._same_step = request.autoreset == "same_step"
        self._all: Where = slice(None) if request.num_envs else 0
        self._spaces = batch.spec.sides[plan.side or 0]
        slots, self._seat_count = batch.frame.acting.shape
        team = len(self._spaces.seats)
        self._team = team > 1
        self._own: slice | int = slice(None) if self._team else 0
        self._seats = np.array([np.resize(side.seats, team) for side in batch.spec.sides], np.int64)
        self._other_sides = np.array(plan.player_sides, np.int64)[:, 1:]
        self._acting = batch.frame.acting.reshape(-1)
        self._rewards = batch.frame.reward.reshape(-1)

        self._side = np.zeros(slots, np.int64)
        self._own_seats = np.zeros((slots, team), np.int64)
        """The client's seats, as `slot * seats + seat`."""
        self._pending = np.zeros((slots, team))
        """The rewards that no time step has reported yet."""
        self.fresh = np.zeros(slots, np.bool_)
        """Episodes that began during this request, and so have had no action of the client's."""
        self.set_plan(plan)
        self.begin()

    def set_plan(self, plan: SessionPlan) -> None:
        self._names = np.array(plan.names, object)
        self._ids = np.array([policy.id for policy in plan.policies], object)

    def begin(self) -> None:
        """Forget the last request."""
        slots = len(self.fresh)
        self.fresh[:] = False
        self.finished: list[FinishedEpisodes] = []
        self._reported = np.zeros(self._pending.shape)
        self._status = np.zeros(slots, np.int8)
        self._winner = np.full(slots, NO_WINNER, np.int8)
        self._reason = np.empty(slots, object)
        self._finals: list[dict[str, Any]] = []
        if self._details:
            self._moves: list[list[Any]] = [[] for _ in range(slots)]
            self._events: list[list[Any]] = [[] for _ in range(slots)]

    def started(self, slots: Indices, lineups: NDArray[np.int32]) -> None:
        side = self._side[slots] = lineups.argmin(axis=1)
        self._own_seats[slots] = self._seats[side] + (slots * self._seat_count)[:, None]
        self._pending[slots], self.fresh[slots] = 0, True
        self._record_events(slots)

    def turn_counters(self) -> NDArray[np.int32] | None:
        """The turn counters, which `stepped` needs as they were before the step."""
        return self._batch.frame.turn.copy() if self._details else None

    def stepped(
        self, action_batch: ActionBatch, turns: NDArray[np.int32] | None, ended: Indices
    ) -> None:
        if len(action_batch.slots) == len(self._pending):
            self._pending += self._rewards.take(self._own_seats)
        else:
            self._pending[action_batch.slots] += self._rewards.take(
                self._own_seats[action_batch.slots]
            )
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
        due = self._pending * ~self.fresh[:, None]
        self._reported += due
        self._pending -= due

    def build(self, seq: int) -> TimeStep:
        where = self._all
        rewards, status, winner = self._reported[where], self._status[where], self._winner[where]
        kinds = np.where(self.fresh, _FIRST, _MID)
        kinds[(self._status != RUNNING) | ~self._batch.slot_state.live] = _LAST
        step = TimeStep(
            seq=seq,
            kind=kinds[where],
            **self._state_fields(where),
            reward=rewards.mean(axis=-1) if self._team else rewards.T[0],
            terminated=status == TERMINATED,
            truncated=status == TRUNCATED,
            reason=_plain(self._reason[where]),
            winner=None if where == 0 and winner == NO_WINNER else winner,
        )
        if self._team:
            step["seat_rewards"] = rewards
        if self._details:
            step["moves"], step["events"] = self._moves[where], self._events[where]
        if self._same_step:
            step["final"] = _joined(self._finals) if self._finals else None
        return step

    def observation_hash(self) -> int:
        """A hash of the last time step's observations."""
        return zlib.crc32(self._seen.tobytes())

    def _state_fields(self, where: Where) -> dict[str, Any]:
        """The fields that describe the state of these slots' episodes."""
        batch, own_seats = self._batch, self._own_seats[where, self._own]
        frame, slot_state, side = batch.frame, batch.slot_state, self._side[where]
        seen = frame.observation.reshape(len(self._acting), -1).take(own_seats, axis=0)
        fields: dict[str, Any] = {"action_mask": None}
        if self._team or batch.spec.masked:
            live = slot_state.live[where, None] if self._team else slot_state.live[where]
            acting = self._acting.take(own_seats) & live
            if batch.spec.masked:
                masks = frame.mask.reshape(len(self._acting), -1).take(own_seats, axis=0)
                size = self._spaces.action_space.mask_size
                fields["action_mask"] = masks[..., :size] & acting[..., None]
            if self._team:
                fields["acting"] = acting
                seen[live & ~acting] = 0
        self._seen = seen = seen[..., : self._spaces.observation_space.size]
        slots = self._own_seats[where, 0] // self._seat_count
        returns = slot_state.returns[slots, side]
        fields |= {
            "observation": self._spaces.observation_space.unpack(seen),
            "turn": frame.turn[slots],
            "length": slot_state.length[slots],
            "return": returns / self._own_seats.shape[1] if self._team else returns,
            "seed": slot_state.seed[slots],
            "side": side.copy(),
            **self._opponents(slots, side),
        }
        if self._details:
            infos = [wire.jsonable(batch.env.info(slot)) for slot in slots.reshape(-1).tolist()]
            fields["info"] = infos if slots.ndim else infos[0]
        return fields

    def _opponents(self, slots: Any, side: Any) -> dict[str, Any]:
        others = self._other_sides
        if not others.shape[1]:
            return {"opponent": None, "opponent_id": None}
        index = (
            (slots, others[side, 0]) if others.shape[1] == 1 else (slots[..., None], others[side])
        )
        drawn = self._batch.slot_state.lineup[index]
        return {"opponent": _plain(self._names[drawn]), "opponent_id": _plain(self._ids[drawn])}

    def _record_ends(self, ended: Indices) -> None:
        slot_state, outcomes = self._batch.slot_state, self._batch.outcomes(ended)
        self.finished.append(
            FinishedEpisodes(
                **vars(outcomes), seed=slot_state.seed[ended], lineup=slot_state.lineup[ended]
            )
        )
        # An episode that ended before the client's first turn is graded, but the client sees none.
        seen = ~self.fresh[ended]
        if not len(slots := ended[seen]):
            return
        self._reported[slots], self._pending[slots] = self._pending[slots], 0
        self._status[slots], self._winner[slots] = (
            self._batch.frame.status[slots],
            outcomes.winner[seen],
        )
        reasons = [[reason or end for reason in outcomes.reasons] for end in _ENDS]
        ends = outcomes.truncated.view(np.int8)
        self._reason[slots] = np.array(reasons, object)[ends, outcomes.reason][seen]
        if self._same_step:
            self._finals.append({"slots": slots, **self._state_fields(slots)})

    def _record_moves(self, action_batch: ActionBatch, turns: NDArray[np.int32]) -> None:
        spec = self._batch.spec
        for side, _, groups in action_batch.blocks:
            space = side.action_space
            for policy, rows in groups:
                if policy.kind is PolicyKind.CALLER:
                    continue
                for row in range(rows.start, rows.stop):
                    slot, seat = action_batch.slot[row], action_batch.seat[row]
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
        for slot in slots.tolist() if self._details else ():
            if events := self._batch.env.events(slot):
                self._events[slot] += wire.jsonable(events)


_ENDS = ("terminated", "truncated")
_FIRST, _MID, _LAST = (np.int8(kind) for kind in StepKind)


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
