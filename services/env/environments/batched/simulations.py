"""Many simulations of one MuJoCo model, which are reset and stepped as Gymnasium does it."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.batched.task import Rows, Unsupported
from scrimmage.services.env.environments.contract import Indices, SlotError

Floats = NDArray[np.float64]
_WHOLE_STATE = int(mujoco.mjtState.mjSTATE_INTEGRATION)


class Simulations:
    """Each array has a row for each slot, and is updated in place."""

    def __init__(self, model: mujoco.MjModel, frame_skip: int, slots: int) -> None:
        if not find_spec("mujoco.batch"):
            raise Unsupported(f"batches need MuJoCo 4.2 or later, not {mujoco.__version__}")
        self._module = import_module("mujoco.batch")
        self._model = model
        self._frame_skip = frame_skip
        # Every core has a process of its own, so more threads would only compete with those.
        self._batch = self._module.Batch(model, slots, nthread=1)
        self._slots = np.arange(slots, dtype=np.int32)
        self._has_derived = False
        self.qpos: Floats = self._batch.bind("qpos")
        self.qvel: Floats = self._batch.bind("qvel")
        self.ctrl: Floats = self._batch.bind("ctrl")
        self.state: Floats = self._batch.state[:, 1 : 1 + model.nq + model.nv]
        """`qpos` and then `qvel`, which follow the time in MuJoCo's state vector."""

    def derived(self, name: str) -> Floats:
        """A field that MuJoCo computes, such as `xpos`. Ask for it before the first reset."""
        self._has_derived = True
        return self._batch.bind(name)

    def reset(self, slots: Indices, states: Floats) -> None:
        self._batch.reset(slots, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self.state[slots] = states
        self._forward(slots)

    def step(self, rows: Rows, controls: NDArray[Any]) -> None:
        self.ctrl[rows] = controls
        try:
            self._batch.step(self._slots[rows], self._frame_skip)
        except self._module.SimulationError as error:
            raise self._first_failure(error.ids) from None

    def _forward(self, slots: Indices) -> None:
        if not self._has_derived:
            return
        try:
            self._batch.forward(slots)
        except self._module.SimulationError as error:
            raise self._first_failure(error.ids) from None

    def _first_failure(self, failed: Indices) -> SlotError:
        return _failure(int(failed[0]), self._batch.error(int(failed[0])))


class SimulationsWithContacts(Simulations):
    """Simulations that also compute the contact forces, `cfrc_ext`.

    Gymnasium calls `mj_rnePostConstraint` after a step, which `mujoco.batch` cannot do. A sensor
    would trigger that call, but at an earlier stage of the integrator, and so with other results.
    This class therefore loads each of the batch's states into one `MjData` itself.
    """

    def __init__(self, model: mujoco.MjModel, frame_skip: int, slots: int) -> None:
        super().__init__(model, frame_skip, slots)
        self._data = mujoco.MjData(model)
        self._fields: dict[str, tuple[Floats, Floats]] = {}
        """By name, a derived field of `_data`, and the array with each slot's copy of it."""

    def derived(self, name: str) -> Floats:
        if name not in self._fields:
            field = getattr(self._data, name)
            self._fields[name] = (field, np.zeros((len(self._slots), *field.shape)))
        return self._fields[name][1]

    def step(self, rows: Rows, controls: NDArray[Any]) -> None:
        self.ctrl[rows] = controls
        self._run_each(rows, self._step_loaded)

    def _forward(self, slots: Indices) -> None:
        mujoco.mj_resetData(self._model, self._data)  # An episode begins with no contact forces.
        self._run_each(slots, mujoco.mj_forward)

    def _step_loaded(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        mujoco.mj_step(model, data, self._frame_skip)
        mujoco.mj_rnePostConstraint(model, data)

    def _run_each(self, rows: Rows, work: Callable[[mujoco.MjModel, mujoco.MjData], None]) -> None:
        model = self._model
        data = self._data
        for slot in self._slots[rows].tolist():
            state = self._batch.state[slot]
            mujoco.mj_setState(model, data, state, _WHOLE_STATE)
            try:
                work(model, data)
            except mujoco.FatalError as error:
                mujoco.mj_resetData(model, data)  # The error left MuJoCo's stack in use.
                raise _failure(slot, str(error)) from None
            mujoco.mj_getState(model, data, state, _WHOLE_STATE)
            for field, copies in self._fields.values():
                copies[slot] = field


def _failure(slot: int, message: str) -> SlotError:
    return SlotError(slot, f"MuJoCo raised an error: {message}")
