"""Compilation and caching of the GPU kernels.

Numba's cache would store 10 MB per kernel, and concurrent writers can corrupt its index.
"""

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
from cuda.core import Kernel, ObjectCode, Program, ProgramOptions
from cuda.core.utils import FileStreamProgramCache
from numba import cuda

from gfnoma_env.simulator.cuda.arrays import map_arrays
from gfnoma_env.simulator.jit.announcement import print_compilation_notice
from gfnoma_env.simulator.jit.compiler import SOURCE_DIGEST
from gfnoma_env.simulator.jit.garbage_collection import disable_garbage_collection

_MAX_REGISTERS = (
    48  # Five blocks then fit a multiprocessor, which is also the limit of shared memory.
)
_ENTRY = "kernel"
_cubins: dict[str, bytes] = {}


def load_kernel(
    build: Callable[..., Any], constants: Any, signature: Any, capability: tuple[int, int]
) -> Kernel:
    """Return the kernel `build(*constants)` for GPUs of this compute capability."""
    values = map_arrays(lambda value: np.asarray(value).tolist(), constants)
    key = repr((SOURCE_DIGEST, build.__name__, values, capability))
    with contextlib.suppress(OSError, KeyError):
        _cubins[key] = _cubins.get(key) or FileStreamProgramCache()[key]
    if key not in _cubins:
        print_compilation_notice()
        _cubins[key] = compile_cubin(build(*constants), signature, capability)
        with contextlib.suppress(OSError):  # No writable cache directory.
            FileStreamProgramCache()[key] = _cubins[key]
    return _load_cubin(_cubins[key])


@functools.cache  # Never unloaded, since a CUDA graph may still hold it.
def _load_cubin(cubin: bytes) -> Kernel:
    return ObjectCode.from_cubin(cubin).get_kernel(_ENTRY)


def compile_cubin(
    function: Callable[..., None], signature: Any, capability: tuple[int, int]
) -> bytes:
    """Compile a kernel to machine code."""
    # numba-cuda 0.30 asks for this alias as it starts to compile, and NumPy 2.5 dropped it.
    with mock.patch.object(np, "row_stack", np.vstack, create=True), disable_garbage_collection():
        ptx, _ = cuda.compile_ptx(function, signature, cc=capability)
    (mangled,) = re.findall(r"\.entry (\w+)", ptx)
    options = ProgramOptions(arch="sm_{}{}".format(*capability), max_register_count=_MAX_REGISTERS)
    return bytes(Program(ptx.replace(mangled, _ENTRY), "ptx", options).compile("cubin").code)
