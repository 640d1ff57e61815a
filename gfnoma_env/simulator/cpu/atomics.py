"""Atomic operations on entries of an int64 array."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from gfnoma_env.simulator.jit.compiler import STAGE_OPTIONS


def fetch_add(counters: Any, index: int, amount: int) -> int:
    """Add `amount` to a counter with acquire-release ordering, and return its old value."""
    counters[index] += amount
    return counters[index] - amount


def load_counter(counters: Any, index: int) -> int:
    """Load a counter with acquire ordering, which the compiler cannot hoist out of a loop."""
    return counters[index]


def _get_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return cgutils.gep(builder, array.data, arguments[1])


@intrinsic
def _atomic_add(typing: Any, counters: Any, index: Any, amount: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _get_address(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, arguments[2], "acq_rel")

    return types.int64(counters, types.intp, types.int64), generate_code


@intrinsic
def _atomic_load(typing: Any, counters: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _get_address(context, builder, signature, arguments)
        return builder.load_atomic(address, "acquire", 8, typ=cgutils.intp_t)

    return types.int64(counters, types.intp), generate_code


@overload(fetch_add, STAGE_OPTIONS, strict=False)
def _overload_fetch_add(*_: Any) -> Any:
    return lambda counters, index, amount: _atomic_add(counters, index, amount)


@overload(load_counter, STAGE_OPTIONS, strict=False)
def _overload_load_counter(*_: Any) -> Any:
    return lambda counters, index: _atomic_load(counters, index)
