"""Self-play for Stable-Baselines3: a callback that adds snapshots of the model to a league."""

import io
import zipfile
from pathlib import Path
from typing import Any, Protocol

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from scrimmage.client.downloads import replacing
from scrimmage.client.jobs import PathLike
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.results.documents import Document


class LeagueClient(Protocol):
    """The methods of `scrimmage.Client` that the callback needs."""

    def upload(self, source: Any) -> Document: ...
    def rank(self, env: str, policies: list[Any], *, wait: bool, **options: Any) -> Document: ...
    def wait(self, job: Document) -> object: ...


class LeagueSnapshots(BaseCallback):
    """Snapshots the model as training starts, after each `every` steps, and as it ends.

    A snapshot is at once an opponent for whoever plays `league:NAME`, and is rated while training
    goes on. With a `folder` it is also saved there, without its optimiser's state. `options` are
    those of `client.rank`, such as `games`.
    """

    def __init__(
        self,
        client: LeagueClient,
        env: str,
        league: str,
        *,
        every: int,
        folder: PathLike | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if every < 1:
            raise ScrimmageError("bad_option", f"every is a number of steps, and not {every}.")
        self._client = client
        self._env = env
        self._every = every
        self._options = {"league": league, **options}
        self._folder = None if folder is None else Path(folder).expanduser()
        self._last_step: int | None = None
        self._rankings: list[Document] = []
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)

    def _on_rollout_start(self) -> None:
        if self._last_step is None or abs(self._step - self._last_step) >= self._every:
            self._snapshot()

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        """Wait until every snapshot is rated, so that `learn` raises if a rating failed."""
        if self._step != self._last_step:
            self._snapshot()
        while self._rankings:
            self._client.wait(self._rankings.pop(0))

    @property
    def _step(self) -> int:
        return self.model.num_timesteps

    def _snapshot(self) -> None:
        step = self._last_step = self._step
        name = f"snapshot_{step}_steps"
        if self._folder:
            if normalizer := self.model.get_vec_normalize_env():
                normalizer.save(str(self._folder / f"snapshot_vecnormalize_{step}_steps.pkl"))
            with replacing(self._folder / f"{name}.zip") as file:
                file.write(_small_zip(self.model))
        member = {"policy": self._client.upload(self.model).id, "name": name, "step": step}
        self._rankings.append(self._client.rank(self._env, [member], wait=False, **self._options))


def _small_zip(model: BaseAlgorithm) -> bytes:
    """What `model.save` writes, without the optimisers' state and the system information."""
    whole = io.BytesIO()
    small = io.BytesIO()
    model.save(whole, exclude=["lr_schedule", "ep_info_buffer", "ep_success_buffer"])
    with zipfile.ZipFile(whole) as given, zipfile.ZipFile(small, "w", zipfile.ZIP_DEFLATED) as kept:
        for name in given.namelist():
            data = given.read(name)
            if name.endswith("optimizer.pth"):
                settings = torch.load(io.BytesIO(data), weights_only=True)["param_groups"]
                buffer = io.BytesIO()
                torch.save({"state": {}, "param_groups": settings}, buffer)
                data = buffer.getvalue()
            if name != "system_info.txt":
                kept.writestr(name, data)
    return small.getvalue()
