"""Array types, and Numba compilation with a disk cache that tracks the whole package."""

import contextlib
import hashlib
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_SOURCES_DIGEST = hashlib.sha256(
    f"{numba.config.BOUNDSCHECK} {metadata.version('quantecon')}".encode()
    + b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()[:16]


def jit(function: FunctionT) -> FunctionT:
    """Compile `function` on its first call. Division by zero follows NumPy's rules.

    Numba invalidates a cached function only when its own file changes, although constants and
    callees from other files are compiled into it. The cache key therefore includes a digest of
    this package's sources and of QuantEcon's version.
    """
    if numba.config.DISABLE_JIT:
        return function
    function.__qualname__ += f"_{_SOURCES_DIGEST}"
    dispatcher = numba.njit(error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # No writable cache directory: compile per process.
        dispatcher.enable_caching()
    return cast(FunctionT, dispatcher)
