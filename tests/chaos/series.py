"""A seeded series of faults: `python -m tests.chaos.series [FAULTS [SEED [LEASE_SECONDS]]]`."""

import random
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial

from scrimmage.shared.contracts import wire
from scrimmage.shared.runtime import inference
from scrimmage.shared.runtime.attempts import MARK_SECONDS
from scrimmage.shared.runtime.keys import INFERENCE, WORKER_GROUPS, WORKERS, inference_on
from scrimmage.shared.runtime.rpc import INBOX_SECONDS
from scrimmage.shared.runtime.this_machine import cpu_device
from scrimmage.shared.store import keys
from scrimmage.shared.store.policies import UPLOAD_SECONDS
from tests.chaos import workloads
from tests.chaos.archiving import OldStore, archived_run, migration
from tests.chaos.faults import FAULTS, LEASE_SECONDS, Services, fill_disk
from tests.chaos.workloads import (
    PLUGIN_WORKLOADS,
    WORKLOADS,
    Repeater,
    store_loaded_policy,
    store_policies,
)
from tests.cluster import until
from tests.disk import SmallDisk, may_mount

PROMISED_SECONDS = 15
HALVES = (slice(0, None, 2), slice(1, None, 2))
"""A series plays the workloads in two halves. A delay lasts until the work in progress has
ended, and all of them at once would spend most of it waiting for two cores."""
ORDER = ("env", "env-policy", "grader", "relay", "policy", "gateway", "bus", "store")
"""The first four need a working store, to pick a victim by its leases or to lose a reply."""
QUEUES = (INFERENCE, inference_on(cpu_device()))
LASTING_KEYS = (
    WORKERS,
    WORKER_GROUPS,
    keys.JOB_QUEUE,
    keys.SESSIONS,
    keys.UNGRADED,
    keys.ARCHIVE,
    keys.POLICY_FILES,
    *(keys.notifier(role) for role in ("gateway", "env", "grader")),
)
EXPIRING_KEYS = {"attempts": MARK_SECONDS, "upload": UPLOAD_SECONDS + 1}
"""What a worker leaves when it is killed at a job or in an upload, and for how many seconds."""


def fault_groups(count, chance, most, kinds=FAULTS):
    """`count` faults, every kind equally often, in groups of up to `most` that come together."""
    pending = []
    while len(pending) < count:
        pending += chance.sample(kinds, len(kinds))
    del pending[count:]
    while pending:
        group = {}
        for fault in list(pending):
            if fault.target not in group and len(group) < most:
                group[fault.target] = fault
                pending.remove(fault)
        yield list(group.values())


@contextmanager
def working(client, workloads=WORKLOADS):
    """Repeats each of `workloads`, once its undisturbed results are known."""
    with ThreadPoolExecutor() as threads:
        repeaters = list(threads.map(partial(Repeater, client), workloads))
    for repeater in repeaters:
        repeater.start()
    try:
        yield repeaters
        resumed(repeaters, time.monotonic())
    finally:
        with ThreadPoolExecutor() as threads:
            list(threads.map(Repeater.stop, repeaters))
    for repeater in repeaters:
        assert repeater.end_after(0)


def resumed(repeaters, moment):
    """Seconds from `moment` until all the work that was then in progress had ended, and rightly."""
    until(lambda: all([repeater.end_after(moment) for repeater in repeaters]))  # noqa: C419
    return max(repeater.end_after(moment) for repeater in repeaters) - moment


