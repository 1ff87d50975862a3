"""Workloads that keep the archive busy: new work goes into it, and an old store is migrated."""

import json
import secrets
import shutil
from datetime import UTC, datetime

import numpy as np
import redis

from scrimmage.checkpoints import write_mlp
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.store import keys
from tests.chaos.workloads import delete, retry_unavailable, stable_fields
from tests.cluster import Cluster, until
from tests.stores.test_stores import assert_holds
from tests.stores.write import STORES

OLD = STORES / "format-1"


def in_store(services, command):
    """What `command(store)` gives, once the store takes it."""

    def attempt():
        try:
            with redis.Redis.from_url(services.store_url, protocol=2) as store:
                return command(store)
        except redis.RedisError as error:
            raise Unavailable("store", str(error)) from None

    return retry_unavailable(attempt)


def wait_until_archived(services, job_ids, policy_id):
    """Wait until only the archive has them."""
    held = [keys.weights(policy_id), *(keys.job(job_id).results for job_id in job_ids)]
    until(lambda: not in_store(services, lambda store: store.exists(*held)), pause=0.2)


def remove(client, job_ids, policy_id):
    for job_id in job_ids:
        retry_unavailable(lambda job_id=job_id: delete(client.delete, job_id))
    retry_unavailable(lambda: delete(client.delete_policy, policy_id))


def archived_run(services, client, seed):
    """A new policy and its recorded run, read from the archive by every route."""
    weights = write_mlp([(np.random.default_rng(seed).normal(size=(2, 4)), np.zeros(2))])
    policy = retry_unavailable(lambda: client.upload(weights)).id
    options = {"episodes": 20, "record": True, "seed": seed, "idempotency_key": secrets.token_hex()}
    run = client.wait(
        retry_unavailable(lambda: client.run("cartpole", policy, wait=False, **options))
    )
    wait_until_archived(services, [run.id], policy)

    def read():
        arrays = wire.jsonable(dict(client.trajectories(run)))
        frames = client.replay(run, 19, frames=2).frames
        return stable_fields(client.get(run)), client.episodes(run), arrays, frames

    said = retry_unavailable(read)
    remove(client, [run.id], policy)
    return said


class OldStore:
    """The finished jobs and a policy of the store that release 0.1.0 wrote."""

    def __init__(self):
        self.replies = json.loads((OLD / "expected.json").read_text())["replies"]
        self.policy = self.replies["/v1/policies/champion"]["id"]
        kinds = ("runs", "rankings", "duels")
        self.paths = [path for path in self.replies if path.split("/")[2] in kinds]
        self.paths = [path for path in self.paths if not path.endswith("/episodes")]
        cluster = Cluster()
        shutil.copytree(OLD / "store", cluster.folder / "aof", dirs_exist_ok=True)
        with cluster:
            store = cluster.redis()
            self.jobs = {
                path: [store.dump(key) for key in keys.job(path.split("/")[3])]
                for path in self.paths
            }
            self.record = wire.unpack(store.hget(keys.POLICIES, self.policy))
            self.weights = store.get(keys.weights(self.policy))

    def copy_into(self, store, ids):
        """Add it under new job ids, and mark the store as one that has never had an archive."""
        if store.exists(keys.job(ids[0]).record):
            return  # An attempt got through, and only its reply was lost.
        record = self.record | {"created": datetime.now(UTC).isoformat()}
        with store.pipeline(transaction=True) as together:
            for job_id, dumps in zip(ids, self.jobs.values(), strict=True):
                together.zadd(keys.JOBS, {job_id: 1})
                for key, dump in zip(keys.job(job_id), dumps, strict=True):
                    if dump:
                        together.restore(key, 0, dump)
            together.hset(keys.POLICIES, self.policy, wire.pack(record))
            together.set(keys.weights(self.policy), self.weights)
            together.hdel(keys.ARCHIVE, "migrated")
            together.execute()


def migration(services, old, client, seed):
    """A store is migrated only once, so this makes it an old one again, and reads the outcome."""
    ids = [secrets.token_hex(8) for _ in old.paths]
    in_store(services, lambda store: old.copy_into(store, ids))
    wait_until_archived(services, ids, old.policy)
    for path, job_id in zip(old.paths, ids, strict=True):
        document = retry_unavailable(lambda job_id=job_id: client.get(job_id))
        assert_holds(document, stable_fields(old.replies[path]), path)
        rows = retry_unavailable(lambda job_id=job_id: client.episodes(job_id))
        assert_holds(rows, old.replies[f"{path}/episodes"], path)
    file = services.folder / "champion.safetensors"
    retry_unavailable(lambda: client.export(old.policy, file))
    remove(client, ids, old.policy)
    return seed, file.read_bytes()
