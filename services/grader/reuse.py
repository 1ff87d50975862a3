"""Episodes that earlier jobs played, which a job with the same conditions need not play again.

An episode is a pure function of its conditions, its pairing and its counter. The conditions are
every field of the plan that is not known to be harmless, so a field that is added later counts.
Foreign code may depend on more than a plan can name, so its episodes must also pass a spot check.
So must the episodes of a GPU, or of another kind of machine than the workers are.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from scrimmage import __version__
from scrimmage.services.grader.played_episodes import PlayedEpisodes, Rows, joined_rows
from scrimmage.services.grader.schedule import Schedule
from scrimmage.shared.cluster.spot_checks import SamplePlayer
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.machines import OWN_CPU, Machine
from scrimmage.shared.contracts.jobs.plans import Plan, Reuse
from scrimmage.shared.contracts.jobs.settings import MASK_SETTINGS
from scrimmage.shared.contracts.messages import spot_checks
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store.jobs.records import Job, JobStore
from scrimmage.shared.store.played import PlayedIndex
from scrimmage.shared.store.results import ResultLog

MAX_EPISODES = 1_000_000
"""The most that are read for one job, since they are held in memory."""
_HARMLESS = {"players", "policies", "pairings_vary", "roster", "notes", "objective"}
_HARMLESS |= {"parent", "reuse", "random_means"}
_HARMLESS_IN_SPEC = {"workspaces", "renewals", "batched", "stepping"}


async def played_before(node: Node, job: Job, plan: Plan) -> PlayedEpisodes:
    """The episodes that the job may reuse. This also offers the job's own to later jobs."""
    digests = {} if plan.reuse is Reuse.OFF else pairing_digests(plan)
    if not digests:
        return PlayedEpisodes({})
    sources = await PlayedIndex(node.store).enter(job.id, digests.values())
    if plan.reuse is Reuse.FRESH:
        return PlayedEpisodes({})
    found = await _read(node, sources, plan, job.request.scheduled(plan))
    if not found:
        return PlayedEpisodes({})
    await node.refresh_workers()  # A command's workers may have started only a moment ago.
    # A comparison or a sweep has checked its runs' foreign code before it started them.
    is_code_known = plan.parent or not _has_foreign_code(plan)
    is_known = is_code_known and all(_is_like_all_workers(node, each) for each in _machines(found))
    if is_known or await _all_hold(SamplePlayer(node, job.id, plan), plan, found):
        return PlayedEpisodes({key: row for _, rows in found for key, row in rows.items()})
    return PlayedEpisodes({})


async def may_reuse(node: Node, parent_id: str, plan: Plan, wanted: int | None) -> bool:
    """Whether all that a run of a comparison or a sweep would reuse passes its spot checks."""
    if not _has_foreign_code(plan):
        return True
    sources = await PlayedIndex(node.store).jobs(pairing_digests(plan).values())
    found = await _read(node, sources, plan, wanted)
    return await _all_hold(SamplePlayer(node, parent_id, plan), plan, found)


def _has_foreign_code(plan: Plan) -> bool:
    """Whether foreign code plays, which may have changed in ways that no id shows."""
    return not plan.spec.trusted or any(policy.has_loader for policy in plan.policies)


def _machines(found: list[tuple[Job, Rows]]) -> set[Machine | None]:
    """The kinds of machine that played these episodes, with None where that was not recorded."""
    batches = {id(batch): batch for _, rows in found for batch, _ in rows.values()}
    machines: set[Machine | None] = set()
    for batch in batches.values():
        machines.update(batch.machines or {None})
    return machines


def _is_like_all_workers(node: Node, machine: Machine | None) -> bool:
    """Whether heartbeats alone show that the job will be played on this kind of CPU."""
    if machine is None:
        return False
    workers = node.workers(Role.env)
    if machine.device:
        policy_workers = node.workers(Role.policy)
        devices = {worker.details["device"] for worker in policy_workers}
        if machine.device != OWN_CPU or devices != {"cpu"}:
            return False
        workers += policy_workers
    return {worker.details["machine"] for worker in workers} == {machine.host_key}


