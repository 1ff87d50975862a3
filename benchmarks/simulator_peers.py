"""What else could play a greedy SB3 model in a stock environment, and the simulators' own limits.

Each peer is a context manager that gives its label, and a workload that counts its steps.
"""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, partial
from multiprocessing import get_context
from multiprocessing.synchronize import Barrier
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from benchmarks.harness import Workload

CORES = len(os.sched_getaffinity(0))
TRIAL_SECONDS = 0.2
BARE_SECONDS = 1.5
RECORDED_STEPS = 2000

Contestant = Iterator[tuple[str, Workload]]
Recording = list[tuple[int, list[Any]]]
"""Each episode's seed and actions."""

_made = cache(gymnasium.make)


class Job(NamedTuple):
    env_id: str
    model: Any
    lengths: np.ndarray
    """A likely length for each of the episodes that are to be played."""

    def act(self, observations: np.ndarray) -> np.ndarray:
        return self.model.predict(observations, deterministic=True)[0]


@contextmanager
def sb3(job: Job) -> Contestant:
    """`evaluate_policy` on a `DummyVecEnv`, with the number of copies that would end soonest."""
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import DummyVecEnv

    episodes = len(job.lengths)
    choices = [count for count in (5, 10, 32, 64, 128) if episodes / 16 < count <= episodes]
    with closing(make_vec_env(job.env_id, max(choices), seed=0)) as most:
        vectors = {
            count: DummyVecEnv([lambda env=env: env for env in most.envs[:count]])
            for count in choices
        }

        def likely_seconds(count: int) -> float:
            # Each copy has a fixed share of the episodes, and all step until the last is done.
            steps = max(job.lengths[copy::count].sum() for copy in range(count))
            return steps * _step_seconds(job, vectors[count].reset(), vectors[count].step)

        best = min(choices, key=likely_seconds)

        def work() -> float:
            played = evaluate_policy(
                job.model, vectors[best], episodes, return_episode_rewards=True
            )
            return sum(played[1])

        yield f"SB3, {best} copies", work


@contextmanager
def envpool(job: Job) -> Contestant:
    """EnvPool with SB3's `predict`. It steps only the environments whose episodes count."""
    from envpool import make_gymnasium

    episodes = len(job.lengths)
    choices = [
        count for count in (32, 64, 128, 512, 1024, 2048) if episodes / 8 < count <= episodes
    ]
    pools = {count: make_gymnasium(job.env_id, num_envs=count, num_threads=2) for count in choices}

    def row_seconds(count: int) -> float:
        return _step_seconds(job, pools[count].reset()[0], pools[count].step) / count

    best = min(choices, key=row_seconds)
    pool = pools[best]
    pools.clear()

    def work() -> float:
        observations, info = pool.reset()
        playing = info["env_id"]
        waiting = episodes - best
        steps = 0
        while len(playing):
            observations, _, terminated, truncated, info = pool.step(job.act(observations), playing)
            playing = info["env_id"]
            ended = np.flatnonzero(terminated | truncated)
            if len(ended):
                steps += int(info["elapsed_step"][ended].sum())
                # An environment that is stepped after its end starts the next episode.
                stopped = ended[waiting:]
                waiting -= len(ended) - len(stopped)
                playing = np.delete(playing, stopped)
                observations = np.delete(observations, stopped, axis=0)
        return steps

    yield f"EnvPool, {best:,} environments", work


@contextmanager
def bare_step(job: Job) -> Contestant:
    """Every core replays the policy's own episodes, with no network and no bookkeeping."""
    with _on_every_core(partial(_replay, job.env_id, _record(job))) as work:
        yield f"Bare `step`, {CORES} cores", work


@contextmanager
def bare_mujoco_batch(job: Job) -> Contestant:
    """Every core steps the states that the policy reaches, with no observation and no reward."""
    with _on_every_core(partial(_step_states, job.env_id, tuple(_states(job)))) as work:
        yield f"Bare `mujoco.batch`, {CORES} cores", work


def _step_seconds(job: Job, observations: np.ndarray, step: Callable[..., Any]) -> float:
    """The median time of one step of a vector environment, with the policy, in a short trial."""
    times = [time.perf_counter()]
    while times[-1] - times[0] < TRIAL_SECONDS or len(times) < 8:
        observations = step(job.act(observations))[0]
        times.append(time.perf_counter())
    return float(np.median(np.diff(times)))


@contextmanager
def _on_every_core(work: Callable[[], Iterator[int]]) -> Iterator[Workload]:
    """`work` never ends, and yields the number of steps that it has made since it last did."""
    context = get_context("spawn")
    with ProcessPoolExecutor(CORES, context, _keep, (work, context.Barrier(CORES))) as pool:
        list(pool.map(_repeat_kept, [TRIAL_SECONDS] * CORES))
        yield lambda: sum(pool.map(_repeat_kept, [BARE_SECONDS] * CORES))


_kept: list[tuple[Iterator[int], Barrier]] = []
"""A process's work, which is sent to it once so that sending it is not timed."""


def _keep(work: Callable[[], Iterator[int]], barrier: Barrier) -> None:
    _kept.append((work(), barrier))


def _repeat_kept(seconds: float) -> int:
    work, barrier = _kept[0]
    barrier.wait()  # Without it, one process could take every core's turn.
    steps = 0
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        steps += next(work)
    return steps


def _record(job: Job) -> Recording:
    env = _made(job.env_id)
    episodes: Recording = []
    while sum(len(actions) for _, actions in episodes) < RECORDED_STEPS:
        seed = len(episodes)
        observation, _ = env.reset(seed=seed)
        actions = []
        over = False
        while not over:
            actions.append(job.act(observation)[()])
            observation, _, terminated, truncated, _ = env.step(actions[-1])
            over = terminated or truncated
        episodes.append((seed, actions))
    return episodes


def _replay(env_id: str, episodes: Recording) -> Iterator[int]:
    env = _made(env_id).unwrapped
    while True:
        for seed, actions in episodes:
            env.reset(seed=seed)
            for action in actions:
                env.step(action)
            yield len(actions)


def _states(job: Job) -> Iterator[np.ndarray]:
    """MuJoCo's whole state before each recorded step, with that step's action in it."""
    import mujoco

    env = _made(job.env_id).unwrapped
    whole = mujoco.mjtState.mjSTATE_INTEGRATION
    for seed, actions in _record(job):
        env.reset(seed=seed)
        for action in actions:
            env.data.ctrl[:] = action
            state = np.empty(mujoco.mj_stateSize(env.model, whole))
            mujoco.mj_getState(env.model, env.data, state, whole)
            yield state
            env.step(action)


def _step_states(env_id: str, states: tuple[np.ndarray, ...]) -> Iterator[int]:
    from mujoco.batch import Batch

    env = _made(env_id).unwrapped
    batch = Batch(env.model, 64, nthread=1)
    shuffled = np.random.default_rng(0).permutation(states)
    while True:
        for start in range(0, len(shuffled) - batch.nsim + 1, batch.nsim):
            batch.state[:] = shuffled[start : start + batch.nsim]
            batch.step(nstep=env.frame_skip)
            yield batch.nsim
