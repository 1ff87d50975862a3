"""How kernels are compiled. Importing this loads numba, so only what plays episodes does."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from scrimmage.shared import rng

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cached on disk. It releases the GIL while it runs."""
    return cast(Function, numba.njit(nogil=True, error_model="numpy", cache=True)(function))


@kernel
def set_up_numba() -> None:
    """A kernel that does nothing. numba sets itself up at a process's first kernel, in 0.3 s."""


def jitable(function: Function) -> Function:
    """Let kernels call `function`, which stays plain Python for everyone else."""
    return register_jitable(error_model="numpy")(function)


for _function in (rng.fold, rng.uniform, rng.below, rng.normal):
    jitable(_function)
