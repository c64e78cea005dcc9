"""Arrays of tensors, which loops append to, and the choice between two branches' results.

An array is one tensor with its elements along a new first axis, so they must all have one shape.
"""

import numpy as np

from clproof.reference.readers.paddle.converter import Ints, Node, converts, unsupported_if
from clproof.reference.readers.paddle.tensor import END, Tensor, concat, subgraph


@converts("create_array/", "")
def create(node: Node) -> Tensor:
    element = node.results[0].element if node.results[0] else ""
    return node.constant([], element if element in ("bool", "int32", "int64") else np.float32)


@converts("array_write/write_to_array", "Array X I")
def write(array: Tensor, x: Tensor, index: Ints) -> Tensor:
    # An empty array does not know its elements' shape yet. For others, this checks it.
    stacked = x.like(array).reshape(array.size(0), x.sizes())
    gap = x.like(0).expand((index - array.size(0)).binary("Max", 0), x.sizes())
    parts = [stacked.slice(0, 0, index), gap, x.unsqueeze(0), stacked.slice(0, index + 1)]
    return concat(parts, 0)


@converts("array_read/read_from_array slice_array_dense/", "X I")
def read(array: Tensor, index: Tensor) -> Tensor:
    return array.gather(index.scalar())


@converts("slice_array/", "X Starts Ends")
def part(array: Tensor, starts: Ints, ends: Ints) -> Tensor:
    return array.slice(0, starts, ends)


@converts("array_pop/", "X", "Array Out")
def pop(array: Tensor, *, index: int) -> tuple[Tensor, Tensor]:
    rest = [array.slice(0, 0, index), array.slice(0, index + 1 or END)]
    return concat(rest, 0), array.gather(index)


@converts("array_length/lod_array_length")
def length(node: Node, array: Tensor) -> Tensor:
    return node.scalar(array.size(0).scalar())


@converts("array_to_tensor/tensor_array_to_tensor", "X", "Out OutIndex")
def join(node: Node, array: Tensor, *, axis: int, use_stack: bool = False) -> tuple[Tensor, Tensor]:
    declared_as = node.results[0]
    rank = (len(declared_as.dims) if declared_as else 0) + (not use_stack)
    unsupported_if(axis and rank < 2, "joining an array whose rank the file does not give")
    axis = axis % (rank - (not use_stack)) if axis else 0
    moved = array.transpose(*range(1, axis + 1), 0, *range(axis + 1, rank)) if axis else array
    along = moved.sizes(axis + 1, axis + 2)
    sizes = along.expand(array.size(0)).cast(np.int32)
    if use_stack:
        return moved, sizes
    return moved.reshape(moved.sizes(0, axis), array.size(0) * along, moved.sizes(axis + 2)), sizes


@converts("select_input/", "Mask False True")
def select_of_two(mask: Tensor, if_false: Tensor, if_true: Tensor) -> Tensor:
    """A .json has it only if it was translated from a .pdmodel."""
    return select([if_false, if_true], mask)


@converts("/select_input", "X Mask")
def select(choices: list[Tensor], mask: Tensor) -> Tensor:
    """The two may differ in shape, so Where will not do."""
    unsupported_if(len(choices) != 2, "a choice among other than two values")
    dtype, graphs = (
        np.result_type(*[x.dtype for x in choices if not x.is_unset] or [mask.dtype]),
        [],
    )
    for x in choices:
        with mask.builder.subgraph():
            graphs.append(subgraph([], [x.cast(dtype)]))
    chosen = mask.cast(bool).scalar()
    return chosen.op("If", dtype=dtype, else_branch=graphs[0], then_branch=graphs[1])
