"""`scrimmage status`"""

from scrimmage.cli.options import Where
from scrimmage.cli.output import print_json, print_table, say


def status(where: Where) -> None:
    """Show the workers, the queues, and which role to scale."""
    with where.connect() as client:
        state = client.status()
        url = client.url
    if where.json:
        print_json(state)
        return
    say(f"Scrimmage {state.version} at {url}\n")
    rows = ([role, load.workers, f"{load.busy:.0%}"] for role, load in state.roles.items())
    print_table(["role", "workers", "busy"], rows)
    say("\nQueues: " + ", ".join(f"{depth:,} {name}" for name, depth in state.queues.items()))
    for details in (worker["details"] for worker in state.workers):
        if "archive" in details:
            say(f"Archive: {details['archive']}. {details['archive_error'] or ''}".strip())
    say("\n".join([f"{state.steps_per_second:,.0f} steps a second.", *state.get("advice", ())]))