async def _read(
    node: Node, sources: list[str], plan: Plan, wanted: int | None
) -> list[tuple[Job, Rows]]:
    """Each of the jobs `sources` that adds episodes for `plan`, with those episodes."""
    players = {digest: player for player, digest in pairing_digests(plan).items()}
    found = []
    known: set[tuple[int, int]] = set()
    for source_id in sources:
        with suppress(ScrimmageError):  # What cannot be read is played again.
            source = await JobStore(node).get(source_id)
            if len(known) + source.episodes_done > MAX_EPISODES:
                continue
            rows = await _rows_of(node, source, players)
            if new := {key: row for key, row in rows.items() if key not in known}:
                found.append((source, new))
                known.update(new)
        if wanted and len(known) >= wanted:
            break
    return found


async def _rows_of(node: Node, source: Job, players: dict[str, int]) -> Rows:
    """The episodes of `source` for `players`, which are given by their pairing's digest."""
    rows: Rows = {}
    if source.plan is None:
        return rows
    theirs = pairing_digests(source.plan).items()
    ours = {player: players[digest] for player, digest in theirs if digest in players}
    async for batch in ResultLog(node).episodes(source.id, 0, source.episodes_done):
        # A batch's warnings do not say which of its players they are about.
        if batch.warnings and source.plan.pairings_vary:
            continue
        keys = zip(batch.players[:, 0].tolist(), batch.counter.tolist(), strict=True)
        for row, (player, counter) in enumerate(keys):
            if player in ours:
                rows.setdefault((ours[player], counter), (batch, row))
    return rows


async def _all_hold(sample_player: SamplePlayer, plan: Plan, found: list[tuple[Job, Rows]]) -> bool:
    """Whether every source job passes its spot check. One sample may show what another missed."""
    try:
        for source, rows in found:
            if not await _hold(sample_player, plan, source, rows):
                return False
    except ScrimmageError:  # What cannot be checked is played again.
        return False
    return True


async def _hold(sample_player: SamplePlayer, plan: Plan, source: Job, rows: Rows) -> bool:
    """Whether the episodes that `source` played would be the same today, on any worker."""
    first_players, counters = np.array(list(rows)).T
    everyone = np.tile(np.arange(len(plan.players)), (len(rows), 1))
    pairings = first_players[:, None] if plan.pairings_vary else everyone
    # The source may number its players and policies otherwise than this plan does.
    round_ = Round(pairings.astype(np.int32), np.ones_like(counters), counters)
    assignment = Schedule(plan, round_, 0).assign(0, len(rows))
    episodes = replace(joined_rows(list(rows.values())), **assignment._asdict())
    sample = spot_checks.sample_rows(episodes, np.random.default_rng())
    machines = _machines([(source, rows)])
    repetition = spot_checks.repetition(plan, episodes, sample)
    for again in await sample_player.play_on_each_kind(repetition):
        # A sample can miss a change that few episodes show. So no file may be newer than the
        # source, and a GPU's episodes never stand in for a CPU's, or the reverse.
        if _has_foreign_code(plan) and again.files_changed > float(source.fields["created"]):
            return False
        if not all(_have_same_device_types(each, again.outcomes.machine) for each in machines):
            return False
        if not spot_checks.are_repeated(plan, episodes, sample, again.outcomes):
            return False
    return True


def _have_same_device_types(stored: Machine | None, today: Machine | None) -> bool:
    if stored is None or today is None:
        return False
    # Without a device on either side, no network plays in these episodes.
    return not (stored.device and today.device) or stored.device_type == today.device_type


def pairing_digests(plan: Plan) -> dict[int, str]:
    """By its first player, a digest of all that decides a pairing's episodes, if the plan does."""
    if plan.record or not plan.spec.deterministic:
        return {}
    harmless: dict[str, Any] = dict.fromkeys(_HARMLESS, True)
    harmless |= {"spec": _HARMLESS_IN_SPEC, "settings": MASK_SETTINGS}
    conditions = [__version__, plan.model_dump(mode="json", exclude=harmless)]
    everyone = range(len(plan.players))
    digests = {}
    for pairing in [[player] for player in everyone] if plan.pairings_vary else [list(everyone)]:
        pools = [[plan.policies[i] for i in plan.players[player].policies] for player in pairing]
        if all(policy.traits.pure for pool in pools for policy in pool):
            described = [[p.model_dump(mode="json", exclude={"notes"}) for p in ps] for ps in pools]
            text = json.dumps([conditions, described], sort_keys=True)
            digests[pairing[0]] = hashlib.sha256(text.encode()).hexdigest()[:32]
    return digests
