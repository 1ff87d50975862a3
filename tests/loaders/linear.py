"""A loader of linear policies, whose integer sums cannot depend on the batch. It can misbehave."""

import ctypes
import json
import os
import time
from pathlib import Path

import numpy as np


def load(path, device):
    path = Path(path)
    saved = json.loads((path / "model.json" if path.is_dir() else path).read_text())
    weights = np.array(saved["weights"])
    if "log" in saved:
        with Path(saved["log"]).open("a") as log:
            log.write(f"{os.getpid()} {device}\n")

    def model(observations):
        if saved.get("fault") == "crash":
            ctypes.string_at(0)
        if saved.get("fault") == "hang":
            time.sleep(600)
        time.sleep(saved.get("pause", 0))
        sums = (100 * observations.reshape(len(observations), -1)).astype(np.int64) @ weights
        return sums * (np.nan if saved.get("fault") == "nan" else 0.002)

    return model
