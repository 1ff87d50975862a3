"""How a league's plug-in bots play now. A bot keeps its name when the weights that it reads change.

Each plays the same few episodes against `random` before every job of its league. The league keeps
their digest with the bot's games, and plays those games again once the digest differs.
"""

import hashlib

import numpy as np

from scrimmage.shared import rng
from scrimmage.shared.cluster.spot_checks import SamplePlayer
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.jobs.plans import RANDOM, Plan
from scrimmage.shared.contracts.messages.spot_checks import PlaySample
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store.jobs.records import Job, JobStore

EPISODES = 32
REPEATED = 4
"""So many of them are played twice, which shows whether the bot repeats itself at all."""


async def behaviours(node: Node, job: Job, plan: Plan) -> dict[int, str]:
    """A digest for each bot, by its place in the league. A grader that takes over gets the same."""
    if "behaviours" in job.fields:
        return dict(wire.unpack(job.fields["behaviours"]))
    assert plan.roster.league
    bots = [i for i, policy in enumerate(plan.policies) if policy.traits.foreign]
    if not bots or job.episodes_released:  # An earlier version began this job, and made no check.
        return {}
    player = SamplePlayer(node, job.id, plan)
    found = {}
    for place in bots:
        try:
            digest = await _digest(player, plan, place)
        except Unavailable as error:
            await JobStore(node).remember(job, "waiting_for", error.message.encode())
            raise
        if digest:
            found[place] = digest
        elif place in plan.roster.league.members:
            # Nothing shows that it is unchanged, so it is rated anew whenever it is named.
            found[place] = f"unchecked in {job.id}"
    await JobStore(node).remember(job, "behaviours", wire.pack(list(found.items())))
    return found


async def _digest(player: SamplePlayer, plan: Plan, place: int) -> str | None:
    """None if the bot or its environment fails, or does not repeat an episode."""
    if not (plan.spec.deterministic and plan.policies[place].deterministic):
        return None
    counters = np.arange(EPISODES + REPEATED) % EPISODES
    kept_side = plan.players[place].side
    sides = counters % len(plan.spec.sides) if kept_side is None else kept_side
    lineups = np.zeros((len(counters), len(plan.spec.sides)), np.int32)
    lineups[np.arange(len(counters)), sides] = 1
    # Only the league's rules may count, and no option of this one job.
    settings = plan.settings.model_copy(update={"on_illegal": "random"})
    fixed = {"settings": settings, "bounds": plan.spec.return_bounds, "metrics": ()}
    against_random = plan.model_copy(update={"policies": (RANDOM, plan.policies[place]), **fixed})
    keys = rng.derive(0, rng.ACTION_NOISE, counters)
    call = PlaySample.of(against_random, rng.env_seeds(0, counters), keys, lineups)
    try:
        digests = (await player.play(call)).outcomes.digest
    except Unavailable:
        raise
    except ScrimmageError:  # If the bot plays in this job, it fails there, with its own message.
        return None
    if not np.array_equal(digests[:REPEATED], digests[EPISODES:]):
        return None
    return hashlib.sha256(digests.tobytes()).hexdigest()[:16]
