"""Rating a league's newcomers, from games against a sample of its members and all earlier games."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges import pairs
from scrimmage.services.grader.judges.matchmakers import Fixtures
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.services.grader.judges.standings import Standings
from scrimmage.services.grader.statistics import elo
from scrimmage.services.grader.statistics.plackett_luce import Lineups
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.ratings import RankingRequest
from scrimmage.shared.contracts.results.ratings import Leaderboard, PlayerExtras, RankingSummary

_COUNTERS_PER_JOB = 2**32
Board = TypeVar("Board", bound=Leaderboard)


@dataclass(frozen=True)
class History:
    """Every game that a league has counted. Players are numbered in the order of joining."""

    tally: Any = None
    """A `Tally` with two sides and `Lineups` with more, or None before the first job."""
    online: dict[int, float] = field(default_factory=dict)
    """The online Elo of each member that has played its entry games."""
    jobs: dict[int, list[str]] = field(default_factory=dict)
    """For each member, the jobs that were asked to rate it."""
    behaviours: dict[int, str] = field(default_factory=dict)
    """For each plug-in's bot, a digest of how it played when its games were counted."""

    def pack(self) -> bytes:
        games: dict[str, Any] = {"tally": asdict(self.tally)}
        if isinstance(self.tally, Lineups):
            lineups = games.pop("tally")
            games = {"lineup_hashes": lineups.pop("hashes"), "lineups": lineups}
        return wire.pack(
            {
                "format": wire.FORMAT,
                **games,
                "online": list(self.online.items()),
                "jobs": list(self.jobs.items()),
                "behaviours": list(self.behaviours.items()),
            }
        )

    @staticmethod
    def unpack(data: bytes | None) -> "History":
        if data is None:
            return History()
        fields = wire.load(dict, data)
        tally: Tally | Lineups
        if lineups := fields.get("lineups"):
            # Line-ups that were stored without hashes are taken to have all been different games.
            different = np.arange(len(lineups["players"]), dtype=np.uint64)
            tally = Lineups(**lineups, hashes=fields.get("lineup_hashes", different))
        else:
            tally = Tally(**fields["tally"])
        behaviours = dict(fields.get("behaviours", ()))
        return History(tally, dict(fields["online"]), dict(fields["jobs"]), behaviours)

    def changed(self, behaviours: dict[int, str]) -> list[int]:
        """The bots for which these digests are not the stored ones."""
        return [bot for bot, digest in behaviours.items() if self.behaviours.get(bot) != digest]

    def updated(self, behaviours: dict[int, str]) -> "History":
        """The history with these digests, and without the games of the bots that have changed."""
        tally = self.tally and _without(self.tally, self.changed(behaviours))
        return replace(self, tally=tally, behaviours=self.behaviours | behaviours)

    def extras(self, members: int) -> list[PlayerExtras]:
        ratings = [round(self.online.get(i, elo.START), 2) for i in range(members)]
        return [
            PlayerExtras(online_elo=r, rankings=self.jobs.get(i, [])) for i, r in enumerate(ratings)
        ]

    def leaderboard(self, plan: Plan, anchor: str | None) -> Leaderboard:
        """`plan` has all the league's members as its players, and `anchor` is a policy's id."""
        places = {policy.key: place for place, policy in enumerate(plan.policies)}
        standings = Standings(plan, self.tally, places.get(anchor or ""))
        board = standings.leaderboard(self.extras(len(plan.players)))
        board.warnings[:0] = plan.warnings()
        return _rated_only(board)


def _without(tally: Any, members: list[int]) -> Any:
    return tally.select(~np.isin(tally.players, members).any(axis=1))


def _rated_only(board: Board) -> Board:
    """Leave out the members that have no games, unless there is just one, which has no rival."""
    kept = [i for i, player in enumerate(board.players) if player.games or len(board.players) == 1]
    places = {old: new for new, old in enumerate(kept)}
    pairings = board.pairings
    renumbered = {side: [places[i] for i in pairings[side]] for side in ("player", "opponent")}
    return board.of(board, players=[board.players[i] for i in kept], pairings=pairings | renumbered)


