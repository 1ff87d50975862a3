"""Keeping a second machine out of a data folder, also on a mount whose locks it cannot see."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scrimmage.launcher.folder import LOCKS, MACHINE, explaining
from scrimmage.launcher.slurm import allocation
from scrimmage.shared.contracts.errors import ScrimmageError

MOUNTS = Path("/proc/self/mounts")
_DISKS = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
_LOCAL_NFS_LOCKS = {"nolock", "local_lock=all", "local_lock=flock"}


@contextmanager
def claimed(data: Path) -> Iterator[None]:
    """Name this machine in the folder while its stack runs. The caller holds the folder's lock.

    Some mounts grant the same lock to every machine, but only one machine can create a file.
    """
    path = data / MACHINE
    ours = {"host": socket.gethostname(), "id": _machine_id(), "locks": _lock_scope(data)}
    if job := allocation.current():
        ours |= {"slurm_job": job.name, "restarts": str(job.restarts)}
    with explaining(data):
        if path.exists() and _is_abandoned(_read(path), ours):
            path.unlink(missing_ok=True)
        try:
            file = path.open("x")
        except FileExistsError:
            host = _read(path).get("host", "Another machine")
            message = (
                f"{host} is using {data}, and a second machine would corrupt it. Give --url of "
                "its gateway, another --data, or --ephemeral. If you are sure that its stack has "
                f"ended, as after a crash, delete {path} to take the folder over."
            )
            raise ScrimmageError("folder_in_use", message, 503) from None
    try:
        with explaining(data), file:
            json.dump(ours, file)
            file.flush()
            os.fsync(file.fileno())
        yield
    finally:
        with suppress(OSError):
            path.unlink()


def take_over_after_requeue(data: Path) -> None:
    """Remove the claim of another node, if an earlier attempt of this Slurm job made it.

    Slurm has ended that attempt, or has given up its node. The locks go too, because a file server
    may keep those of a dead node for a long time.
    """
    job = allocation.current()
    if not (job and job.restarts):
        return
    with explaining(data):
        theirs = _read(data / MACHINE)
        is_earlier = theirs.get("slurm_job") == job.name and int(theirs["restarts"]) < job.restarts
        if is_earlier and theirs["host"] != socket.gethostname():
            for name in (*LOCKS, MACHINE):
                (data / name).unlink(missing_ok=True)


def _is_abandoned(theirs: dict[str, str], ours: dict[str, str]) -> bool:
    """Whether holding the lock proves that the stack which made a claim has ended.

    Age proves nothing, since a suspended stack goes on writing when it is resumed.
    """
    if not theirs:  # The claim is being written, or its stack was killed while writing it.
        return ours["locks"] == "disk"
    is_this_machine = (theirs["host"], theirs["id"]) == (ours["host"], ours["id"])
    return is_this_machine or theirs["locks"] == ours["locks"] != "unknown"


def _read(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_text()))
    except (FileNotFoundError, ValueError):
        return {}


def _machine_id() -> str:
    """Tells apart two machines of one name. Not every system has one."""
    try:
        return Path("/etc/machine-id").read_text().strip()
    except OSError:
        return ""


def _lock_scope(data: Path) -> str:
    """Who keeps the folder's locks: this machine for its own `disk`, a `server`, or `unknown`."""
    kind, options = _mount_of(data)
    if kind in _DISKS:
        return "disk"
    if kind in ("nfs", "nfs4") and not options & _LOCAL_NFS_LOCKS:
        return "server"
    return "server" if kind == "lustre" and "flock" in options else "unknown"


def _mount_of(data: Path) -> tuple[str, set[str]]:
    """The type and the options of the file system that holds the folder."""
    mounts = {}
    with suppress(OSError):
        for line in os.fsdecode(MOUNTS.read_bytes()).splitlines():
            _, point, kind, options, *_ = line.split(" ")
            mounts[Path(point.replace(r"\040", " "))] = (kind, set(options.split(",")))
    return next((mounts[each] for each in (data, *data.parents) if each in mounts), ("", set()))
