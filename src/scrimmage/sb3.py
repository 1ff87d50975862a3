"""A Stable-Baselines3 callback that evaluates a model as it trains."""

import io
import os
import pickle
import re
import tempfile
import warnings
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common import vec_env
from stable_baselines3.common.callbacks import BaseCallback, EventCallback

from scrimmage.checkpoints import Upload, prepare
from scrimmage.checkpoints.live_envs import recipe_of
from scrimmage.client.blocking import Client, connect
from scrimmage.client.downloads import replacing
from scrimmage.client.results import Run
from scrimmage.client.uploads import split_options
from scrimmage.local.api import evaluate
from scrimmage.local.vec_envs import VecEpisodes
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import RunKeywords

_COMPARED_STEPS = 50


class Evaluation(NamedTuple):
    step: int
    run: Run
    episodes: list[Any]


class WorkersOrder(NamedTuple):
    """What the workers are asked to play."""

    env_id: str
    fields: dict[str, Any]
    """The options of the run."""
    reading: dict[str, Any]
    """The options with which the model is read."""


class EvalCallback(EventCallback):
    """Takes the place of Stable-Baselines3's own. `eval_env` is anything that `evaluate` takes.

    The workers play a name, and their own copy of an environment that was made by name. Training
    then pauses only to copy the model, and a result is logged when it arrives, at the step of its
    copy. What the workers cannot make is played in this process, while training waits.
    """

    def __init__(
        self,
        eval_env: Any,
        callback_on_new_best: BaseCallback | None = None,
        callback_after_eval: BaseCallback | None = None,
        n_eval_episodes: int = 100,
        eval_freq: int = 10_000,
        log_path: str | os.PathLike[str] | None = None,
        best_model_save_path: str | os.PathLike[str] | None = None,
        deterministic: bool = True,
        render: bool = False,
        verbose: int = 1,
        warn: bool = True,
        *,
        opponents: Any = (),
        client: Client | None = None,
        **options: Unpack[RunKeywords],
    ) -> None:
        if render:
            raise ValueError('To watch episodes, make eval_env with render_mode="human" instead.')
        self._env = eval_env
        self._options: dict[str, Any] = {
            **options,
            "episodes": n_eval_episodes,
            "actions": "greedy" if deterministic else "sample",
        }
        self._needs_workers = _needs_workers(eval_env, client, options)
        self._order: WorkersOrder | None = None
        if self._needs_workers or _is_as_made(eval_env):
            self._order = _workers_order(eval_env, self._options)
        elif isinstance(eval_env, vec_env.VecEnv):
            VecEpisodes(eval_env)  # It refuses now what would fail at the first evaluation.
        super().__init__(callback_after_eval, verbose)
        self.eval_freq = eval_freq
        self.callback_on_new_best = callback_on_new_best
        self.warn = warn
        self.log_path = log_path
        self.best_model_save_path = best_model_save_path
        self.best_mean_reward = -np.inf
        self.last_mean_reward = -np.inf
        self.evaluations: list[Evaluation] = []
        self._warned_of: set[str] = set()
        self._opponents = list(opponents)
        self._given_client = client
        self._pending: deque[tuple[Future[Evaluation], dict[str, bytes]]] = deque()
        """Each with the files that its model is saved as, should it be the best."""

    def _init_callback(self) -> None:
        for folder in filter(None, (self.log_path, self.best_model_save_path)):
            Path(folder).mkdir(parents=True, exist_ok=True)
        if self.callback_on_new_best:
            self.callback_on_new_best.parent = self
            self.callback_on_new_best.init_callback(self.model)

    def _on_training_start(self) -> None:
        self._resources = ExitStack()
        self._thread = ThreadPoolExecutor(1, "scrimmage-eval")
        self._client = self._thread.submit(self._connect)

    def _on_step(self) -> bool:
        if self.eval_freq > 0 and self.n_calls % self.eval_freq == 0:
            if self._order and (self._needs_workers or self._client.result()):
                upload = prepare(self.model, **self._order.reading)
                evaluation = self._thread.submit(self._evaluate, self.num_timesteps, upload)
            else:
                evaluation = self._evaluate_here()
            self._pending.append((evaluation, self._files()))
        if self._client.done():
            self._client.result()  # A wrong name stops training now, not at the first evaluation.
        go_on = True
        while self._pending and self._pending[0][0].done():
            go_on &= self._report()
        return go_on

    def _on_training_end(self) -> None:
        try:
            self._client.result()
            while self._pending:
                self._report()
        finally:
            self._thread.shutdown(cancel_futures=True)
            self._resources.close()

    def _connect(self) -> Client | None:
        """A client whose workers can make the environment, or None if it is played here."""
        if self._order is None:
            return None
        env_id, fields, _ = self._order
        try:
            client = self._given_client or self._resources.enter_context(connect())
            client.env(env_id, task=fields.get("task"), env_args=fields.get("env_args"))
        except ScrimmageError:  # The trainer's own script may have registered the id.
            if self._needs_workers:
                raise
            self._resources.close()
            return None
        return client

    def _files(self) -> dict[str, bytes]:
        if not self.best_model_save_path:
            return {}
        model = io.BytesIO()
        self.model.save(model)
        files = {"best_model.zip": model.getvalue()}
        if statistics := self.model.get_vec_normalize_env():
            files["best_model_vecnormalize.pkl"] = pickle.dumps(statistics)
        return files

    def _evaluate(self, step: int, upload: Upload) -> Evaluation:
        client = self._client.result()
        assert client and self._order
        options = upload.options.model_dump(exclude_defaults=True)
        with tempfile.NamedTemporaryFile() as statistics:
            if upload.normalization:
                Path(statistics.name).write_bytes(upload.normalization)
                options["vecnormalize"] = statistics.name
            stored = client.upload(upload.data, **options)
        entrant = {"policy": stored.id, "name": f"step {step}", "step": step}
        run = client.run(self._order.env_id, [entrant, *self._opponents], **self._order.fields)
        return Evaluation(step, run, client.episodes(run) if self.log_path else [])

    def _evaluate_here(self) -> Future[Evaluation]:
        """A finished future, so that it is reported as the workers' results are."""
        step = self.num_timesteps
        env = self._env
        if isinstance(env, vec_env.VecEnv):
            env = VecEpisodes(env, self.model.get_vec_normalize_env())
        entrant = {"policy": self.model, "name": f"step {step}", "step": step}
        finished: Future[Evaluation] = Future()
        try:
            run = evaluate(env, entrant, *self._opponents, progress=False, **self._options)
            finished.set_result(Evaluation(step, run, run.rows if self.log_path else []))
        except ScrimmageError as error:
            finished.set_exception(error)
        return finished

    def _report(self) -> bool:
        """Take the oldest result. Returns whether training should go on."""
        future, files = self._pending.popleft()
        try:
            evaluation = future.result()
        except ScrimmageError as error:
            if not self.evaluations:
                raise
            # The options are known to work, and one lost evaluation is not worth a training run.
            warnings.warn(f"An evaluation failed, and training goes on. {error}", stacklevel=1)
            return True
        self.evaluations.append(evaluation)
        self.last_mean_reward = evaluation.run.players[0]["mean_return"]
        self._log(evaluation)
        if self.log_path:
            self._save_evaluations(Path(self.log_path) / "evaluations.npz")
        go_on = True
        if self.last_mean_reward > self.best_mean_reward:
            self.best_mean_reward = self.last_mean_reward
            for name, data in files.items():
                with replacing(Path(self.best_model_save_path or "") / name) as file:
                    file.write(data)
            go_on = not self.callback_on_new_best or self.callback_on_new_best.on_step()
        return go_on and self._on_event()

    def _log(self, evaluation: Evaluation) -> None:
        step, run, _ = evaluation
        player = run.players[0]
        figures = {
            "mean_reward": player.mean_return,
            "mean_ep_length": run.steps / run.episodes_done,
        }
        figures |= zip(
            ("mean_reward_low", "mean_reward_high"), player.mean_return_ci95 or (), strict=False
        )
        if player.get("return_floor") is not None:
            figures["reward_floor"] = player.return_floor
        for name, grade in player.metrics.items():
            figures["success_rate" if name == "success" else name] = grade.mean
        values = {f"eval/{name}": value for name, value in figures.items()}
        excluded: dict[str, tuple[str, ...]] = dict.fromkeys(values, ("",))
        excluded["time/total_timesteps"] = ("tensorboard",)
        # `logger.dump` would also write the trainer's pending figures, at this earlier step.
        for output in self.logger.output_formats:
            output.write(values | {"time/total_timesteps": step}, excluded, step)
        if self.verbose:
            print(f"Eval num_timesteps={step}, episode_reward={player.mean_return:.2f}")
        if not self.warn:
            return
        for warning in run.warnings:
            # Each copy has another name, and each evaluation other figures.
            kind = re.sub(r"\d+", "", warning)
            if kind not in self._warned_of:
                self._warned_of.add(kind)
                warnings.warn(warning, stacklevel=1)

    def _save_evaluations(self, path: Path) -> None:
        tables = [evaluation.episodes for evaluation in self.evaluations]
        arrays: dict[str, Any] = {
            "timesteps": [evaluation.step for evaluation in self.evaluations],
            "results": [[row.returns[0] for row in rows] for rows in tables],
            "ep_lengths": [[row.length for row in rows] for rows in tables],
        }
        successes = [
            [row.get("metrics", {}).get("success", [None])[0] for row in rows] for rows in tables
        ]
        if not np.isnan(rates := np.array(successes, float)).all():
            arrays["successes"] = rates
        with replacing(path) as file:
            np.savez(file, **arrays)


