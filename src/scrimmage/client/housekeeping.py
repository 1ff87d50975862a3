"""The client's methods for deleting policies, and for taking them out of leagues."""

from scrimmage.client.http import Http, segment
from scrimmage.client.rankings import Ranking
from scrimmage.shared.contracts.requests.deletions import PolicyDeletion


class Housekeeping:
    """A base of `AsyncClient`, which connects it."""

    _http: Http

    async def delete_policy(self, policy: str, *, dry_run: bool = False) -> PolicyDeletion:
        """Delete a stored policy, by its name or id. `lost_replays` has the jobs that it played in.

        It is refused while an unfinished job, a session or a league needs the policy.
        """
        path = f"/v1/policies/{segment(policy)}"
        params = {"dry_run": str(dry_run).lower()}
        # There is no reply if a first attempt got through, and only its reply was lost.
        nothing = {"dry_run": dry_run, "deleted": [], "kept": [], "lost_replays": []}
        return PolicyDeletion.of(await self._http.request("DELETE", path, params) or nothing)

    async def prune_policies(self, *, dry_run: bool = False) -> PolicyDeletion:
        """Delete each policy that has no name, and that nothing needs."""
        body = {"dry_run": dry_run}
        return PolicyDeletion.of(await self._http.request("POST", "/v1/policies/prune", json=body))

    async def leave_league(self, name: str, policy: str) -> Ranking:
        """Take a member out with its games, by its name there or its id. Returns the league."""
        path = f"/v1/leagues/{segment(name)}"
        await self._http.request("DELETE", f"{path}/members/{segment(policy)}")
        return Ranking.of(await self._http.request("GET", path))
