"""`scrimmage policies`"""

from pathlib import Path
from typing import Annotated

import typer

from scrimmage.cli.commands import command, resource
from scrimmage.cli.options import Where, option
from scrimmage.cli.output import print_json, print_table, say
from scrimmage.cli.reading import Reading

app = resource("List, add, show and export stored policies.")


@app.command("list")
@command
def list_(where: Where) -> None:
    """List the stored policies."""
    with where.connect() as client:
        policies = client.policies()
    if where.json:
        print_json({"policies": policies})
    elif not policies:
        say("No policies are stored yet. A command that is given a checkpoint stores it.")
    else:
        rows = (
            [p.id[:12], ", ".join(p.names) or None, p.source, p.algorithm, p.step] for p in policies
        )
        print_table(["id", "names", "source", "algorithm", "step"], rows, 4)


@app.command()
@command
def add(
    file: Annotated[Path, typer.Argument(help="A checkpoint.")],
    reading: Reading,
    where: Where,
    name: Annotated[str | None, option("A name to ask for it by.")] = None,
) -> None:
    """Store a checkpoint."""
    with where.connect() as client:
        policy = client.upload(file, name, **reading.fields())
    if where.json:
        print_json(policy)
    else:
        say(f"Stored {file} as {name or policy.id}.")
