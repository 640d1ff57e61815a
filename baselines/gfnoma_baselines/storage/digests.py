"""Content digests of users' callables, for detecting that a stored result is stale."""

import contextlib
import functools
import hashlib
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_LIBRARY_DIRECTORIES = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)
_SCALAR_TYPES = (types.NoneType, types.EllipsisType, bool, int, float, complex, str, bytes)


def compute_callable_digest(function: object) -> str:
    """Return a SHA-256 digest of a callable's behaviour.

    The digest covers bytecode, defaults, closure values, `functools.partial` arguments, instance
    state, and, recursively, the globals and classes that user code references. It is the same in
    every process of one Python minor version, and independent of file names and line numbers.
    It cannot cover external inputs such as files. Compute it before calling a stateful callable.

    Args:
        function: A function, method, partial or callable instance.

    Returns:
        64 hexadecimal digits.
    """
    visited: dict[int, tuple[object, str]] = {}  # Holds each object, so that no id is reused.

    def compute_digest(value: Any) -> str:
        if type(value) in _SCALAR_TYPES:
            return _hash_text(hex(value) if type(value) is int else repr(value))
        if id(value) not in visited:
            visited[id(value)] = (value, "cycle")
            digests = [compute_digest(component) for component in _get_components(value)]
            if type(value) in (set, frozenset, dict):
                digests.sort()
            visited[id(value)] = (value, _hash_text(f"{type(value).__name__}{digests}"))
        return visited[id(value)][1]

    return compute_digest(function)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _get_components(value: Any) -> list[Any]:
    """Return the values that determine the behaviour of `value`."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):  # Its pickle contains a memory address.
        return [value.detach().cpu().to(torch.complex128).numpy(), str(value.dtype)]
    if type(value) in (list, tuple, set, frozenset):
        return list(value)
    if type(value) in (dict, types.MappingProxyType):
        return list(value.items())
    match value:
        case np.ndarray() if not value.dtype.hasobject:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()]
        case types.CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        case types.FunctionType():
            return list(_get_function_components(value))
        case types.MethodType():
            return [value.__func__, value.__self__]
        case types.ModuleType():
            return [value.__name__]
        case property():
            return [value.fget]
        case functools.cached_property():
            return [value.func]
        case type() if is_library_module(value.__module__):
            return [value.__module__, value.__qualname__]
        case type():
            return [value.__bases__, _get_class_members(vars(value))]
        case functools.partial():
            return [type(value), value.func, value.args, value.keywords]
    package = type(value).__module__.partition(".")[0]
    if package in ("builtins", "functools", "numba") and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]  # Omits the cache of a Numba dispatcher or `functools.cache`.
    try:
        reduced = [value.__name__] if isinstance(value, np.ufunc) else value.__reduce_ex__(4)
    except Exception:  # Locks and open files have no comparable state.
        return [type(value), getattr(value, "__dict__", None)]
    return [type(value), *(list(item) if isinstance(item, Iterator) else item for item in reduced)]


def _get_class_members(members: Mapping[str, Any]) -> dict[str, Any]:
    """Omit interpreter metadata, such as `__module__` and `__slotnames__`."""
    return {
        name: member
        for name, member in members.items()
        if not name.startswith(("__", "_abc_")) or isinstance(member, types.FunctionType)
    }


def _get_function_components(function: types.FunctionType) -> Iterator[Any]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable is unbound.
            yield cell.cell_contents
    if is_library_module(function.__globals__.get("__name__", "")):
        return
    yield vars(function)
    names = sorted(set(_get_referenced_names(function.__code__)))
    namespaces = [function.__globals__]
    for namespace in namespaces:  # Grows by each user module that is reached, for `module.NAME`.
        for name in names:
            if name in namespace and not name.startswith("__"):
                yield name, (value := namespace[name])
                is_module = isinstance(value, types.ModuleType)
                is_user_module = is_module and not is_library_module(value.__name__)
                if is_user_module and all(vars(value) is not other for other in namespaces):
                    namespaces.append(vars(value))


def _get_referenced_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _get_referenced_names(constant)


def is_library_module(name: str) -> bool:
    """Return True if the module `name` is built in, installed, or part of this package."""
    if name.partition(".")[0] in ("gfnoma_env", "gfnoma_baselines", *sys.builtin_module_names):
        return True
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    return name != "__main__" and path.startswith(_LIBRARY_DIRECTORIES)