def _needs_workers(env: Any, client: Client | None, options: Mapping[str, Any]) -> bool:
    """Whether only the workers may play `env`.

    The user asks for them with a name, `client` or `wrap`. A `SubprocVecEnv` cannot be played
    here, and an `AtariWrapper` would give clipped rewards for single lives.
    """
    if not isinstance(env, gymnasium.Env | vec_env.VecEnv):
        return isinstance(env, str)
    if client or options.get("wrap") or isinstance(env.unwrapped, vec_env.SubprocVecEnv):
        return True
    recipe = recipe_of(env)
    return bool(recipe.atari and recipe.id and not (recipe.obstacle or recipe.other_wrappers))


def _is_as_made(env: Any) -> bool:
    """Whether `env` is what its id and arguments make, so that the workers' copy is the same.

    A user may have set an attribute after making it, which only playing it reveals.
    """
    if not isinstance(env, gymnasium.Env | vec_env.VecEnv) or env.render_mode == "human":
        return False
    recipe = recipe_of(env)
    if not recipe.id or recipe.obstacle or recipe.other_wrappers:
        return False
    with closing(gymnasium.make(recipe.id, **recipe.args)) as fresh:
        expected = _first_steps(fresh.unwrapped)
        if not data_equivalence(_first_steps(fresh.unwrapped), expected):
            return True  # Its episodes do not repeat, so no change can be seen.
    copies = getattr(env.unwrapped, "envs", [env])
    return all(data_equivalence(_first_steps(copy.unwrapped), expected) for copy in copies)


