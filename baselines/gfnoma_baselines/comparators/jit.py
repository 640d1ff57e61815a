"""Numba compilation with a disk cache."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def jit(function: FunctionT) -> FunctionT:
    """Compile `function` on its first call. It may use only names from its own source file."""
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # No writable cache directory: compile per process.
        dispatcher.enable_caching()
    return cast(FunctionT, dispatcher)
