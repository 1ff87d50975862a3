"""A table as the client sees it. It watches every call of the table, and says what came of them."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import TERMINATED, TRUNCATED, Indices
from scrimmage.services.env.play.episode_batch import ActionBatch, EpisodeBatch
from scrimmage.shared.admission.sessions import SessionPlan
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.episodes import NO_WINNER
from scrimmage.shared.contracts.plans import PolicyKind
from scrimmage.shared.contracts.session_requests import SessionRequest
from scrimmage.shared.store.sessions.records import Finished

Position = dict[str, Any]
Where = int | slice | Indices
"""The slots of a position. With an int, its fields have no axis of environments."""


class TimeStepBuilder:
    def __init__(self, table: EpisodeBatch, plan: SessionPlan, request: SessionRequest) -> None:
        self._table, self._details = table, request.details
        self._same_step = request.autoreset == "same_step"
        self._all: Where = slice(None) if request.num_envs else 0
        self._spaces = table.spec.sides[plan.side or 0]
        slots, self._seat_count = table.frame.acting.shape
        team = len(self._spaces.seats)
        self._team = team > 1
        self._own: slice | int = slice(None) if self._team else 0
        self._seats = np.array([np.resize(side.seats, team) for side in table.spec.sides], np.int64)
        self._other_sides = np.array(plan.seatings, np.int64)[:, 1:]
        self._acting = table.frame.acting.reshape(-1)
        self._rewards = table.frame.reward.reshape(-1)

        self._side = np.zeros(slots, np.int64)
        self._places = np.zeros((slots, team), np.int64)
        """The client's seats, as `slot * seats + seat`."""
        self._owed = np.zeros((slots, team))
        """Rewards that the client has yet to hear of."""
        self.fresh = np.zeros(slots, np.bool_)
        """Episodes that began during this request, and so have had no action of the client's."""
        self.follow(plan)
        self.begin()

    def follow(self, plan: SessionPlan) -> None:
        self._names = np.array(plan.names, object)
        self._ids = np.array([policy.id for policy in plan.policies], object)

    def begin(self) -> None:
        """A request begins."""
        slots = len(self.fresh)
        self.fresh[:] = False
        self.finished: list[Finished] = []
        self._paid = np.zeros(self._owed.shape)
        self._status = np.zeros(slots, np.int8)
        self._winner = np.full(slots, NO_WINNER, np.int8)
        self._reason = np.empty(slots, object)
        self._finals: list[Position] = []
        if self._details:
            self._moves: list[list[Any]] = [[] for _ in range(slots)]
            self._events: list[list[Any]] = [[] for _ in range(slots)]

    def started(self, slots: Indices, lineups: NDArray[np.int32]) -> None:
        side = self._side[slots] = lineups.argmin(axis=1)
        self._places[slots] = self._seats[side] + (slots * self._seat_count)[:, None]
        self._owed[slots], self.fresh[slots] = 0, True
        self._note_events(slots)

    def before_play(self, turn: ActionBatch) -> NDArray[np.int32] | None:
        """What `played` must be told of the table as it was."""
        return self._table.frame.turn.copy() if self._details else None

    def played(self, turn: ActionBatch, turns: NDArray[np.int32] | None, ended: Indices) -> None:
        if len(turn.slots) == len(self._owed):
            self._owed += self._rewards.take(self._places)
        else:
            self._owed[turn.slots] += self._rewards.take(self._places[turn.slots])
        if turns is not None:
            self._note_moves(turn, turns)
            self._note_events(turn.slots)
        if len(ended):
            self._note_ends(ended)

    def others_to_move(self) -> Indices:
        """The live slots in which the client has no seat to act."""
        acting = self._acting.take(self._places)
        to_act = acting.any(axis=1) if self._team else acting[:, 0]
        return (self._table.slot_state.live > to_act).nonzero()[0]

    def pay(self) -> None:
        """A step ends: the client hears what it earned in the episodes in which it acted."""
        due = self._owed * ~self.fresh[:, None]
        self._paid += due
        self._owed -= due

    def position(self) -> Position:
        where, position = self._all, self._standing(self._all)
        paid, status, winner = self._paid[where], self._status[where], self._winner[where]
        position["reward"] = paid.mean(axis=-1) if self._team else paid.T[0]
        position["terminated"], position["truncated"] = status == TERMINATED, status == TRUNCATED
        position["reason"] = _plain(self._reason[where])
        position["winner"] = None if where == 0 and winner == NO_WINNER else winner
        if self._team:
            position["seat_rewards"] = paid
        if self._details:
            position["moves"], position["events"] = self._moves[where], self._events[where]
        if self._same_step:
            position["final"] = _joined(self._finals) if self._finals else None
        return position

    def check(self) -> int:
        """A hash of what the client saw in the last position."""
        return zlib.crc32(self._seen.tobytes())

    def _standing(self, where: Where) -> Position:
        """The fields that describe where episodes stand."""
        table, places = self._table, self._places[where, self._own]
        frame, slot_state, side = table.frame, table.slot_state, self._side[where]
        seen = frame.observation.reshape(len(self._acting), -1).take(places, axis=0)
        standing: Position = {"action_mask": None}
        if self._team or table.spec.masked:
            live = slot_state.live[where, None] if self._team else slot_state.live[where]
            acting = self._acting.take(places) & live
            if table.spec.masked:
                masks = frame.mask.reshape(len(self._acting), -1).take(places, axis=0)
                size = self._spaces.action_space.mask_size
                standing["action_mask"] = masks[..., :size] & acting[..., None]
            if self._team:
                standing["acting"] = acting
                seen[live & ~acting] = 0
        self._seen = seen = seen[..., : self._spaces.observation_space.size]
        slots = self._places[where, 0] // self._seat_count
        returns = slot_state.returns[slots, side]
        standing |= {
            "observation": self._spaces.observation_space.unpack(seen),
            "turn": frame.turn[slots],
            "length": slot_state.length[slots],
            "return": returns / self._places.shape[1] if self._team else returns,
            "seed": slot_state.seed[slots],
            "side": side.copy(),
            **self._opponents(slots, side),
        }
        if self._details:
            infos = [wire.jsonable(table.env.info(slot)) for slot in slots.reshape(-1).tolist()]
            standing["info"] = infos if slots.ndim else infos[0]
        return standing

    def _opponents(self, slots: Any, side: Any) -> Position:
        others = self._other_sides
        if not others.shape[1]:
            return {"opponent": None, "opponent_id": None}
        index = (
            (slots, others[side, 0]) if others.shape[1] == 1 else (slots[..., None], others[side])
        )
        drawn = self._table.slot_state.lineup[index]
        return {"opponent": _plain(self._names[drawn]), "opponent_id": _plain(self._ids[drawn])}

    def _note_ends(self, ended: Indices) -> None:
        slot_state, outcomes = self._table.slot_state, self._table.outcomes(ended)
        self.finished.append(
            Finished(**vars(outcomes), seed=slot_state.seed[ended], lineup=slot_state.lineup[ended])
        )
        # An episode that ended before the client's first turn is graded, but the client sees none.
        seen = ~self.fresh[ended]
        if not len(slots := ended[seen]):
            return
        self._paid[slots], self._owed[slots] = self._owed[slots], 0
        self._status[slots], self._winner[slots] = (
            self._table.frame.status[slots],
            outcomes.winner[seen],
        )
        reasons = [[reason or end for reason in outcomes.reasons] for end in _ENDS]
        ends = outcomes.truncated.view(np.int8)
        self._reason[slots] = np.array(reasons, object)[ends, outcomes.reason][seen]
        if self._same_step:
            self._finals.append({"slots": slots, **self._standing(slots)})

    def _note_moves(self, turn: ActionBatch, turns: NDArray[np.int32]) -> None:
        spec = self._table.spec
        for side, _, groups in turn.blocks:
            space = side.action_space
            for policy, rows in groups:
                for row in (
                    range(rows.start, rows.stop) if policy.kind is not PolicyKind.CALLER else ()
                ):
                    slot, seat = turn.slot[row], turn.seat[row]
                    move = {
                        "side": spec.seat_sides[seat],
                        "seat": seat,
                        "turn": turns[slot],
                        "policy_id": policy.id,
                        "action": space.unpack(turn.actions[row]),
                        "action_mask": turn.masks[row, : space.mask_size] if spec.masked else None,
                    }
                    self._moves[slot].append(move)

    def _note_events(self, slots: Indices) -> None:
        for slot in slots.tolist() if self._details else ():
            if events := self._table.env.events(slot):
                self._events[slot] += wire.jsonable(events)


_ENDS = ("terminated", "truncated")


def _plain(texts: Any) -> Any:
    return texts.tolist() if isinstance(texts, np.ndarray) else texts


def _joined(parts: list[Any]) -> Any:
    """Positions of different slots, or a field of each, as one."""
    first = parts[0]
    if len(parts) == 1 or first is None:
        return first
    if isinstance(first, dict):
        return {key: _joined([part[key] for part in parts]) for key in first}
    if isinstance(first, tuple):
        return tuple(_joined(list(column)) for column in zip(*parts, strict=True))
    return sum(parts, []) if isinstance(first, list) else np.concatenate(parts)  # noqa: RUF017
