"""`scrimmage envs`"""

from scrimmage.cli.commands import command, resource
from scrimmage.cli.options import Where
from scrimmage.cli.output import print_json, print_table

app = resource("List, describe and check environments.")


@app.command("list")
@command
def list_(where: Where) -> None:
    """List the environments."""
    with where.connect() as client:
        envs = client.envs()
    if where.json:
        print_json({"envs": envs})
    else:
        print_table(["id", "about"], ([env.id, env.missing or env.description] for env in envs), 2)
