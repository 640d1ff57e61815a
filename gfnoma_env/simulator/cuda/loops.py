"""`jit.loops.thread_range` for a CUDA thread block."""

from collections.abc import Iterable
from typing import Any

from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.core.imputils import RefType, iternext_impl
from numba.cuda.extending import (
    core_models,
    intrinsic,
    lower_builtin,
    overload,
    register_model,
)
from numpy import uint32, uint64

MAX_BLOCK_THREADS = 512
"""A block of this size strides over a tile. A smaller block has one thread per iteration."""

_SINGLE_ITERATION_STEP = 1 << 32


def thread_range(count: int) -> Iterable[int]:
    """Return this thread's iterations. A huge step proves to the compiler that there is one."""
    cuda.syncthreads()
    step = MAX_BLOCK_THREADS if cuda.blockDim.x == MAX_BLOCK_THREADS else _SINGLE_ITERATION_STEP
    return strided_range(uint64(uint32(cuda.threadIdx.x)), uint64(uint32(count)), uint64(step))


def strided_range(start: Any, stop: Any, step: Any) -> Iterable[int]:
    """`range` for uint64. Numba's precomputes the length, which NVVM cannot optimise away."""
    return range(start, stop, step)


class _Strided(types.SimpleIterableType):
    def __init__(self) -> None:
        super().__init__("strided", _ITERATOR)


class _StridedIterator(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("strided_iterator", types.uint64)


_ITERATOR = _StridedIterator()


@register_model(_Strided)
@register_model(_StridedIterator)
class _Model(core_models.StructModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        start = types.EphemeralPointer(types.uint64) if numba_type == _ITERATOR else types.uint64
        members = [("start", start), ("stop", types.uint64), ("step", types.uint64)]
        super().__init__(manager, numba_type, members)


@intrinsic
def _make_strided(_: Any, start: Any, stop: Any, step: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, arguments)

    return _Strided()(start, stop, step), generate_code


@lower_builtin("getiter", _Strided)
def _lower_getiter(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start, *rest = cgutils.unpack_tuple(builder, arguments[0])
    return cgutils.make_anonymous_struct(
        builder, [cgutils.alloca_once_value(builder, start), *rest]
    )


@lower_builtin("iternext", _StridedIterator)
@iternext_impl(RefType.UNTRACKED)
def _lower_iternext(
    context: Any, builder: Any, signature: Any, arguments: Any, result: Any
) -> None:
    position, stop, step = cgutils.unpack_tuple(builder, arguments[0])
    index = builder.load(position)
    result.set_valid(builder.icmp_unsigned("<", index, stop))
    result.yield_(index)
    builder.store(builder.add(index, step, flags=["nuw"]), position)


overload(strided_range, strict=False)(
    lambda start, stop, step: lambda start, stop, step: _make_strided(start, stop, step)
)
