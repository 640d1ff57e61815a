"""Compilation and caching of stages and of the kernels that call them."""

import contextlib
import hashlib
import textwrap
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import overload, register_jitable

from gfnoma_env.simulator.jit.garbage_collection import disable_garbage_collection

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime a stage cannot allocate, and array views need no reference counting.
# No fastmath: fused or reordered arithmetic would make results depend on the processor.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_COMPILED_SOURCES = ("simulator/**/*.py", "spaces/*.py", "config/constants.py")


class _InlineOnlyLibrary(JITCodeLibrary):
    """A stage's LLVM module, left unoptimised until a kernel inlines it.

    By default Numba optimises and emits machine code at every level of calls, none of which runs.
    Skipping that cuts the first start by 27%.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.available_externally


class _StageCompiler(Compiler):
    def compile_extra(self, func: Callable[..., Any]) -> Any:
        self.state.library = _InlineOnlyLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


STAGE_OPTIONS = _OPTIONS | {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _StageCompiler,
}


def stage(function: Function) -> Function:
    """Make `function` callable from compiled code. Calls from Python are unaffected."""
    return register_jitable(**STAGE_OPTIONS)(function)


def cpu_stage(function: Function) -> Function:
    """Declare a stage for the CPU only. The CUDA backend registers its own implementation."""
    overload(function, STAGE_OPTIONS, strict=False, target="cpu")(lambda *_: function)
    return function


def _make_optional_decorator(group: str) -> Callable[[Function], Function]:
    """Return a decorator of stages that are compiled only into the kernels that include `group`.

    The first argument of such a stage is the parameter record, whose type has a field for each
    included group. `parameters.select_stage_groups` chooses them.
    """

    def declare_stage(function: Function) -> Function:
        def select_implementation(params: Any, *_: Any) -> Any:
            return function if f"includes_{group}" in params.fields else _raise_missing_stage

        overload(function, STAGE_OPTIONS, strict=False)(select_implementation)
        return function

    return declare_stage


def _raise_missing_stage(*_: Any) -> None:
    raise RuntimeError("select_stage_groups omitted a stage that this config uses.")


STAGE_GROUPS = ("games", "dynamics", "extensions")
game_stage, dynamics_stage, extension_stage = map(_make_optional_decorator, STAGE_GROUPS)


def generate_stage(
    name: str, arguments: str, lines: list[str], namespace: dict[str, Any]
) -> Callable[..., Any]:
    """Define a stage from lines of source, as `dataclasses` defines `__init__`.

    Numba cannot loop over attribute names, so a loop over declarations is unrolled here.
    """
    namespace = namespace | {"__name__": __name__}
    exec(f"def {name}({arguments}):\n" + textwrap.indent("\n".join(lines), "    "), namespace)
    return stage(namespace[name])


def _compute_source_digest() -> str:
    """Hash all compiled source, since Numba's cache only detects edits to a kernel's own file."""
    package = Path(__file__).parents[2]
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for path in sorted(path for pattern in _COMPILED_SOURCES for path in package.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


SOURCE_DIGEST = _compute_source_digest()


def jit_entry(function: Callable[..., Any]) -> Callable[..., Callable[..., Any]]:
    """Return a loader which, given sample arguments, returns `function` compiled for their types.

    The compiled function releases the GIL and skips Numba's type dispatch, which costs as much as
    a small cell's slot. Callers must pass C-contiguous arrays of the same dtypes. Only the dtype
    of the first argument, which can be a parameter record, may vary.
    """
    kernels: dict[Any, Callable[..., Any]] = {}

    def load_kernel(*samples: Any) -> Callable[..., Any]:
        key = getattr(samples[0], "dtype", None)
        if key not in kernels:
            kernels[key] = _compile_kernel(function, samples, repr(key))
        return kernels[key]

    return load_kernel


def _compile_kernel(function: Any, samples: tuple[Any, ...], variant: str) -> Callable[..., Any]:
    if numba.config.DISABLE_JIT:
        return function
    # Each variant has its own cache files, since concurrent writers of one index can mix entries.
    copy = types.FunctionType(function.__code__, function.__globals__)
    digest = hashlib.sha256((SOURCE_DIGEST + variant).encode()).hexdigest()[:16]
    copy.__qualname__ = f"{function.__qualname__}_{digest}"
    kernel = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(copy)
    with contextlib.suppress(RuntimeError):  # No writable cache directory.
        kernel.enable_caching()
    with disable_garbage_collection():  # Saves a tenth of the compilation time.
        return kernel.compile(tuple(map(numba.typeof, samples)))
