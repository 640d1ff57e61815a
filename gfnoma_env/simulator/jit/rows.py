"""Named rows of a few two-dimensional blocks.

Each array argument adds to the cost of a kernel call, so rows of one dtype share a block. In
Python, a view of the blocks is a `NamedTuple` of arrays. In compiled code it has the same
attributes, but holds only a pointer per block: Numba passes seven scalars for each array of a
tuple, which makes compilation 8% longer.
"""

from collections.abc import Callable
from typing import Any, get_args, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    overload,
    register_model,
)

from gfnoma_env.simulator.jit.compiler import STAGE_OPTIONS


class RowLayout:
    """The packing of a `NamedTuple` whose fields are annotated as `NDArray[dtype]`.

    Attributes:
        row_counts: The number of rows of each dtype's block, in order of first appearance.
        locations: Each field's block index and row index.
        view: The stage `view(blocks, span)`, which names each `block[row, span]`. In compiled code
            the blocks must have equal row lengths, and `span` must lie within them.
    """

    def __init__(self, fields: Any, first_row: int = 0) -> None:
        self.row_counts: dict[type[np.generic], int] = {}
        self.locations: dict[str, tuple[int, int]] = {}
        for name, annotation in get_type_hints(fields).items():
            dtype = _find_dtype(annotation)
            row = self.row_counts.get(dtype, first_row)
            self.row_counts[dtype] = row + 1
            self.locations[name] = list(self.row_counts).index(dtype), row

        def view_rows(blocks: Any, span: slice) -> Any:
            return fields._make(blocks[block][row, span] for block, row in self.locations.values())

        make_view = _define_view_constructor(_RowsType(fields.__name__, self))
        overload(view_rows, STAGE_OPTIONS, strict=False)(
            lambda *_: lambda blocks, span: make_view(blocks, span.start, span.stop - span.start)
        )
        self.view: Callable[..., Any] = view_rows


def _find_dtype(annotation: Any) -> type[np.generic]:
    """Return the scalar type in `NDArray[scalar]`, which is its innermost last argument."""
    while arguments := get_args(annotation):
        annotation = arguments[-1]
    return annotation


class _RowsType(types.Type):
    def __init__(self, name: str, layout: RowLayout) -> None:
        super().__init__(f"Rows({name})")
        self.dtypes = [numba.from_dtype(np.dtype(dtype)) for dtype in layout.row_counts]
        self.locations = layout.locations


@register_model(_RowsType)
class _RowsModel(models.StructModel):
    def __init__(self, manager: Any, rows: _RowsType) -> None:
        blocks = [(f"block_{k}", types.CPointer(dtype)) for k, dtype in enumerate(rows.dtypes)]
        super().__init__(manager, rows, [*blocks, ("stride", types.intp), ("length", types.intp)])


def _define_view_constructor(rows: _RowsType) -> Any:
    @intrinsic
    def make_view(_: Any, block_types: Any, start: Any, length: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            view = context.make_helper(builder, rows)
            for k in range(len(rows.dtypes)):
                value = builder.extract_value(arguments[0], k)
                block = context.make_array(block_types[k])(context, builder, value)
                view[k] = builder.gep(block.data, [arguments[1]], inbounds=True)
            view.stride, view.length = builder.extract_value(block.shape, 1), arguments[2]
            return view._getvalue()

        return rows(block_types, types.intp, types.intp), generate_code

    return make_view


@infer_getattr
class _RowAttribute(AttributeTemplate):
    key = _RowsType

    def generic_resolve(self, rows: _RowsType, name: str) -> Any:
        if name not in rows.locations:
            return None
        return types.Array(rows.dtypes[rows.locations[name][0]], 1, "C")


@lower_getattr_generic(_RowsType)
def _lower_row(context: Any, builder: Any, rows: _RowsType, view: Any, name: str) -> Any:
    block, row = rows.locations[name]
    stride, length = (builder.extract_value(view, len(rows.dtypes) + k) for k in (0, 1))
    offset = builder.mul(stride, stride.type(row))
    array = context.make_array(types.Array(rows.dtypes[block], 1, "C"))(context, builder)
    itemsize = stride.type(context.get_abi_sizeof(context.get_data_type(rows.dtypes[block])))
    data = builder.gep(builder.extract_value(view, block), [offset], inbounds=True)
    context.populate_array(
        array, data=data, shape=[length], strides=[itemsize], itemsize=itemsize, meminfo=None
    )
    return array._getvalue()
