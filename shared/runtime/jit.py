"""How kernels are compiled. Importing this loads numba, so only env and policy workers do."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from scrimmage.shared.contracts import rng

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cached on disk. It releases the GIL while it runs."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def jitable(function: Function) -> Function:
    """Let kernels call `function`, which stays plain Python for everyone else."""
    return register_jitable(error_model="numpy")(function)


for _function in (rng.fold, rng.uniform, rng.below, rng.normal):
    jitable(_function)
