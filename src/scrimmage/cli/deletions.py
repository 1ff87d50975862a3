"""`scrimmage policies delete` and `scrimmage policies prune`"""

from typing import Annotated, Any

import typer

from scrimmage.cli.jobs import print_jobs
from scrimmage.cli.options import Where, option
from scrimmage.cli.output import print_json, say

DryRun = Annotated[bool, option("Only say what would be deleted.", "--dry-run")]
MOST_SHOWN = 20


def delete(
    policies: Annotated[list[str], typer.Argument(help="Stored names or ids.")],
    where: Where,
    dry_run: DryRun = False,
) -> None:
    """Delete stored policies. The jobs that they played in keep their results."""
    with where.connect() as client:
        # All are tried first, so that one refusal changes nothing.
        tried = (client.delete_policy(policy, dry_run=True) for policy in policies)
        each = {one.deleted[0].id: one for one in tried}
        if not dry_run:
            for policy_id in each:
                client.delete_policy(policy_id)
    lost = {job.id: job for one in each.values() for job in one.lost_replays}
    deleted = [one.deleted[0] for one in each.values()]
    whole = {"dry_run": dry_run, "deleted": deleted, "kept": [], "lost_replays": [*lost.values()]}
    (print_json if where.json else _print)(whole)


def prune(where: Where, dry_run: DryRun = False) -> None:
    """Delete each policy that has no name, and that no unfinished job, session or league needs."""
    with where.connect() as client:
        (print_json if where.json else _print)(client.prune_policies(dry_run=dry_run))


def _print(deletion: Any) -> None:
    deleted, kept, lost = (deletion[name] for name in ("deleted", "kept", "lost_replays"))
    verb, tense = ("Would delete", "would be") if deletion["dry_run"] else ("Deleted", "are")
    megabytes = sum(policy.size for policy in deleted) / 2**20
    say(f"{verb} {_counted(deleted, 'policy', 'policies')} ({megabytes:,.1f} MB).")
    for policy in deleted[:MOST_SHOWN]:
        say(f"  {policy.id[:12]}  {', '.join(policy.names) or policy.source or ''}")
    if kept:
        them = _counted(kept, "policy", "policies")
        say(f"Kept {them} that a league, a session, a watch or a new or unfinished job needs.")
    if lost:
        say(f"\nReplays {tense} lost in {_counted(lost, 'job', 'jobs')}. The results stay.\n")
        print_jobs(lost[:MOST_SHOWN])
    if max(len(deleted), len(lost)) > MOST_SHOWN:
        say(f"\nThe first {MOST_SHOWN} are shown, and --json lists all.")


def _counted(items: list[Any], one: str, many: str) -> str:
    return f"{len(items):,} {one if len(items) == 1 else many}"
