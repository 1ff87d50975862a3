"""The metrics that the KEDA overlay names, read from a real stack. The test plays KEDA's part."""

import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest

import scrimmage
from scrimmage.checkpoints import write_mlp
from tests.cluster import Cluster, until
from tests.conftest import fetch
from tests.kubernetes.manifests import FOLDER, documents, overlay_settings

TOKEN = "a-token-for-this-test-only"
TRIGGERS = {
    scaled["spec"]["scaleTargetRef"]["name"]: [
        each["metadata"] for each in scaled["spec"]["triggers"]
    ]
    for scaled in documents(FOLDER / "keda/scaling.yaml")
    if scaled["kind"] == "ScaledObject"
}


def read(gateway, role):
    """The value of each of a role's triggers. KEDA fails if one is missing, and so does this."""
    values = []
    for trigger in TRIGGERS[role]:
        url = gateway.url + urlsplit(trigger["url"]).path
        lines = fetch(url, headers={"Authorization": f"Bearer {TOKEN}"}).text.splitlines()
        samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        values.append(float(samples[trigger["valueLocation"]]))
    return values


@pytest.mark.slow
def test_the_metrics_rise_from_zero_workers_and_return_to_zero(tmp_path):
    network = tmp_path / "network.safetensors"
    network.write_bytes(write_mlp([(np.ones((2, 4)), np.zeros(2))]))
    waits = overlay_settings("keda")["SCRIMMAGE_WORKER_START_SECONDS"]
    with ThreadPoolExecutor() as user, Cluster(worker_start_seconds=waits) as cluster:
        gateway, _ = cluster.start("gateway", "grader", token=TOKEN)

        def is_idle():
            return not any(read(gateway, "env") + read(gateway, "policy"))

        def scale_from_zero(role):
            until(lambda: any(read(gateway, role)))
            return cluster.start(role)[0]

        with scrimmage.connect(gateway.url, token=TOKEN) as client:
            assert is_idle()
            # Before any job exists, the upload needs a policy worker, and the request an env one.
            starting = user.submit(client.run, "cartpole", network, episodes=10**8, wait=False)
            workers = [scale_from_zero("policy"), scale_from_zero("env")]
            run = starting.result(90)
            until(lambda: all(read(gateway, "env")) and all(read(gateway, "policy")))

            for worker in workers:
                cluster.kill(worker, signal.SIGTERM)
            assert any(read(gateway, "env")) and any(read(gateway, "policy"))
            client.cancel(run)
            until(is_idle)

            opening = user.submit(client.session, "cartpole")
            scale_from_zero("env")
            with opening.result(90):
                assert any(read(gateway, "env")) and any(read(gateway, "policy"))
            until(is_idle)
