"""Follows the leagues from which a session draws its opponents."""

import time

from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.admission.sessions import refreshed
from scrimmage.shared.contracts.messages.sessions import SessionPlan
from scrimmage.shared.contracts.requests.sessions import SessionRequest

REFRESH_SECONDS = 1.0


class LeagueWatcher:
    def __init__(self, admission: Admission, request: SessionRequest, plan: SessionPlan) -> None:
        self._admission = admission
        self._request = request
        self.plan = self._stored = plan
        self._checked = 0.0

    async def refresh(self) -> SessionPlan | None:
        """The new plan, if a league's members have changed. It looks at most once a second."""
        if not self.plan.leagues or time.monotonic() - self._checked <= REFRESH_SECONDS:
            return None
        self._checked = time.monotonic()
        plan = await refreshed(self._admission, self._request, self.plan)
        if plan.players == self.plan.players:
            return None
        self.plan = plan
        return plan

    def take_unstored(self) -> SessionPlan | None:
        """The plan, if the store has an older one."""
        changed = self.plan is not self._stored
        self._stored = self.plan
        return self.plan if changed else None
