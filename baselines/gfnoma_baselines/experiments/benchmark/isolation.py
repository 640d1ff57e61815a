"""Isolation of a policy or config, so that evaluating it does not affect the training run."""

import contextlib
import io
import pickle
import random
import sys
import threading
import types
from collections.abc import Iterable, Iterator
from typing import TypeVar

import cloudpickle
import numpy as np

T = TypeVar("T")

_NATIVELY_PICKLED = (types.NoneType, bool, int, float, str, bytes, tuple, list, dict, set)
_SHARED_TYPES = (type, types.ModuleType, io.IOBase, threading.Thread)


@contextlib.contextmanager
def isolate(value: T, module_names: Iterable[str] = ()) -> Iterator[T]:
    """Yield a deep copy of `value`, and restore the global random generators on exit.

    Unlike `copy.deepcopy`, this copies closures, non-leaf tensors and the globals that functions
    use. Classes, modules and objects that cannot be copied, such as locks, are shared.

    Args:
        value: The object to copy.
        module_names: The importable modules whose functions get a copy of their globals too.
    """
    modules = [sys.modules[name] for name in module_names if name in sys.modules]
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
            stack.enter_context(torch.random.fork_rng(devices))
        for module in modules:
            for member in vars(module).values():  # Methods of shared classes use these.
                if isinstance(member, np.random.Generator):
                    stack.callback(
                        setattr, member.bit_generator, "state", member.bit_generator.state
                    )
        yield _copy_object(value, modules)


def _copy_object(value: T, modules: list[types.ModuleType]) -> T:
    shared: list[object] = []
    user_module_names = {"__main__", *(module.__name__ for module in modules)}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, item: object) -> int | None:
            if not _is_shared(item, user_module_names):
                return None
            shared.append(item)
            return len(shared) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return shared[index]

    buffer = io.BytesIO()
    with contextlib.ExitStack() as stack:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        Pickler(buffer, protocol=4).dump(value)
    buffer.seek(0)
    return Unpickler(buffer).load()


def _is_shared(item: object, user_module_names: set[str]) -> bool:
    item_type = type(item)
    if item_type in _NATIVELY_PICKLED or item_type is types.FunctionType:
        return False
    if isinstance(item, _SHARED_TYPES):
        return True
    torch = sys.modules.get("torch")
    if item_type in cloudpickle.Pickler.dispatch_table or (torch and torch.is_storage(item)):
        return False
    if hasattr(item_type, "__del__") and item_type.__module__ not in user_module_names:
        return True  # The finalizer of a copy could close a shared resource.
    try:
        return isinstance(item.__reduce_ex__(4), str)  # A string names a singleton.
    except Exception:
        return True
