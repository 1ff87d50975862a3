"""Prints the return and the success of each `TASK:SEED`, as Meta-World's own interface plays it.

It runs in Meta-World's venv. The plug-in gives only the placement of the objects and the goal.
"""

import json
import pickle
import runpy
import sys

from metaworld import Task
from metaworld.env_dict import MT10_V3
from metaworld.policies import ENV_POLICY_MAP

plugin, steps, *episodes = sys.argv[1:]
MetaWorld = runpy.run_path(plugin)["MetaWorld"]
results = []
for episode in episodes:
    task, seed = episode.split(":")
    placed = MetaWorld(task)
    placed.reset(seed=int(seed))
    placement = {"rand_vec": placed.unwrapped._last_rand_vec, "partially_observable": False}
    env = MT10_V3[task]()
    env.set_task(Task(task, pickle.dumps(placement | {"env_cls": MT10_V3[task]})))
    expert = ENV_POLICY_MAP[task]()
    observation, _ = env.reset()
    total = 0.0
    succeeded = False
    for _ in range(int(steps)):
        observation, reward, _, _, info = env.step(expert.get_action(observation).clip(-1, 1))
        total += float(reward)
        succeeded |= bool(info["success"])
    results.append([total, succeeded])
print(json.dumps(results))
