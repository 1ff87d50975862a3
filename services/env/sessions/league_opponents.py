"""Keeping a session's opponents up to date with the leagues that they come from."""

import logging
import time

from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.admission.sessions import SessionPlan, members_of
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests import Entrant
from scrimmage.shared.store.leagues.records import PREFIX
from scrimmage.shared.store.sessions.records import Session

log = logging.getLogger(__name__)

FRESH_SECONDS = 1.0


class Roster:
    def __init__(self, admission: Admission, session: Session) -> None:
        self._admission, self._request = admission, session.request
        self._plan = self._stored = session.plan
        self._looked = 0.0

    @property
    def stale(self) -> bool:
        return bool(self._plan.leagues) and time.monotonic() - self._looked > FRESH_SECONDS

    async def refresh(self) -> SessionPlan | None:
        """The new plan, if a league's members have changed."""
        self._looked, plan = time.monotonic(), self._plan
        for index, player in enumerate(plan.players):
            if index and (league := plan.leagues.get(player.name)):
                try:
                    joined = [m.policy.id for m in await self._admission.leagues.pool(league)]
                    if joined != [plan.policies[place].id for place in player.policies]:
                        members = await members_of(self._admission, Entrant(policy=PREFIX + league))
                        plan = plan.with_pool(index, members, self._request)
                except ScrimmageError as error:
                    log.warning("A session keeps the members that it had of %s: %s", league, error)
        if plan.players == self._plan.players:
            return None
        self._plan = plan
        return plan

    def take_change(self) -> SessionPlan | None:
        """The plan, if the store has an older one."""
        changed, self._stored = self._plan is not self._stored, self._plan
        return self._plan if changed else None
