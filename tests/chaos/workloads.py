"""Work that goes on while things break. Each piece gives a result that its seed alone decides."""

import json
import secrets
import threading
import time
from collections import Counter, defaultdict

import numpy as np

from scrimmage.checkpoints import write_mlp
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from tests.conftest import ROOT

CARTPOLE = ROOT / "examples" / "cartpole_ppo.zip"
LOADER = f"{ROOT}/tests/loaders/linear.py:load"
PLUGINS = [f"{ROOT}/tests/plugins/{name}.py" for name in ("suites", "texts")]
SEEDS = (1, 2)
VARYING_FIELDS = ("id", "created", "seconds", "inference")
INFERENCE = Counter()
"""How many of the compared jobs had their networks run in each way."""


def retry_unavailable(attempt):
    """What a user does on a 503: send the same request again."""
    deadline = time.monotonic() + 120
    while True:
        try:
            return attempt()
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def stable_fields(document):
    return {name: value for name, value in document.items() if name not in VARYING_FIELDS}


def delete(method, what):
    try:
        method(what)
    except ScrimmageError as error:
        if error.status != 404:  # An attempt that got a 503 may have got through.
            raise


def followed(client, post, *arguments, **options):
    """A job's last document and all its rows, as a subscriber got them."""
    options |= {"wait": False, "idempotency_key": secrets.token_hex()}
    job, columns = retry_unavailable(lambda: post(*arguments, **options)), defaultdict(list)
    for event in client.results(job, ["episodes", "end"]):
        if event.kind == "episodes":
            for name, values in event.data.items():
                columns[name] += values
    assert event.data["status"] == "done", event.data["error"]
    if way := event.data.get("inference"):
        INFERENCE[way] += 1
    assert columns["episode"] == list(range(event.data["episodes_done"]))
    retry_unavailable(lambda: delete(client.delete, job))
    return stable_fields(event.data), columns


def kernel_run(client, seed):
    options = {"episodes": 2000, "actions": "sample", "max_steps": 100, "seed": seed}
    return followed(client, client.run, "cartpole", "balancer", **options)


def adapter_run(client, seed):
    options = {"episodes": 32, "actions": "sample", "max_steps": 30, "seed": seed}
    return followed(client, client.run, "gym:CartPole-v1", "balancer", **options)


def ranking(client, seed):
    players = ["random", "mcts:2", "mcts:8", "mcts:30"]
    return followed(client, client.rank, "tictactoe", players, precision=90, seed=seed)


def best(client, seed):
    players = ["random", "noughts", "mcts:2", "mcts:60"]
    return followed(client, client.rank, "tictactoe", players, best=True, seed=seed)


def search(client, seed):
    options = {"episodes": 16, "search": 8, "seed": seed}
    return followed(client, client.run, "tictactoe", ["noughts", "random"], **options)


def suite_duel(client, seed):
    return followed(client, client.duel, "chores", "bot:diligent", "random", task="all", seed=seed)


def text_run(client, seed):
    return followed(client, client.run, "recall", "bot:mindful", episodes=16, seed=seed)


def loader_run(client, seed):
    options = {"episodes": 32, "actions": "sample", "seed": seed}
    return followed(client, client.run, "tictactoe", ["loaded", "random"], **options)


def league(client, seed):
    """Two additions that overlap. The first must not see the second, whichever ends first."""
    name = secrets.token_hex()

    def add(policies, **options):
        options |= {"league": name, "seed": seed, "idempotency_key": secrets.token_hex()}
        return retry_unavailable(lambda: client.rank("tictactoe", policies, wait=False, **options))

    founded = client.wait(add(["random", "mcts:2", "mcts:8"], games=32))
    jobs = [founded, *map(client.wait, [add("mcts:30", precision=60), add("mcts:4", games=16)])]
    final = retry_unavailable(lambda: client.league(name))
    assert final.games == sum(job.episodes_done for job in jobs) and len(final.players) == 5
    assert sorted(final.rankings) == sorted(job.id for job in jobs)
    for job in jobs:
        retry_unavailable(lambda job=job: delete(client.delete, job))
    retry_unavailable(lambda: delete(client.delete_league, name))
    return [
        (job.pairings, [{**player, "rankings": 0} for player in job.players]) for job in jobs[:2]
    ]


def session(client, seed):
    """Many games at once against a network, taking the first legal move."""
    options = {"opponent": "noughts", "num_envs": 8, "side": "alternate", "autoreset": "same_step"}
    # One whose opening or closing is cut short is left to expire.
    live = retry_unavailable(lambda: client.session("tictactoe", **options, idle_seconds=55))
    positions = [live.reset(seed=seed)]
    for _ in range(100):
        positions.append(live.step(positions[-1]["action_mask"].argmax(axis=1)))
    seen = [[p[name].tolist() for name in ("observation", "reward")] for p in positions]
    while (grades := retry_unavailable(live.get)).episodes_done < grades.episodes:
        time.sleep(0.2)
    retry_unavailable(live.close)
    return seen, grades.episodes, grades.players


WORKLOADS = (kernel_run, adapter_run, ranking, best, search, league, session)
PLUGIN_WORKLOADS = (suite_duel, text_run, loader_run)
"""These need workers that have `PLUGINS` and `LOADER`."""


def store_policies(client, folder):
    noughts = folder / "noughts.safetensors"
    noughts.write_bytes(write_mlp([(np.random.default_rng(0).normal(size=(9, 18)), np.zeros(9))]))
    client.upload(noughts, "noughts")
    client.upload(CARTPOLE, "balancer")


def store_loaded_policy(client, folder):
    path = folder / "loaded.json"
    weights = np.random.default_rng(0).integers(-5, 6, (18, 9))
    path.write_text(json.dumps({"weights": weights.tolist()}))
    client.upload(path, "loaded", loader=LOADER, head="logits")


class Repeater:
    """Does one workload again and again, and compares each result with the undisturbed one."""

    def __init__(self, client, workload):
        self.name, self.compared = getattr(workload, "func", workload).__name__, 0
        self._work = lambda seed: workload(client, seed)
        self._expected = {seed: self._work(seed) for seed in SEEDS}
        assert self._expected[SEEDS[0]] != self._expected[SEEDS[1]]
        self._ends, self._failure, self._stopping = [], None, False
        self._thread = threading.Thread(target=self._repeat, daemon=True)

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopping = True
        self._thread.join(60)

    def end_after(self, moment):
        """When the piece that was in progress at `moment` ended, or None if it has not yet."""
        if self._failure:
            raise self._failure
        return next((end for end in self._ends if end > moment), None)

    def _repeat(self):
        try:
            while not self._stopping:
                seed = SEEDS[self.compared % len(SEEDS)]
                is_same = self._work(seed) == self._expected[seed]
                assert is_same, f"{self.name} with seed {seed} gave another result"
                self.compared += 1
                self._ends.append(time.monotonic())
        except Exception as error:
            self._failure = error