def play(count, seed, share, most=7, say=print, lease_seconds=LEASE_SECONDS):
    """Returns each group's seconds until its work had ended. Asserts all the rest.

    `share` is one of `HALVES`.
    """
    chance, delays = random.Random(seed), []
    kinds = [fault for fault in FAULTS if may_mount() or fault.strike is not fill_disk]
    if kinds != FAULTS:
        say("No disk is filled, since that needs the right to mount a tmpfs.")
    with (
        SmallDisk(256) if may_mount() else nullcontext() as disk,
        Services(disk, lease_seconds) as services,
        _logs_kept_on_failure(services),
        ThreadPoolExecutor() as threads,
    ):
        client = services.connect()
        store_policies(client, services.folder)
        store_loaded_policy(client, services.folder)
        before = {*services.redis().keys()}
        more = [partial(archived_run, services), partial(migration, services, OldStore())]
        with working(client, [*WORKLOADS, *PLUGIN_WORKLOADS, *more][share]) as repeaters:
            for group in fault_groups(count, chance, most, kinds):
                time.sleep(chance.uniform(0, 0.5))
                ordered = sorted(group, key=lambda fault: ORDER.index(fault.target))
                strikes = [f.strike(services, random.Random(chance.random())) for f in ordered]
                for strike in strikes:
                    next(strike)
                struck = time.monotonic()
                list(threads.map(_repair, strikes))
                delays.append(resumed(repeaters, struck))
                say(f"{delays[-1]:5.1f} s after: {', '.join(fault.name for fault in group)}")
        say("Equal to the undisturbed: " + ", ".join(f"{x.compared} x {x.name}" for x in repeaters))
        ways = workloads.INFERENCE
        say("Their networks ran: " + ", ".join(f"{n} x {way}" for way, n in ways.items()))
        assert ways["mixed"] or (ways["local"] and ways["bus"])
        assert_no_files_leak(services)
        assert_no_leaks(services.redis(), services.redis(services.bus_url), before)
    return delays


def assert_no_files_leak(services):
    """Once all work is deleted, the archive has only the policies that are still stored."""
    store = services.redis()
    until(lambda: not store.exists(keys.ARCHIVE_PENDING, keys.ARCHIVE_TRASH, keys.ARCHIVE_RECENT))
    kept = {wire.unpack(file)["path"] for file in store.hvals(keys.POLICY_FILES)}
    (root,) = services.archive.iterdir()
    found = [*root.glob("jobs/**/*"), *root.glob("policies/*")]
    files = {str(path.relative_to(root)) for path in found if path.is_file()}
    assert files == kept and len(kept) == store.hlen(keys.POLICIES), files ^ kept


def assert_no_leaks(store, bus, before):
    """Once all work is deleted, only fixed keys and those about to expire remain."""
    for server in (store, bus):
        new = {key.decode() for key in {*server.keys()} - before} - {*LASTING_KEYS, *QUEUES}
        lifetimes = {key: server.ttl(key) for key in new}
        for key, ttl in lifetimes.items():
            kind = key.split(":")[1]
            assert ttl != -1 and ttl <= EXPIRING_KEYS.get(kind, INBOX_SECONDS), key
    assert not store.xlen(keys.JOB_QUEUE)
    assert not store.xinfo_consumers(keys.JOB_QUEUE, keys.GROUP)
    for queue in QUEUES:
        until(lambda queue=queue: not bus.xlen(queue), 10)
        assert not bus.xpending(queue, inference.GROUP)["pending"]
        assert len(bus.xinfo_consumers(queue, inference.GROUP)) <= 1


def _repair(strike):
    next(strike, None)


@contextmanager
def _logs_kept_on_failure(services):
    try:
        yield
    except BaseException:
        kept = tempfile.mkdtemp(prefix="chaos-logs-")
        for log in services.folder.glob("*.log"):
            shutil.copy(log, kept)
        print(f"The workers' logs are in {kept}.")
        raise


def main(count=100, seed=0, lease_seconds=LEASE_SECONDS):
    began = time.monotonic()
    say = partial(print, flush=True)
    delays = []
    for index, share in enumerate(HALVES):
        faults = (count + index) // 2
        delays += play(faults, 2 * seed + index, say=say, lease_seconds=lease_seconds, share=share)
    delays.sort()
    print(
        f"{count} faults in {time.monotonic() - began:.0f} s. The work that they hit had ended "
        f"after {delays[len(delays) // 2]:.1f} s at the median, and {delays[-1]:.1f} s at worst."
    )
    if delays[-1] > PROMISED_SECONDS:
        sys.exit(f"That is over the {PROMISED_SECONDS} s that are promised.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
