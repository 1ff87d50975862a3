"""What users may ask for when they compare policies: rankings, duels and leagues."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, model_validator

from scrimmage.shared.contracts import options
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.kinds import JobKind
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.jobs.settings import OpeningFields
from scrimmage.shared.contracts.option_fields import fields_of
from scrimmage.shared.contracts.requests import model_defaults
from scrimmage.shared.contracts.requests.runs import (
    Entrant,
    JobRequest,
    Name,
    ObjectiveFields,
    PlayRequest,
    PluginDigests,
    Request,
    ReuseFields,
    SeedFields,
    max_episodes,
)

LeagueName = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")]


class Candidate(Entrant):
    policy: Name
    optional: bool = False
    """Skip it, rather than refuse the request, if it does not fit the environment."""
    side: Name | None = None
    """The side that it keeps. Once any policy has one, the others play each side that they fit."""


class Skipped(Request):
    policy: Name
    reason: Annotated[str, Field(max_length=10_000)]


RatingFields: Any = fields_of(options.RatingOptions)
NewcomerFields: Any = fields_of(options.NewcomerOptions)
RankingFields: Any = fields_of(
    options.RankingOptions, anchor=Name | Candidate | None, league=LeagueName | None
)
DuelFields: Any = fields_of(
    options.DuelOptions,
    opponent=Name | Annotated[list[Name | Entrant], Field(max_length=1000)] | None,
)


class RatingRequest(RatingFields, ObjectiveFields, JobRequest):
    """A ranking or a duel. Every player takes each side in turn, unless it keeps one."""

    @model_validator(mode="after")
    def _is_playable(self, info: ValidationInfo) -> Self:
        if self.fixed_sides:
            raise ValueError(
                "drop fixed_sides, and give each policy a side if the sides must not rotate"
            )
        limit = max_episodes(info)
        if (self.max_games or 0) > limit:
            raise ValueError(f"max_games is at most {limit:,}")
        return self

    def check_players(self, sides: Sequence[str], players: int) -> None:
        """Any number may be ranked."""


class EntryOptions(NewcomerFields, Request):
    """How the newcomers to a league are rated."""

    @model_validator(mode="after")
    def _suits_models(self) -> Self:
        entrants = vars(self).get("policies", ())
        if "games" not in self.model_fields_set and model_defaults.names_a_model(entrants):
            self.games = model_defaults.LEAGUE_GAMES
        return self


class RankingRequest(RankingFields, ReuseFields, EntryOptions, RatingRequest):
    """Rate policies against each other or, with one side, by their returns on common seeds."""

    kind = JobKind.RANKING
    pairings_vary = True

    policies: list[Name | Candidate] = Field(min_length=1, max_length=10_000)  # type: ignore[assignment]
    """`league:NAME` stands for all of that league's members."""
    skipped: list[Skipped] = Field([], max_length=10_000)
    """Files that the client left out, to be listed with the results."""

    def is_race(self, sides: int) -> bool:
        """Whether it only looks for the best player, in a game with this many sides."""
        if self.best is None:
            return sides == 1 and not (self.precision or self.episodes)
        return self.best

    @model_validator(mode="after")
    def _best_has_no_other_goal(self) -> Self:
        reasons = {
            "precision": "needs everyone to play on until every interval is narrow",
            "episodes": "gives everyone the same number",
            "league": "rates every member",
        }
        for option, reason in reasons.items():
            if self.best and getattr(self, option):
                raise ValueError(
                    f"best stops playing those who cannot win, but {option} {reason}; "
                    "drop one of the two"
                )
        return self

    @model_validator(mode="after")
    def _has_one_budget(self, info: ValidationInfo) -> Self:
        if self.episodes and (self.precision or self.max_games or self.league):
            raise ValueError("episodes fixes the budget; drop precision, max_games and league")
        limit = max_episodes(info)
        if (self.episodes or 0) * len(self.policies) > limit:
            raise ValueError(f"a ranking has at most {limit:,} episodes")
        if self.league and (self.by or self.lower_is_better):
            raise ValueError("a league is rated by wins alone; drop by and lower_is_better")
        return self

    def suited_to(self, plan: Plan) -> Self:
        """With a small budget if a language model plays, unless it says how much to play."""
        if not plan.uses_models or self.league or self.episodes or self.precision:
            return self
        games = self.max_games or model_defaults.RANKING_GAMES_EACH * len(plan.players)
        in_elo = len(plan.spec.sides) > 1 and not self.max_games
        precision = model_defaults.RANKING_PRECISION if in_elo else None
        return self.model_copy(update={"max_games": games, "precision": precision})


class DuelRequest(DuelFields, RatingRequest):
    """Test a new policy, the first, against an old one, and stop as soon as the result is sure."""

    kind = JobKind.DUEL
    pairings_vary = True

    @property
    def hypotheses(self) -> tuple[float, float]:
        if self.not_worse:
            return -self.not_worse, 0.0
        return self.elo0 or 0.0, 10.0 if self.elo1 is None else self.elo1

    def suited_to(self, plan: Plan) -> Self:
        """With a small budget, and a test that it can decide, if a language model plays."""
        if not plan.uses_models:
            return self
        games = self.max_games or model_defaults.DUEL_GAMES
        elo1 = model_defaults.DUEL_ELO if self.elo1 is None else self.elo1
        return self.model_copy(update={"max_games": games, "elo1": elo1})

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if self.not_worse and (self.elo0, self.elo1) != (None, None):
            raise ValueError("give either not_worse, or elo0 and elo1")
        elo0, elo1 = self.hypotheses
        if self.elo1 is None and model_defaults.names_a_model(self.policies) and not self.not_worse:
            elo1 = model_defaults.DUEL_ELO
        if elo0 >= elo1:
            raise ValueError(f"elo0 must be below elo1, which is {elo1:g}")
        return self

    def check_players(self, sides: Sequence[str], players: int) -> None:
        if len(sides) == 1 and (self.elo0, self.elo1) != (None, None):
            message = f"{self.env} has one side, so no Elo. Drop elo0 and elo1, or use not_worse."
            raise ScrimmageError("invalid_request", message, 422)
        if len(sides) == 2 and (self.not_worse or 0) > 1000:
            raise ScrimmageError("invalid_request", "not_worse is at most 1000 Elo.", 422)


class LeagueRequest(OpeningFields, PlayRequest):
    """An empty league. All of its games are played with these settings."""

    name: LeagueName


class MembersRequest(RatingFields, SeedFields, EntryOptions):
    """Policies to add to a league and to rate."""

    policies: list[Name | Candidate] = Field(min_length=1, max_length=10_000)
    plugins: PluginDigests = Field([])
    """Whose code plays where workers have different plug-ins: digests, as in `/v1/status`."""
