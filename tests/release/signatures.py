"""The public Python names with their parameters, and the changes that would break a caller."""

import asyncio
import inspect
from contextlib import closing

import scrimmage
from scrimmage import plugins
from scrimmage.checkpoints import write_mlp
from scrimmage.training.league import LeagueSnapshots

PLUGINS = "Environment Side SlotError Step bot environment"
SPACES = "box discrete multi_discrete multi_binary tuple_of dict_of"
ENVIRONMENT = "reset step act observe events info render outline close"
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")


def parameters(function):
    """`{name: "KIND"}` or `{name: "KIND=default"}`, in order."""
    return {
        p.name: p.kind.name + ("" if p.default is p.empty else f"={p.default!r}")
        for p in inspect.signature(function).parameters.values()
    }


def describe(client):
    """Classes that only a method returns are reached through it, so they may move or be renamed."""
    # pydantic shows a model's fields in its signature only once the model is built.
    plugins.Side.model_rebuild()
    functions = {
        "connect": scrimmage.connect,
        "connect_async": scrimmage.connect_async,
        "ScrimmageError": scrimmage.ScrimmageError,
        "RunFailed": scrimmage.RunFailed,
        "checkpoints.write_mlp": write_mlp,
        "training.league.LeagueSnapshots": LeagueSnapshots,
    }
    for label, owner, names in [
        ("plugins", plugins, PLUGINS),
        ("plugins.Space", plugins.Space, SPACES),
        ("plugins.Game", plugins.Game, "reset step observe mask render"),
        ("plugins.Environment", plugins.Environment, ENVIRONMENT),
    ]:
        functions |= {f"{label}.{name}": getattr(owner, name) for name in names.split()}
    described = {name: parameters(function) for name, function in functions.items()}
    for label, instance in _instances(client).items():
        for name in dir(type(instance)):
            method = inspect.getattr_static(type(instance), name)
            if name[0] != "_" and inspect.isfunction(method) and _is_ours(method):
                described[f"{label}.{name}"] = parameters(getattr(instance, name))
    return described


def _is_ours(method):
    return method.__module__.partition(".")[0] == "scrimmage"


def _instances(client):
    async def asynchronous():
        async with scrimmage.connect_async(client.url) as other:
            return {"AsyncClient": other, "AsyncClient.session()": await other.session("tictactoe")}

    run = client.run("tictactoe", ["random", "scripted"], episodes=2)
    results = {
        "run": run,
        "episodes": client.episodes(run),
        "replay": client.replay(run, 0),
        "rank": client.rank("tictactoe", ["random", "scripted"], max_games=8),
        "duel": client.duel("tictactoe", "scripted", "random", max_games=8),
        "train": client.train("tictactoe", opponent="random", budget=100),
    }
    for name in ("session", "make", "make_vec", "make_sb3"):
        with closing(getattr(client, name)("tictactoe")) as results[name]:
            pass
    named = {f"Client.{name}()": result for name, result in results.items()}
    return {"Client": client, **named, **asyncio.run(asynchronous())}


def breaks(then, now):
    for function, old in then.items():
        if function not in now:
            yield f"{function} is gone"
        else:
            yield from (f"{function}: {fault}" for fault in _breaks(old, now[function]))


def _breaks(old, new):
    for position, (name, was) in enumerate(old.items()):
        kind, _, default = was.partition("=")
        if kind in VARIADIC:
            if kind not in new.values():
                yield f"*{name} is gone"
            continue
        if name not in new:
            yield f"{name} is gone"
            continue
        new_kind, _, new_default = new[name].partition("=")
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} is now {new_kind}"
        elif kind in POSITIONAL and list(new).index(name) != position:
            yield f"{name} has moved"
        if default and new_default != default:
            yield f"{name} has another default"
    for name, parameter in new.items():
        if name not in old and "=" not in parameter and parameter not in VARIADIC:
            yield f"{name} is newly required"