def _first_steps(env: gymnasium.Env[Any, Any]) -> tuple[Any, ...]:
    """The observations, rewards and endings of a few steps with fixed seeds."""
    generator = env.np_random
    actions = deepcopy(env.action_space)
    actions.seed(0)
    steps = []
    with suppress(Exception):  # A game may raise on an illegal action, and its copy then does too.
        steps.append(deepcopy(env.reset(seed=0)[0]))
        for _ in range(_COMPARED_STEPS):
            observation, reward, terminated, truncated, _info = env.step(actions.sample())
            steps.append((deepcopy(observation), reward, terminated, truncated))
            if terminated or truncated:
                break
    env.np_random = generator
    return tuple(steps)


def _workers_order(env: Any, options: dict[str, Any]) -> WorkersOrder:
    """How the workers make their own copies of `env`."""
    if isinstance(env, str):
        return WorkersOrder(env, *split_options(options))
    cure = "To play it as it is, give it, or a DummyVecEnv of it, without `client` and `wrap`."
    recipe = recipe_of(env)
    if recipe.obstacle:
        raise ValueError(f"The workers cannot copy eval_env: {recipe.obstacle}. {cure}")
    if recipe.id is None:
        raise ValueError(f"The workers cannot copy eval_env: it was not made by name. {cure}")
    if recipe.other_wrappers and not options.get("wrap"):
        raise ValueError(
            "The workers cannot copy the wrappers of eval_env: "
            f"{', '.join(recipe.other_wrappers)}. List them, innermost first, in `wrap`. {cure}"
        )
    as_made = {
        "env_args": recipe.args | (options.get("env_args") or {}),
        "wrap": options.get("wrap") or recipe.atari,
        # eval_env says how to play, whatever the model's own environment is.
        "ignore_wrappers": True,
    }
    return WorkersOrder(recipe.id, *split_options(options | as_made))
