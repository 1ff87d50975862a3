"""`scrimmage policies`"""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from scrimmage.cli import deletions
from scrimmage.cli.commands import command, resource
from scrimmage.cli.options import Where, check_output, option
from scrimmage.cli.output import print_json, print_table, say, with_flags
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import ReadingKeywords

app = resource("List, add, show, export and delete stored policies.")

PolicyArgument = Annotated[str, typer.Argument(help="A checkpoint, or a stored name or id.")]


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
    reading: ReadingKeywords,
    where: Where,
    name: Annotated[str | None, option("A name to ask for it by.")] = None,
) -> None:
    """Store a checkpoint."""
    with where.connect() as client:
        policy = client.upload(file, name, **reading)
    if where.json:
        print_json(policy)
    else:
        say(f"Stored {file} as {name or policy.id}.")


@app.command()
@command
def show(policy: PolicyArgument, reading: ReadingKeywords, where: Where) -> None:
    """Tell what was understood of a policy. A file is stored on the way."""
    with where.connect() as client:
        found = _stored(client, policy, reading)
    if where.json:
        print_json(found)
        return
    for label, value in _facts(found):
        if value:
            say(f"{label:<15}{value}")


@app.command()
@command
def export(
    policy: PolicyArgument,
    out: Annotated[Path, option("The file to write, such as policy.safetensors.")],
    reading: ReadingKeywords,
    where: Where,
) -> None:
    """Write a policy, with its statistics and wrappers, as one safetensors file."""
    check_output(out)
    if out.exists() and Path(policy).exists() and out.samefile(policy):
        raise ScrimmageError("bad_option", f"--out would replace the checkpoint {policy} itself.")
    with where.connect() as client:
        found = _stored(client, policy, reading)
        client.export(found.id, out)
    if where.json:
        print_json({"id": found.id, "file": str(out)})
    else:
        say(f"Wrote {found.id} to {out}.")


app.command()(command(deletions.delete))
app.command()(command(deletions.prune))


def _stored(client: Any, policy: str, reading: ReadingKeywords) -> Any:
    if os.path.lexists(policy) or policy.startswith("hf:") or reading.keys() - {"loader"}:
        return client.upload(policy, **reading)
    return client.policy(policy)


def _facts(policy: Any) -> list[tuple[str, Any]]:
    statistics = {"own": "VecNormalize", "shared": "VecNormalize, shared by its run's folder"}
    network = policy.network
    squash = {"clip": ", clipped", "tanh": ", tanh and rescaled", "rescale": ", rescaled"}
    manner = squash.get(network["squash"], "") if network["action_space"] else ""
    manner += ", trained with masks" if network["needs_mask"] else ""
    return [
        ("id", policy.id),
        ("names", ", ".join(policy.names)),
        ("algorithm", policy.algorithm),
        ("step", policy.step and f"{policy.step:,}"),
        ("observations", policy.observations),
        ("wrapper", policy.wrap),
        ("env args", ", ".join(f"{k}={v!r}" for k, v in network.get("env_args", {}).items())),
        ("normalisation", statistics.get(policy.normalization, "none")),
        *(("" if index else "layers", layer) for index, layer in enumerate(policy.layers)),
        ("activation", policy.activation),
        ("parameters", policy.parameters and f"{policy.parameters:,}"),
        ("state", policy.state_bytes and f"{policy.state_bytes:,} bytes a seat"),
        ("actions", policy.actions + manner + ("" if policy.can_sample else ", always greedy")),
        *(("note", with_flags(note)) for note in policy.notes),
    ]
