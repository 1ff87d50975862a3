"""Write `task-sweeps/`, a data folder with a finished and an unfinished sweep over tasks.

Only versions with format 2 have such sweeps, so run this file with one of them on PYTHONPATH.
"""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import redis

import scrimmage

FOLDER = Path(__file__).with_name("task-sweeps")

if __name__ == "__main__":
    os.environ |= {"SCRIMMAGE_RECENT_BYTES": "0", "HANG_AT_REWARD": "20"}
    with tempfile.TemporaryDirectory() as data:
        with scrimmage.connect(data=data, workers=1, plugins=[FOLDER / "plugin.py"]) as client:
            finished = client.sweep("llm-control", "scripted", task="all", episodes=2)
            pays = {"pay": [1, 10]}
            unfinished = client.sweep("paid", "random", pays, task="all", episodes=2, wait=False)
            while client.get(unfinished).get("runs_done", 0) < 3:
                time.sleep(0.1)
            with redis.Redis.from_url(client.status().store) as store:
                store.bgrewriteaof()
                while store.info("persistence")["aof_rewrite_in_progress"]:
                    time.sleep(0.1)
        for name in ("store", "archive"):
            shutil.copytree(Path(data, name), FOLDER / name)
    expected = {"finished": finished, "unfinished": unfinished.id}
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
