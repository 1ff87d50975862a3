"""A loader's model as a `Network`, so that it is merged, masked and sampled like any other."""

import sys
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.policies.networks import Description
from scrimmage.shared.networks.description import NetworkFile
from scrimmage.shared.networks.engine import Floats, Forward
from scrimmage.shared.networks.fit import check_actions, output_widths
from scrimmage.shared.networks.loaders.checkpoint import RawCheckpoint
from scrimmage.shared.networks.loaders.installed import by_key
from scrimmage.shared.networks.loaders.model import LoadedModel, ModelCall
from scrimmage.shared.networks.loaders.process import SupervisedModel, supervised_model
from scrimmage.shared.networks.network import Network
from scrimmage.shared.networks.sampling import Sampler

AnyModel = LoadedModel | SupervisedModel

CPU_ROWS = 1024
DEVICE_ROWS = 16384
"""The most rows in one call, which bounds the memory of a pass."""


class _ModelInput:
    """A model's one input. It carries the spaces, since a model may play in several."""

    def __init__(self, call: ModelCall) -> None:
        self.call = call

    def __len__(self) -> int:
        return len(self.call.observations)

    def __getitem__(self, rows: Any) -> "_ModelInput":
        return _ModelInput(replace(self.call, observations=self.call.observations[rows]))


class _WholeObservation:
    """The `Feature` that passes observations on as the environment gave them."""

    reads_masks = False

    def __init__(self, network: Description, observations: Space, actions: Space) -> None:
        self._space = observations
        self._widths = list(output_widths(network, actions))
        self._is_gaussian = network.output == "gaussian"
        self._misfit = f"For actions {actions} it must return [rows, {self._widths[0]}]."
        if network.output == "auto" and actions.choices.all():
            self._misfit += ' If it returns finished actions, pass `head="actions"`.'
        elif network.output == "auto":
            self._misfit += ' For means, then log standard deviations, pass `head="gaussian"`.'

    def __call__(self, observations: NDArray[Any], *_: object) -> _ModelInput:
        rows = observations[:, : self._space.size]
        call = ModelCall(rows, self._space.text, self._widths, self._misfit, self._is_gaussian)
        return _ModelInput(call)


class LoaderEngine:
    def __init__(self, model: AnyModel) -> None:
        self._model = model

    def forward(self, inputs: list[Any], memory: Floats | None) -> Forward:
        return self._model.forward(replace(inputs[0].call, memory=memory))


class LoaderNetwork(Network):
    def __init__(self, file: NetworkFile, model: AnyModel, rows: int = CPU_ROWS) -> None:
        super().__init__(file, LoaderEngine(model), rows)
        self.nbytes = model.nbytes
        self.waits = model.waits
        network = file.description
        # In a family, rows that repeat share a result. A model that gives actions may draw them.
        if network.output in ("logits", "probabilities", "values") and not network.memory:
            self.family = sys.intern(network.model_dump_json())

    def binding(self, observations: Space, actions: Space) -> tuple[list[Any], Sampler]:
        key = (observations.text, actions.text)
        if key not in self._bindings:
            network = self._description
            check_actions(network, actions)
            features: list[Any] = [_WholeObservation(network, observations, actions)]
            self._bindings[key] = features, Sampler(actions, network.output, network.squash)
        return self._bindings[key]


def checkpoint_in(file: NetworkFile) -> RawCheckpoint:
    return RawCheckpoint(file.tensors["checkpoint"].tobytes(), file.origin.suffix)


def supervised_network(file: NetworkFile, device: str = "cpu") -> Network:
    """The network of a stored policy, whose installed loader runs in a child process."""
    loader = by_key(file.description.loader, file.origin.loader)
    model = supervised_model(loader, checkpoint_in(file), device)
    return LoaderNetwork(file, model, CPU_ROWS if device == "cpu" else DEVICE_ROWS)