class LeagueJudge(RankingJudge):
    """`plan.players` are the league's members when the job was admitted.

    `counted` means that an earlier grader added this job's games to `history`, and then died.
    `behaviours` say how its bots play now. The games of one that has changed are played again.
    """

    def __init__(
        self,
        job_id: str,
        plan: Plan,
        request: RankingRequest,
        history: History,
        counted: bool,
        behaviours: dict[int, str] | None = None,
    ) -> None:
        super().__init__(plan, request.precision, request.max_games)
        assert plan.roster.league
        self.entry = plan.roster.league
        self._job_id = job_id
        self._request = request
        self._history = history
        self._counted = counted
        self._entry_games: list[NDArray[np.int64]] = []
        """Each `[games, 2, positions]`: the players, and their places."""
        self._entry_tally = self._later_tally = self.tally
        self._behaviours = behaviours or {}
        self._outdated = self._fixtures_of(history.changed(self._behaviours))
        self._replayed_games: list[NDArray[np.int64]] = []
        """As `_entry_games`, for the outdated games that were played again."""
        if (kept := history.updated(self._behaviours).tally) is not None:
            self.tally = kept.select(kept.players.max(axis=1) < self.count)
        self.wanted = np.isin(np.arange(self.count), self.entry.members)
        self.first_counter = self.entry.number * _COUNTERS_PER_JOB
        entrants = len(self.entry.members)
        default = entrants * request.games + 2 * self.default_budget(entrants)
        self._outdated_count = plan.rotation * int(self._outdated.rotations.sum())
        self.budget = (request.max_games or default) + self._outdated_count

    def next_round(self) -> Round | None:
        left = 0 if self._counted else self.budget - self.games
        if self.games < self._outdated_count:
            return self.round(self._outdated, "replay", left)
        is_due = self.games == self._outdated_count
        if is_due and (first := self.round(self._entries(), "entry", left)):
            return first
        if self._request.precision is None or not len(self.tally):
            return None
        return self.round(self.matchmaker().refinement(self.precision), "rating", left)

    def add(self, round_: Round, episodes: Episodes) -> None:
        if self._counted:
            return
        super().add(round_, episodes)
        tally = self.matchmaking.tally_of(episodes, self.plan)
        games = np.stack([episodes.players, pairs.places(episodes)], axis=1)
        if round_.stage == "entry":
            self._entry_tally += tally
            self._entry_games.append(games)
        else:
            self._later_tally += tally
        if round_.stage == "replay":
            self._replayed_games.append(games)

    def extras(self) -> list[PlayerExtras]:
        history = self._history if self._counted else self.added_to(self._history)
        return history.extras(self.count)

    def summary(self) -> RankingSummary:
        unasked = {} if self._request.precision else {"precision": None, "precision_reached": None}
        summary = RankingSummary.of(super().summary() | unasked, league=self.entry.name)
        notes = [
            f"{self.plan.players[bot].name} was not found to play as it did when it was rated, so "
            "its games were played again."
            for bot in self._history.changed(self._behaviours)
            if bot in self._outdated.players
        ]
        return _rated_only(summary.of(summary, warnings=[*notes, *summary.warnings]))

    def earlier_entries(self) -> set[str]:
        """The jobs that entered before this one with one of its newcomers."""
        follows = self.entry.follows
        return {job for member, job in follows if member and member not in self._history.online}

    def added_to(self, history: History) -> History:
        """`history` plus this job's games, except entry games that another job has since played."""
        # If another job has meanwhile found a bot to play in yet another way, its games stay.
        overtaken = [
            bot
            for bot in history.changed(self._behaviours)
            if history.behaviours.get(bot) != self._history.behaviours.get(bot)
        ]
        behaviours = {bot: own for bot, own in self._behaviours.items() if bot not in overtaken}
        online = dict(history.online)
        none = np.empty((0, 2, len(self.plan.spec.sides)), np.int64)
        replayed = np.concatenate([none, *self._replayed_games])
        for bot in history.changed(behaviours):
            if bot in online and (own := replayed[(replayed[:, 0] == bot).any(axis=1)].tolist()):
                online[bot] = _online_elo(bot, own, online, self._request.k)
        history = history.updated(behaviours)
        games = np.concatenate([none, *self._entry_games])
        newcomers = games[:, 0].max(axis=1)
        for newcomer in sorted(set(newcomers.tolist()) - set(online)):
            own = games[newcomers == newcomer].tolist()
            online[newcomer] = _online_elo(newcomer, own, online, self._request.k)
        fresh = ~np.isin(self._entry_tally.players.max(axis=1), list(history.online))
        tally = _without(self._entry_tally.select(fresh) + self._later_tally, overtaken)
        if history.tally is not None:
            tally = history.tally + tally
        members = self.entry.members if self.games else ()
        jobs = {member: [*history.jobs.get(member, ()), self._job_id] for member in members}
        return History(tally, online, history.jobs | jobs, history.behaviours)

    def _fixtures_of(self, members: list[int]) -> Fixtures:
        """The fixtures in which `members` have played, so that all stay linked as they were."""
        tally = self.tally if self._history.tally is None else self._history.tally
        played = tally.select(np.isin(tally.players, members).any(axis=1))
        rotations = played.pairs if isinstance(played, Tally) else np.ones(len(played), np.int64)
        sides = np.array([player.side or 0 for player in self.plan.players])
        by_side = np.argsort(sides[played.players], axis=1, kind="stable")
        return Fixtures(np.take_along_axis(played.players, by_side, axis=1), rotations)

    def _entries(self) -> Fixtures:
        """Each newcomer meets only those who joined before it, as if they came one by one.

        Newcomers of other unfinished jobs are skipped, since they may turn out unable to play.
        """
        matchmaker = self.matchmaker()
        entered = np.isin(np.arange(self.count), list(self._history.online))
        eligible = entered | self.wanted | matchmaker.founders()
        return matchmaker.entries(self.wanted & ~entered, eligible, self._request)


def _online_elo(newcomer: int, games: list[Any], online: dict[int, float], k: float) -> float:
    """A newcomer's online Elo after `games`, each of which is its players and their places.

    After each game, the rating moves by the mean of its updates against that game's opponents.
    """
    rating = elo.START
    for players, places in games:
        own = places[players.index(newcomer)]
        results = [
            (online.get(player, elo.START), (own <= place) / 2 + (own < place) / 2)
            for player, place in zip(players, places, strict=True)
            if player != newcomer
        ]
        rating = sum(elo.online(rating, [result], k) for result in results) / len(results)
    return rating
