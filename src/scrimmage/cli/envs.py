"""`scrimmage envs`"""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any

import typer

from scrimmage.cli.commands import FAILED, command, resource
from scrimmage.cli.options import EnvArgument, EnvServers, Plugins, Where, option
from scrimmage.cli.output import print_json, print_table, say, with_flags
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import EnvOptions

app = resource("List, describe and check environments.")


@app.command("list")
@command
def list_(
    where: Where,
    pattern: Annotated[str, typer.Argument(help="Only ids that contain this.")] = "",
) -> None:
    """List the environments, and what those that cannot be played yet need."""
    with where.connect() as client:
        envs = [env for env in client.envs() if pattern.casefold() in env.id.casefold()]
    if where.json:
        print_json({"envs": envs})
        return
    # The most used environments come last, so that they stay visible in a terminal.
    envs.sort(key=lambda env: (not env.missing, "Atari" not in env.description, ":" not in env.id))
    notes = (f"needs: pip install '{e.missing}'" if e.missing else e.description for e in envs)
    print_table(["id", "about"], zip((env.id for env in envs), notes, strict=True), 2)


@app.command()
@command
def show(env: EnvArgument, variant: EnvOptions, where: Where) -> None:
    """Describe an environment: its sides, spaces, limits and bots."""
    from scrimmage.shared.contracts.environments.spaces import Space

    with where.connect() as client:
        spec = client.env(env, **variant)
    if where.json:
        print_json(spec)
        return
    say(f"{spec.id}: {spec.description}\n")
    spaces = ("observation_space", "action_space")
    rows = [
        [side.name, len(side.seats), *(Space.from_json(side[name]) for name in spaces)]
        for side in spec.sides
    ]
    print_table(["side", "seats", "observation", "action"], rows, 4)
    say("")
    for name, value in _facts(spec):
        if value:
            say(f"{name:<14}{value}")


@app.command()
@command
def check(
    env: EnvArgument,
    variant: EnvOptions,
    plugin: Plugins = None,
    env_server: EnvServers = None,
    episodes: Annotated[int, option("How many to play for each check.", min=1)] = 8,
    max_steps: Annotated[int, option("Cut each episode off here.", min=1)] = 300,
    seed: Annotated[int, option("Chooses the episodes.", min=0, max=2**64 - 1)] = 0,
    json: Annotated[bool, option("Print one JSON document.", "--json")] = False,
) -> None:
    """Test an environment against the contract: spaces, masks, seeding, slots and bots.

    It runs here, and needs no services. The exit status is 1 if a check fails.
    """
    from scrimmage.services.env.environments.catalog import Catalog
    from scrimmage.services.env.environments.check import check
    from scrimmage.services.env.environments.openenv import servers
    from scrimmage.shared.contracts.environments.specs import EnvChoice
    from scrimmage.shared.contracts.environments.wrappers import parse_wrappers, wrap_text

    try:
        wrap = wrap_text(parse_wrappers(",".join(variant.get("wrap") or ())))
    except ValueError as error:
        raise ScrimmageError("bad_option", f"--wrap: {error}.") from None
    args = dict(variant.get("env_args", {}))
    wanted = EnvChoice(id=env, task=variant.get("task"), args=args, wrap=wrap, episodic_life=True)
    if env_server:
        os.environ.update(servers.as_variable(servers.declared(env_server)))
    with closing(Catalog(plugin or ())) as catalog:
        catalog.load()
        report = check(catalog, wanted, episodes, max_steps, seed)
    if json:
        print_json(report.model_dump(mode="json"))
    else:
        rows = ([finding.name, finding.status, finding.detail] for finding in report.checks)
        print_table(["check", "result", "detail"], rows, 3)
        say(f"\n{report.env} {'keeps' if report.passed else 'breaks'} the contract.")
    if not report.passed:
        raise typer.Exit(FAILED)


def _facts(spec: Any) -> Iterator[tuple[str, str]]:
    yield "version", spec.version
    yield "policies", ", ".join(["random", *("mcts:N" if b == "mcts" else b for b in spec.bots)])
    yield "max steps", f"{spec.max_steps:,}"
    yield "masks", "as advice" if spec.any_action else "yes" if spec.masked else "no"
    yield "replay", "yes" if spec.deterministic else "no: it is not deterministic"
    yield "returns", " to ".join(f"{end:g}" for end in spec.return_bounds or ())
    yield "tasks", ", ".join(f"{t} (shown)" if t == spec.task else t for t in spec.tasks)
    yield "events", ", ".join(spec.events)
    yield "observations", ", ".join(spec.observation_names)
    yield "actions", ", ".join(spec.action_names)
    yield from (("note", with_flags(note)) for note in spec.notes)
