"""Newcomers to a league: rated against a sample of the members, beside all earlier games."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judge import Round
from scrimmage.services.grader.judges import pairs
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.services.grader.judges.standings import Standings
from scrimmage.services.grader.statistics import elo, schedule
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared import wire
from scrimmage.shared.episodes import Episodes
from scrimmage.shared.leagues import Entry
from scrimmage.shared.plans import Plan

_COUNTERS_PER_JOB = 2**32


@dataclass(frozen=True)
class History:
    """Every game that a league has counted. Players are numbered in the order of joining."""

    tally: Tally = field(default_factory=Tally)
    online: dict[int, float] = field(default_factory=dict)
    """The online Elo of each member that has played its entry games."""

    def pack(self) -> bytes:
        tally = {"players": self.tally.players, "counts": self.tally.counts, "hashes": self.tally.hashes}
        return wire.pack({"format": wire.FORMAT, "tally": tally, "online": list(self.online.items())})

    @staticmethod
    def unpack(data: bytes | None) -> "History":
        if data is None:
            return History()
        fields = wire.load(dict, data)
        return History(Tally(**fields["tally"]), dict(fields["online"]))

    def extras(self, members: int) -> dict[str, list[Any]]:
        return {"online_elo": [round(self.online.get(i, elo.START), 2) for i in range(members)]}

    def standings(self, plan: Plan, anchor: int | None = None) -> dict[str, Any]:
        return Standings(plan, self.tally, anchor).document(self.extras(len(plan.players)))


class LeagueJudge(RankingJudge):
    """`plan.players` are the league's members, up to the last that joined with this job."""

    def __init__(
        self,
        plan: Plan,
        entry: Entry,
        history: History,
        precision: float | None = None,
        max_games: int | None = None,
        anchor: int | None = None,
    ) -> None:
        super().__init__(plan, precision, max_games, anchor)
        self._entry = entry
        self._history = history
        self._to_precision = precision is not None
        self._entry_games: list[NDArray[np.int64]] = []
        """Each `[games, 3]`: the newcomer, its opponent, and 0, 1 or 2 for its loss, draw or win."""
        self._entry_tally = self._later_tally = Tally()
        self.tally = history.tally.select(history.tally.players[:, 1] < self.count)
        self.wanted = np.isin(np.arange(self.count), entry.members)
        self.first_counter = entry.number * _COUNTERS_PER_JOB
        entrants = len(entry.members)
        self.budget = max_games or entrants * entry.games + 2 * self.default_budget(entrants)

    def next_round(self) -> Round | None:
        left = self.budget - self.games
        if not self.games and (first := self.round(self._entries(), "entry", left)):
            return first
        if not self._to_precision or self.count < 2:
            return None
        return self.round(self.refinement(), "rating", left)

    def add(self, round_: Round, episodes: Episodes) -> None:
        super().add(round_, episodes)
        if round_.stage == "entry":
            self._entry_tally += pairs.tally_of(episodes)
            games = [episodes.players[:, ::-1], 2 - pairs.outcomes(episodes)]
            self._entry_games.append(np.column_stack(games))
        else:
            self._later_tally += pairs.tally_of(episodes)

    def extras(self) -> dict[str, list[Any]]:
        return self.added_to(self._history).extras(self.count)

    def summary(self) -> dict[str, Any]:
        summary = super().summary() | {"league": self._entry.league}
        return summary if self._to_precision else summary | {"precision": None, "precision_reached": None}

    def added_to(self, history: History) -> History:
        """`history` with this job's games. Whom another job has entered meanwhile is left alone."""
        online = dict(history.online)
        games = np.concatenate([np.empty((0, 3), np.int64), *self._entry_games])
        for newcomer in sorted(set(games[:, 0].tolist()) - set(online)):
            own = games[games[:, 0] == newcomer, 1:].tolist()
            results = [(online.get(opponent, elo.START), outcome / 2) for opponent, outcome in own]
            online[newcomer] = elo.online(elo.START, results, self._entry.k)
        fresh = ~np.isin(self._entry_tally.players[:, 1], list(history.online))
        return History(history.tally + self._entry_tally.select(fresh) + self._later_tally, online)

    def _entries(self) -> NDArray[np.float64]:
        """Each newcomer meets only those who joined before it, as if they came one by one."""
        wished = np.zeros((self.count, self.count))
        strength, generator, entry = self.standings.ratings.strength, self.generator(), self._entry
        for member in sorted(set(entry.members) - set(self._history.online) - {0}):
            pool = strength[:member]
            wished[:member, member] = schedule.entry(pool, entry.opponents, entry.games // 2, generator)
        return wished
