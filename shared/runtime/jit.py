"""How kernels are compiled. Importing this loads numba, so only env and policy workers do."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from scrimmage.shared import rng

Function = TypeVar("Function", bound=Callable[..., Any])


class _KernelCache(FunctionCache):
    """numba's cache sets up the compiler before a load, which takes half a second and 50 MB.

    Compiled code needs only the runtime. On a miss, the compiler sets itself up.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cached on disk. It releases the GIL while it runs."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def jitable(function: Function) -> Function:
    """Let kernels call `function`, which stays plain Python for everyone else."""
    return register_jitable(error_model="numpy")(function)


for _function in (rng.fold, rng.uniform, rng.below, rng.normal):
    jitable(_function)
