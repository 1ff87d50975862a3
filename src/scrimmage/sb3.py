"""A Stable-Baselines3 callback that evaluates a model as it trains."""

import io
import os
import pickle
import re
import tempfile
import warnings
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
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


class Evaluation(NamedTuple):
    step: int
    run: Run
    episodes: list[Any]


class EvalCallback(EventCallback):
    """Takes the place of Stable-Baselines3's own. `eval_env` is anything that `evaluate` takes.

    An environment object is played in this process, and training waits. With a name or a `client`,
    the workers play and training pauses only to copy the model. A result is then logged when it
    arrives, at the step of its copy. `options` are those of `evaluate`.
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
        **options: Any,
    ) -> None:
        if render:
            raise ValueError('To watch episodes, make eval_env with render_mode="human" instead.')
        if _is_for_workers(eval_env, client, options):
            eval_env, options = _as_made(eval_env, options)
        elif isinstance(eval_env, vec_env.VecEnv):
            VecEpisodes(eval_env)  # It refuses now what would fail at the first evaluation.
        super().__init__(callback_after_eval, verbose)
        self.eval_freq, self.callback_on_new_best, self.warn = eval_freq, callback_on_new_best, warn
        self.log_path, self.best_model_save_path = log_path, best_model_save_path
        self.best_mean_reward = self.last_mean_reward = -np.inf
        self.evaluations: list[Evaluation] = []
        self._warned_of: set[str] = set()
        self._env, self._opponents, self._given_client = eval_env, list(opponents), client
        self._fields, self._reading = split_options(options)
        self._fields |= {
            "episodes": n_eval_episodes,
            "actions": "greedy" if deterministic else "sample",
        }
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
        self._client = self._thread.submit(self._connect) if isinstance(self._env, str) else None

    def _on_step(self) -> bool:
        if self.eval_freq > 0 and self.n_calls % self.eval_freq == 0:
            if self._client:
                upload = prepare(self.model, **self._reading)
                evaluation = self._thread.submit(self._evaluate, self.num_timesteps, upload)
            else:
                evaluation = self._evaluate_here()
            self._pending.append((evaluation, self._files()))
        if self._client and self._client.done():
            self._client.result()  # A wrong name stops training now, not at the first evaluation.
        go_on = True
        while self._pending and self._pending[0][0].done():
            go_on &= self._report()
        return go_on

    def _on_training_end(self) -> None:
        try:
            if self._client:
                self._client.result()
            while self._pending:
                self._report()
        finally:
            self._thread.shutdown(cancel_futures=True)
            self._resources.close()

    def _connect(self) -> Client:
        client = self._given_client or self._resources.enter_context(connect())
        client.env(self._env, task=self._fields.get("task"), env_args=self._fields.get("env_args"))
        return client

    def _files(self) -> dict[str, bytes]:
        if not self.best_model_save_path:
            return {}
        self.model.save(model := io.BytesIO())
        files = {"best_model.zip": model.getvalue()}
        if statistics := self.model.get_vec_normalize_env():
            files["best_model_vecnormalize.pkl"] = pickle.dumps(statistics)
        return files

    def _evaluate(self, step: int, upload: Upload) -> Evaluation:
        assert self._client
        client = self._client.result()
        options = upload.options.model_dump(exclude_defaults=True)
        with tempfile.NamedTemporaryFile() as statistics:
            if upload.normalization:
                Path(statistics.name).write_bytes(upload.normalization)
                options["vecnormalize"] = statistics.name
            stored = client.upload(upload.data, **options)
        entrant = {"policy": stored.id, "name": f"step {step}", "step": step}
        run = client.run(self._env, [entrant, *self._opponents], **self._fields)
        return Evaluation(step, run, client.episodes(run) if self.log_path else [])

    def _evaluate_here(self) -> Future[Evaluation]:
        """A finished future, so that it is reported as the workers' results are."""
        step = self.num_timesteps
        env = self._env
        if isinstance(env, vec_env.VecEnv):
            env = VecEpisodes(env, self.model.get_vec_normalize_env())
        entrant = {"policy": self.model, "name": f"step {step}", "step": step}
        options = self._reading | self._fields
        finished: Future[Evaluation] = Future()
        try:
            run = evaluate(env, entrant, *self._opponents, progress=False, **options)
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
        for warning in run.warnings if self.warn else ():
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


def _is_for_workers(env: Any, client: Client | None, options: dict[str, Any]) -> bool:
    """Whether the workers play their own copies of an environment object.

    They do if the user asks for them with `client` or `wrap`. A `SubprocVecEnv` cannot be played
    here, and an `AtariWrapper` would give clipped rewards for single lives.
    """
    if not isinstance(env, gymnasium.Env | vec_env.VecEnv):
        return False
    if client or options.get("wrap") or isinstance(env.unwrapped, vec_env.SubprocVecEnv):
        return True
    recipe = recipe_of(env)
    return bool(recipe.atari and recipe.id and not (recipe.obstacle or recipe.other_wrappers))


def _as_made(env: Any, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and the options with which workers make their own copies of `env`."""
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
    return recipe.id, options | {
        "env_args": recipe.args | (options.get("env_args") or {}),
        "wrap": options.get("wrap") or recipe.atari,
        # eval_env says how to play, whatever the model's own environment is.
        "ignore_wrappers": True,
    }
