"""The loaders of a job in the caller's process. Their models run here, with no child process."""

from collections.abc import Callable
from typing import Any

from scrimmage.checkpoints import Upload
from scrimmage.services.policy.checkpoints.loaded import checked_checkpoint, loaded_file
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.networks.description import NetworkFile
from scrimmage.shared.networks.loaders.checkpoint import RawCheckpoint
from scrimmage.shared.networks.loaders.installed import InstalledLoader, Reference, locate
from scrimmage.shared.networks.loaders.model import LoadedModel, import_loader
from scrimmage.shared.networks.loaders.network import LoaderNetwork, checkpoint_in


class LocalLoaders:
    """A copy in another process calls each loader again, since a model may not be picklable."""

    def __init__(self) -> None:
        self._loaders: dict[str, InstalledLoader | Callable[..., Any]] = {}
        """By key."""
        self._imported: dict[str, Callable[..., Any]] = {}
        self._models: dict[str, LoadedModel] = {}
        """By policy id."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_imported": {}, "_models": {}}

    def read(self, upload: Upload, reference: Reference) -> NetworkFile:
        """Open a checkpoint with a loader, and describe it as the policy service would."""
        if callable(reference):
            name = getattr(reference, "__name__", type(reference).__name__)[:100]
            key = f"{name}@local"
            self._loaders[key] = reference
        else:
            loader = locate(reference)
            name = loader.name
            key = loader.key
            self._loaders[key] = loader
        checkpoint = checked_checkpoint(
            upload.data, upload.file_name, upload.options, upload.normalization
        )
        model = self._load(key, name, checkpoint)
        file = loaded_file(checkpoint, upload.options, key, name, model.memory)
        self._models[file.id] = model
        return file

    def network(self, policy_id: str, file: NetworkFile) -> LoaderNetwork:
        if policy_id not in self._models:
            key = file.description.loader
            self._models[policy_id] = self._load(key, file.origin.loader, checkpoint_in(file))
        return LoaderNetwork(file, self._models[policy_id])

    def _load(self, key: str, name: str, checkpoint: RawCheckpoint) -> LoadedModel:
        if key not in self._loaders:
            message = f"This policy file needs its loader {name}. Play its checkpoint with that."
            raise ScrimmageError("bad_loader", message, option="loader")
        loader = self._loaders[key]
        if key not in self._imported:
            self._imported[key] = (
                import_loader(loader) if isinstance(loader, InstalledLoader) else loader
            )
        return LoadedModel(self._imported[key], name, checkpoint)
