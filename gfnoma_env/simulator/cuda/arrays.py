"""Kernel arguments as raw addresses, whose shapes are compile-time constants.

Numba passes an array as seven or more numbers, and packing those takes 0.3 ms per launch.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.cuda import cgutils, types
from numba.cuda.extending import intrinsic

_GLOBAL_MEMORY = 1


def map_arrays(function: Callable[[Any], Any], arrays: Any) -> Any:
    """Apply a function to each array in nested tuples, named or not."""
    if isinstance(arrays, tuple):
        return getattr(arrays, "_make", tuple)(map_arrays(function, item) for item in arrays)
    return function(arrays)


def list_arrays(arrays: Any) -> list[Any]:
    """Return the arrays in nested tuples as a flat list."""
    found: list[Any] = []
    map_arrays(found.append, arrays)
    return found


@intrinsic
def view_addresses(
    _: Any, addresses: Any, dtypes: Any, shapes: Any, tile_strides: Any, tile: Any
) -> Any:
    """Return contiguous arrays that begin `tile` × `tile_strides` after their addresses.

    They are nested as `dtypes` is, which holds a scalar of each one's dtype.
    """

    def get_array_type(numba_type: Any, shape: Any) -> Any:
        if not isinstance(numba_type, types.BaseTuple):
            return types.Array(types.unliteral(numba_type), len(shape), "C")
        parts = list(map(get_array_type, numba_type, shape))
        return types.BaseTuple.from_types(parts, getattr(numba_type, "instance_class", None))

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        starts, steps = (cgutils.unpack_tuple(builder, arguments[index]) for index in (0, 3))
        remaining = (
            builder.add(start, builder.mul(step, arguments[4]))
            for start, step in zip(starts, steps, strict=True)
        )

        def build_array(numba_type: Any, shape: Any) -> Any:
            parts = cgutils.unpack_tuple(builder, shape)
            if isinstance(numba_type, types.BaseTuple):
                return context.make_tuple(
                    builder, numba_type, list(map(build_array, numba_type, parts))
                )
            array = context.make_array(numba_type)(context, builder)
            item = context.get_data_type(numba_type.dtype)
            strides = [context.get_constant(types.intp, context.get_abi_sizeof(item))]
            for length in reversed(parts[1:]):
                strides.insert(0, builder.mul(strides[0], length))
            pointer = builder.inttoptr(next(remaining), ir.PointerType(item, _GLOBAL_MEMORY))
            data = builder.addrspacecast(pointer, array.data.type)
            fields = {"shape": parts, "strides": strides, "itemsize": strides[-1], "meminfo": None}
            context.populate_array(array, data=data, **fields)
            return array._getvalue()

        return build_array(signature.return_type, arguments[2])

    return get_array_type(dtypes, shapes)(
        addresses, dtypes, shapes, tile_strides, types.int64
    ), generate_code
