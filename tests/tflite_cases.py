"""A small .tflite file or more for each operator, and what LiteRT made of them.

`python tests/tflite_cases.py` records that again. It needs `ai-edge-litert`.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from tflite import ActivationFunctionType as Act
from tflite import Padding, TensorType

from clproof.regressions.tflite_files import Operator, Subgraph, Table, Tensor, written

RECORD = Path(__file__).with_name("tflite_outputs.npz")
SAME, VALID = Padding.SAME, Padding.VALID
CASES = {}
_counts = Counter()
_random = np.random.RandomState()


@dataclass(frozen=True)
class Case:
    """`steps` is how far a quantised output may be from LiteRT's, and `error` a float one."""

    subgraphs: tuple[Subgraph, ...]
    steps: int = 0
    error: float = 2e-5
    may_be_fed: tuple[int, ...] = ()
    """The constant inputs of its operator that another model might compute."""

    def forms(self):
        """Files that must all give the same outputs."""
        main, *others = self.subgraphs
        yield "plain", self.subgraphs
        if len(main.operators) == 1:
            if (turned := _behind_pools(main)) is not main:
                yield "channels first", (turned, *others)
            yield "open lengths", (_opened(turned, self.may_be_fed), *others)


def _swapped(graph, new):
    operators = [replace(x, inputs=[new.get(t, t) for t in x.inputs]) for x in graph.operators]
    return replace(graph, operators=operators)


def _behind_pools(main):
    """A pool of one pixel changes nothing, but leaves its output with channels first."""
    images = [x for x in main.inputs if len(x.shape) == 4 and (x.dtype == "float32" or x.scale)]
    if not images:
        return main
    pooled = {x: replace(x, data=None, name="") for x in images}
    options = dict.fromkeys(("stride_h", "stride_w", "filter_height", "filter_width"), 1)
    pools = [Operator("MAX_POOL_2D", [x], [y], options) for x, y in pooled.items()]
    return replace(main, operators=[*pools, *_swapped(main, pooled).operators])


def _opened(main, positions):
    """Images and sequences get any batch and size, and some constants become inputs."""
    tensors = {x for operator in main.operators for x in operator.inputs if x}
    new = {
        x: replace(
            x, fields={"shape_signature": np.int32([-1] * (len(x.shape) - 1) + [x.shape[-1]])}
        )
        for x in tensors
        if x.shape and not x.fields and (x in main.inputs or x.data is None)
    }
    inputs = [new.get(x, x) for x in main.inputs]
    inputs += [main.operators[-1].inputs[position] for position in positions]
    operators = [
        replace(x, outputs=[new.get(y, y) for y in x.outputs])
        for x in _swapped(main, new).operators
    ]
    return Subgraph(inputs, main.outputs, operators)


def litert(subgraphs, **more):
    """The outputs of its own CPU kernels."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=written(*subgraphs, **more),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        num_threads=1,
    )
    return invoked(interpreter, [x.data for x in subgraphs[0].inputs])


def invoked(interpreter, inputs):
    details = interpreter.get_input_details()
    for each, array in zip(details, inputs, strict=True):
        if tuple(each["shape"]) != array.shape:
            interpreter.resize_tensor_input(each["index"], array.shape)
    interpreter.allocate_tensors()
    for each, array in zip(details, inputs, strict=True):
        interpreter.set_tensor(each["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


@cache
def recorded():
    outputs = {name: [] for name in CASES}
    with np.load(RECORD) as arrays:
        for key in arrays:
            outputs[key.rpartition("/")[0]].append(arrays[key])
    return outputs


def assert_agrees(case, got, due, form=""):
    assert [(y.dtype, y.shape) for y in got] == [(y.dtype, y.shape) for y in due], form
    for ours, theirs in zip(got, due, strict=True):
        errors = (case.error, case.error) if theirs.dtype.kind == "f" else (0, case.steps)
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), *errors, err_msg=form)


def add(name, *subgraphs, **more):
    _counts[name] += 1
    CASES[f"{name}-{_counts[name]}"] = Case(subgraphs, **more)
    # So that a case keeps its numbers when others are added, unless it comes next.
    _random.seed(list(f"{name}{_counts[name]}".encode()))


def one(kind, *inputs, out=None, steps=0, error=2e-5, fed=(), **options):
    """A model of one operator. Arrays and lists are constants. `out` is like the first input."""
    tensors = [x if x is None or isinstance(x, Tensor) else c(x) for x in inputs]
    if out is None or isinstance(out, int):
        like = next((x for x in tensors if x.name == "fed"), tensors[0])
        out = [Tensor((), like.dtype, scale=like.scale, zero=like.zero) for _ in range(out or 1)]
    outputs = [Tensor((), x) if isinstance(x, str) else x for x in np.ravel(out)]
    named = {x: replace(x, name="") for x in tensors if x and x.name == "fed"}
    operator = Operator(kind, [named.get(x, x) for x in tensors], outputs, options)
    graph = Subgraph(list(named.values()), outputs, [operator])
    add(kind, graph, steps=steps, error=error, may_be_fed=fed)


def numbers(*shape, dtype="float32", low=-3, high=3):
    if dtype == "bool":
        return np.asarray(_random.uniform(size=shape) > 0.5)
    values = _random.uniform(low, high, shape)
    return np.asarray(values if "float" in dtype else np.floor(values)).astype(dtype)


def c(value, **more):
    array = np.asarray(value)
    if not isinstance(value, np.ndarray | np.generic):
        array = array.astype({"i": np.int32, "f": np.float32, "b": bool}[array.dtype.kind])
    return Tensor.of(array, **more)


def given(value, **more):
    return c(value, name="fed", **more)


def x(*shape, **more):
    return given(numbers(*shape, **more))


def w(*shape):
    return c(numbers(*shape, low=-1, high=1))


def q(*shape, dtype="int8", scale=0.03, zero=-7, **more):
    info = np.iinfo(dtype)
    array = numbers(*shape, dtype=dtype, low=info.min + (info.min < 0), high=info.max)
    return c(array, scale=scale, zero=zero, **({"name": "fed"} | more))


def qw(*shape, axis=None, dtype="int8", zero=0):
    scale = 0.004 if axis is None else list(np.linspace(0.002, 0.008, shape[axis]))
    return q(*shape, dtype=dtype, scale=scale, zero=zero, axis=axis or 0, name="")


def bias_for(inputs, weights, count, dtype="int32"):
    scale = np.float32(inputs.scale) * np.float32(weights.scale)
    return c(numbers(count, dtype=dtype, low=-9000, high=9000), scale=scale.tolist())


def qy(dtype="int8", scale=0.06, zero=5):
    return Tensor((), dtype, scale=scale, zero=zero)


def state(*shape, **more):
    return Tensor(shape, fields={"is_variable": True}, **more)


IMAGE = 2, 3, 4, 5
_random.seed(0)

# Elementwise
for kind in [
    "ABS",
    "CEIL",
    "COS",
    "ELU",
    "EXP",
    "FLOOR",
    "HARD_SWISH",
    "LOGISTIC",
    "NEG",
    "RELU",
    "RELU6",
    "RELU_0_TO_1",
    "RELU_N1_TO_1",
    "SIGN",
    "SIN",
    "SQUARE",
    "TANH",
    "ZEROS_LIKE",
    "L2_NORMALIZATION",
    "LOG_SOFTMAX",
]:
    one(kind, x(1, 2, 3, 4, low=-8, high=8))
for kind in ("LOG", "RSQRT", "SQRT"):
    one(kind, x(7, low=0.1))
one("L2_NORMALIZATION", given([[0.0, 0.0], [1e-8, 0.0]]))
one("ROUND", given([-2.5, -0.5, 0.5, 1.5, 2.5, 0.7]))
one("GELU", x(9), approximate=False)
one("GELU", x(9), approximate=True)
one("LEAKY_RELU", x(9), alpha=0.3)
one("FAKE_QUANT", x(40), min=-1.1, max=2.0, num_bits=6)
one(
    "BUCKETIZE",
    given([[-5.0, 0.0, 0.5], [1.0, 2.0, 9.0]]),
    out="int32",
    boundaries=np.float32([0, 1, 3]),
)
for activation in (Act.NONE, Act.RELU, Act.RELU_N1_TO_1, Act.RELU6):
    one("ADD", x(1, 2, 3, 4, high=9), w(4), fused_activation_function=activation)
one("ADD", x(*IMAGE), x(4, 1), fused_activation_function=Act.NONE)
one("ADD", x(6, dtype="int32", high=9), 1, fused_activation_function=Act.RELU6)
one("SUB", w(3, 1, 1), x(*IMAGE), fused_activation_function=Act.RELU)
one("SUB", x(1, 2, 2, 3), w(2, 1, 1, 1, 3), fused_activation_function=Act.NONE)
one("MUL", x(*IMAGE), x(2, 1, 1, 5), fused_activation_function=Act.NONE)
one("DIV", x(2, 3), 0.7, fused_activation_function=Act.NONE)
for kind in ("FLOOR_DIV", "FLOOR_MOD"):
    one(kind, given([7.5, -7.5, 7.5, -7.5, 4.0, -4.0]), [2.0, 2.0, -2.0, -2.0, -2.0, 2.0])
    one(kind, given([7, -7, 7, -7, 4, -4]), [2, 2, -2, -2, -2, 2])
one("DIV", given([7, -7, 7, -7]), [2, 2, -2, -2], fused_activation_function=Act.NONE)
for kind in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"):
    one(kind, x(1, 2, 2, 3), w(3))
one("POW", x(5, low=0.1), w(5))
one("ATAN2", given([1.0, 1.0, -1.0, -1.0, 0.0, 0.0, 2.0, 0.0]), given([2.0, -2.0] * 3 + [0.0] * 2))
one("PRELU", x(*IMAGE), w(1, 1, 5))
one("PRELU", x(*IMAGE), w(3, 4, 5))
one("ADD_N", x(2, 3), x(2, 3), x(2, 3))
one("BITWISE_XOR", x(6, dtype="int32", high=99), [5, 6, 7, -1, 0, 12])
for kind in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
    one(kind, x(3, 4, dtype="int32"), [-1, 0, 1, 2], out="bool")
one("LESS", q(12), q(12, scale=0.01, zero=30), out="bool")
one("LOGICAL_AND", x(8, dtype="bool"), x(8, dtype="bool"))
one("LOGICAL_OR", x(8, dtype="bool"), x(8, dtype="bool"))
one("LOGICAL_NOT", x(8, dtype="bool"))
one("SELECT", given([True, False, True]), x(3, 3), x(3, 3), out="float32")
one("SELECT", x(3, 3, dtype="bool"), x(3, 3), x(3, 3), out="float32")
one("SELECT_V2", [True, False, True], x(1, 2, 3, 3), 0.5)
for source, target in (
    ("float32", "int32"),
    ("int32", "float32"),
    ("float32", "bool"),
    ("bool", "int64"),
):
    one("CAST", x(1, 2, 2, 3, dtype=source), out=target)
one("CAST", q(9, dtype="uint8", zero=100), out="float32")

# Quantisation
one("DEQUANTIZE", x(5, dtype="float16"), out="float32")
one("DEQUANTIZE", numbers(5, dtype="float16"), out="float32")
one("DEQUANTIZE", q(7, dtype="uint8", zero=131), out="float32")
one("DEQUANTIZE", q(7, dtype="int16", zero=0), out="float32")
for axis in range(4):
    one("DEQUANTIZE", qw(2, 2, 2, 2, axis=axis, zero=[3, -4]), out="float32")
one("DEQUANTIZE", q(2, 3, 2, scale=[0.1, 0.2, 0.4], zero=[1, 2, 3], axis=1), out="float32")
one("DEQUANTIZE", Tensor((2, 3), "int4", np.uint8([0x8F, 0x71, 0x20]), scale=0.5), out="float32")
one("QUANTIZE", x(1, 2, 3, 4, low=-9, high=9), out=qy())
one("QUANTIZE", x(1, 2, 2, 3), out=Tensor((1, 2, 2, 3), "int8", scale=[0.1, 0.2, 0.05], axis=3))
one("QUANTIZE", q(20), out=qy("uint8", 0.03, 121))
one("QUANTIZE", q(9, dtype="int16", scale=0.001, zero=0), out=qy("int32", 0.00025, 3))
one("QUANTIZE", given(np.int32([-9000, 70, 4001]), scale=0.001, zero=0), out=qy())
one("QUANTIZE", q(20, dtype="int16", scale=0.0002, zero=0), out=qy(), steps=1)
for kind in ("ADD", "SUB", "MUL"):
    operands = q(1, 2, 3, 4), q(4, scale=0.02, zero=9, name="")
    one(kind, *operands, out=qy(), steps=1, fused_activation_function=Act.RELU)
for kind in ("HARD_SWISH", "RELU6", "ABS"):
    one(kind, q(30), out=qy(), steps=1)
one("LOGISTIC", q(30), out=qy(scale=1 / 256, zero=-128), steps=1)
one("TANH", q(30), out=qy(scale=1 / 128, zero=0), steps=1)
one("SOFTMAX", q(3, 9), out=qy(scale=1 / 256, zero=-128), steps=1, beta=1.0)
one("MEAN", q(*IMAGE), [1, 2], out=qy(scale=0.01), steps=1, keep_dims=False)
one("PAD", q(1, 2, 2, 2), [[0, 0], [1, 0], [0, 1], [0, 0]])
one("CONCATENATION", q(1, 2, 2, 2), q(1, 2, 2, 3), axis=3)
one(
    "CONCATENATION",
    q(5, dtype="uint8", zero=99),
    q(5, dtype="uint8", zero=9, scale=0.011),
    steps=1,
    axis=0,
)
one("ARG_MAX", q(*IMAGE), 3, out="int32", output_type=TensorType.INT32)


# Products
def window(padding, stride_h=1, stride_w=1, activation=Act.NONE, **more):
    strides = {"stride_h": stride_h, "stride_w": stride_w}
    return {"padding": padding, "fused_activation_function": activation, **strides, **more}


DILATED = {"dilation_h_factor": 2, "dilation_w_factor": 1}
for options in (window(SAME, 2, 2), window(VALID, 1, 2, Act.RELU6), window(SAME, 1, 4, **DILATED)):
    one("CONV_2D", x(1, 6, 7, 3), w(2, 3, 2, 3), w(2), fed=(1, 2), **options)
    one(
        "DEPTHWISE_CONV_2D",
        x(1, 6, 7, 2),
        w(1, 3, 2, 4),
        w(4),
        fed=(1,),
        depth_multiplier=2,
        **options,
    )
one("CONV_2D", x(1, 3, 3, 4), w(6, 2, 2, 2), w(6), **window(VALID))
one("DEPTHWISE_CONV_2D", x(1, 3, 3, 2), w(1, 2, 2, 6), w(6), **window(VALID))
for (dtype, axis, zero), activation in product(
    (("int8", 0, 0), ("int8", None, 0), ("uint8", None, 120)), (Act.NONE, Act.RELU6)
):
    a, y = q(2, 4, 5, 3, dtype=dtype, zero=zero - 7), qy(dtype, 0.06, zero + 5)
    b, options = qw(4, 3, 3, 3, axis=axis, dtype=dtype, zero=zero), window(SAME, 2, 2, activation)
    one("CONV_2D", a, b, bias_for(a, b, 4), out=y, steps=1, **options)
    b = qw(1, 3, 3, 6, axis=None if axis is None else 3, dtype=dtype, zero=zero)
    one("DEPTHWISE_CONV_2D", a, b, bias_for(a, b, 6), out=y, steps=1, depth_multiplier=2, **options)
    b, keeps = qw(4, 3, axis=axis, dtype=dtype, zero=zero), bool(activation)
    options = {"keep_num_dims": keeps, "fused_activation_function": activation}
    one("FULLY_CONNECTED", a, b, bias_for(a, b, 4), out=y, steps=1, **options)
a, b = q(1, 3, 3, 2, dtype="int16", scale=0.0001, zero=0), qw(3, 2, 2, 2, axis=0)
one(
    "CONV_2D", a, b, bias_for(a, b, 3, "int64"), out=qy("int16", 0.0002, 0), steps=1, **window(SAME)
)
# With 8-bit weights LiteRT's CPU kernels also round the input to 8 bits, which keeps these.
WHOLE = np.float32([127, -127, *range(-50, 50, 10)])
one("CONV_2D", given(WHOLE.reshape(1, 2, 2, 3)), qw(2, 2, 2, 3), w(2), **window(SAME))
one("FULLY_CONNECTED", given(WHOLE[None]), qw(3, 12), w(3), keep_num_dims=False)
one("FULLY_CONNECTED", given(WHOLE[None]), qw(3, 12, axis=0), None, keep_num_dims=False)
one("FULLY_CONNECTED", given(WHOLE[None]), qw(3, 12, dtype="uint8"), w(3), keep_num_dims=False)
one("CONV_2D", x(1, 3, 3, 2), qw(3, 2, 2, 2, axis=0), w(3), error=0.01, **window(SAME))
one("DEPTHWISE_CONV_2D", x(1, 3, 3, 2), qw(1, 2, 2, 2, axis=3), w(2), error=0.01, **window(SAME))
one("FULLY_CONNECTED", x(*IMAGE), w(3, 20), w(3), fed=(1,), fused_activation_function=Act.RELU)
one("FULLY_CONNECTED", x(2, 5), w(3, 5), None, keep_num_dims=False)
one("FULLY_CONNECTED", x(2, 3, 5), w(4, 5), w(4), fed=(1,), keep_num_dims=True)
for left, right in product((False, True), repeat=2):
    one("BATCH_MATMUL", x(2, 1, 3, 3), w(2, 3, 3), fed=(1,), adj_x=left, adj_y=right)
one("BATCH_MATMUL", q(2, 3, 4), q(2, 4, 2, scale=0.01), out=qy(), steps=1, adj_x=False)
for options, size in (
    (window(SAME, 2, 2), [6, 4]),
    (window(SAME, 2, 3), [5, 4]),
    (window(SAME, 4, 1, Act.RELU6), [12, 2]),
    (window(VALID, 2, 2), [7, 4]),
    (window(VALID, 2, 3), [8, 7]),
):
    one("TRANSPOSE_CONV", [1, *size, 2], w(2, 3, 2, 3), x(1, 3, 2, 3), w(2), fed=(0,), **options)
a, b = q(1, 2, 2, 3), qw(2, 3, 3, 3, axis=0)
one(
    "TRANSPOSE_CONV", [1, 4, 4, 2], b, a, bias_for(a, b, 2), out=qy(), steps=1, **window(SAME, 2, 2)
)
options = window(SAME, 2, 1, stride_d=2, dilation_d_factor=1)
one("CONV_3D", x(1, 4, 3, 2, 2), w(3, 2, 2, 2, 3), w(3), **options)
one(
    "CONV_3D_TRANSPOSE",
    [1, 4, 4, 2, 3],
    w(3, 2, 2, 3, 2),
    x(1, 2, 2, 2, 2),
    w(3),
    fed=(0,),
    **options,
)

# Images
for kind, padding in product(("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"), (SAME, VALID)):
    one(kind, x(1, 6, 5, 2), filter_height=3, filter_width=2, **window(padding, 2, 3, Act.RELU6))
one("MAX_POOL_2D", q(1, 4, 4, 2), filter_height=3, filter_width=3, **window(SAME, 2, 2))
one("AVERAGE_POOL_2D", q(1, 4, 4, 2), steps=1, filter_height=3, filter_width=3, **window(SAME))
one("LOCAL_RESPONSE_NORMALIZATION", x(1, 2, 2, 7), radius=2, bias=1.5, alpha=0.3, beta=0.75)
for kind, (corners, centres), size in product(
    ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
    ((False, False), (True, False), (False, True)),
    ([5, 8], [2, 1]),
):
    one(kind, x(1, 4, 3, 1), size, fed=(1,), align_corners=corners, half_pixel_centers=centres)
one("RESIZE_BILINEAR", q(1, 2, 2, 2), [4, 3], steps=1, half_pixel_centers=True)
one("RESIZE_NEAREST_NEIGHBOR", q(1, 2, 2, 2), [4, 4], half_pixel_centers=True)
one("DEPTH_TO_SPACE", x(1, 2, 1, 8), block_size=2)
one("SPACE_TO_DEPTH", x(1, 2, 4, 3), block_size=2)
one("SPACE_TO_BATCH_ND", x(2, 3, 4, 2), [2, 3], [[1, 0], [0, 2]], fed=(2,))
one("SPACE_TO_BATCH_ND", q(2, 5, 2), [3], [[0, 1]])
one("BATCH_TO_SPACE_ND", x(12, 2, 2, 2), [2, 3], [[1, 0], [0, 2]], fed=(2,))
one("BATCH_TO_SPACE_ND", x(6, 2, 2), [3], [[1, 1]])

# Movement
for shape in ([2, -1], [2, 12, 5], [-1, 2, 3, 2, 5], [1, 24, 5], [2, 5, 4, 3]):
    one("RESHAPE", x(*IMAGE), shape, fed=(1,))
one("RESHAPE", x(2, 3), new_shape=np.int32([3, -1]))
one("RESHAPE", x(1, 1), new_shape=np.int32([0]))
one("RESHAPE", x(1), np.int32([]))
for axis in (0, 1, 3, 4, -1, -2):
    one("EXPAND_DIMS", x(1, 2, 3, 2), axis, fed=(1,))
for axes in ([], [1], [1, -2], [0]):
    one("SQUEEZE", x(1, 1, 1, 3), squeeze_dims=np.int32(axes))
one("SQUEEZE", x(2, 1, 3, 4), squeeze_dims=np.int32([-3]))
for perm in ([0, 3, 1, 2], [0, 2, 3, 1], [0, 1, 2, 3], [3, 0, 2, 1]):
    one("TRANSPOSE", x(2, 2, 3, 2), perm)
one("CONCATENATION", x(1, 2, 2, 2), w(1, 2, 2, 1), x(1, 2, 2, 3), axis=-1)
one("CONCATENATION", x(1, 2, 2, 2), x(1, 1, 2, 2), axis=1)
for axis in (0, -1):
    one("PACK", x(2, 3), w(2, 3), axis=axis, values_count=2)
    one("UNPACK", x(2, 3, 1, 2), out=2, axis=axis, num=2)
    one("SPLIT", axis, x(2, 1, 3, 4), out=2, num_splits=2)
    one("SPLIT_V", x(4, 1, 2, 4), [1, -1, 1], axis, out=3, fed=(1,), num_splits=3)
one("SPLIT_V", x(2, 5), [2, 3], 1, out=2, num_splits=2)
one("SLICE", x(*IMAGE), [1, 0, 1, 2], [1, -1, 2, -1], fed=(1, 2))
for begin, end, strides, masks in (
    ([0, 1, 3, 1], [1, 9, 0, -1], [1, 1, -2, 2], {"begin_mask": 0}),
    ([1, 1, 1, 1], [1, 2, 1, 1], [1, 1, -1, -2], {"begin_mask": 5, "end_mask": 13}),
    ([-1, 1, 0], [0, 2, 2], [1, 1, 1], {"shrink_axis_mask": 3}),
    ([1, 0, -2], [2, 0, 5], [1, 1, 1], {"ellipsis_mask": 2, "shrink_axis_mask": 4}),
    ([0, 1, 0, 1, 0], [0, 2, 0, 3, 0], [1] * 5,
     {"ellipsis_mask": 4, "new_axis_mask": 17, "shrink_axis_mask": 2}),
    ([0, 3], [0, 5], [1, 1], {"ellipsis_mask": 1}),
    ([1, 1, 1, 1], [1, 2, 2, 3], [1, 1, 1, 1], {"offset": True}),
):  # fmt: skip
    one("STRIDED_SLICE", x(*IMAGE), begin, end, strides, fed=(1, 2), **masks)
PADS = [[0, 1], [1, 0], [1, 2], [0, 1]]
one("PAD", x(1, 2, 3, 2), PADS, fed=(1,))
one("PADV2", x(1, 2, 3, 2), np.int64(PADS), [1.5], fed=(1, 2))
one("MIRROR_PAD", x(2, 2, 3, 2), PADS, fed=(1,), mode=0)
one("MIRROR_PAD", x(1, 2, 2, 2), PADS, mode=1)
one("REVERSE_V2", x(1, 2, 3, 2), [2, 3])
one("REVERSE_SEQUENCE", x(2, 4, 1, 3), [4, 2, 1], fed=(1,), seq_dim=1, batch_dim=3)
one("TILE", x(1, 2, 1, 2), [1, 2, 3, 1], fed=(1,))
one("BROADCAST_TO", x(2, 1), [2, 2, 3], fed=(1,))
one("BROADCAST_ARGS", given([2, 1, 3]), given([4, 1]))
one("FILL", [2, 3], given(1.5), fed=(0,))
one("RANGE", given(9), 2, -3, fed=(1,))
one("RANGE", given(0.5), 2.0, 0.25)
one("SHAPE", x(*IMAGE), out="int32", out_type=TensorType.INT32)
one("RANK", x(*IMAGE), out="int32")

# Indexing
one("GATHER", x(2, 2, 1, 4), [3, 0, 3], fed=(1,), axis=-1)
one("GATHER", x(2, 3, 1, 2), np.int64([[2, 0]]), axis=1)
one("GATHER", x(2, 3, 2), [[2, 0], [1, 1]], axis=1, batch_dims=1)
one("GATHER", x(2, 2, 3, 2), [[[2, 0, 1]], [[1, 1, 0]]], axis=2, batch_dims=1)
one("GATHER_ND", x(3, 2, 2), [[2, 0], [1, 1]], fed=(1,))
for table in (w(4, 3), qw(4, 3), qw(4, 3, axis=0)):
    one("EMBEDDING_LOOKUP", given([3, 0, 3]), table, out="float32")
for axis in (-1, 0, 1):
    one("ONE_HOT", given([[0, 2], [-1, 3]]), 3, 5.0, -1.0, out="float32", fed=(1,), axis=axis)
one("SCATTER_ND", [[1], [3], [1]], x(3, 2), [4, 2], fed=(0, 2))
one("SPARSE_TO_DENSE", [[0, 1], [2, 0]], [3, 2], x(2), 9.0, validate_indices=False)
one("SPARSE_TO_DENSE", [1, 3], [5], given(2.0), 0.0, validate_indices=False)
one("SEGMENT_SUM", x(4, 2), [0, 0, 1, 2], fed=(1,))
for kind in ("SUM", "PROD", "MAX", "MIN"):
    one(f"UNSORTED_SEGMENT_{kind}", x(5, 2), [2, 0, -1, 2, 0], 4, fed=(1, 2))
for start in ([0, 1, 0], [1, 9, -3]):
    one("DYNAMIC_UPDATE_SLICE", x(2, 4, 3), x(2, 2, 2), start, fed=(2,))
one("MATRIX_DIAG", x(2, 3))
one("MATRIX_SET_DIAG", x(2, 3, 2), x(2, 2))
one("WHERE", x(3, 4, dtype="bool"), out="int64")
one("UNIQUE", given([7, 3, 7, -1, 3]), out=["int32", "int32"], idx_out_type=TensorType.INT32)
BOXES = np.float32([[0, 0, 2, 2], [0, 0, 2, 2.2], [3, 3, 5, 4], [9, 9, 7, 7], [1, 1, 3, 3]])
for most in (2, 6):
    inputs = given(BOXES), given([0.6, 0.9, 0.1, 0.5, 0.7]), most, 0.5, 0.2
    one("NON_MAX_SUPPRESSION_V4", *inputs, out=["int32", "int32"], fed=(2, 3))
    one("NON_MAX_SUPPRESSION_V5", *inputs, 0.0, out=["int32", "float32", "int32"])

# Reductions
for axes, keeps in product(([1, 2], [-1], [0, 1], [2, -2]), (False, True)):
    one("MEAN", x(*IMAGE), axes, fed=(1,) * (axes != [2, -2]), keep_dims=keeps)
for kind in ("SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
    one(kind, x(*IMAGE), [1, 3], keep_dims=False)
one("SUM", x(2, 3), np.int32([]), keep_dims=False)
one("REDUCE_PROD", given([2, 3, 4]), 0, keep_dims=True)
for kind in ("REDUCE_ALL", "REDUCE_ANY"):
    one(kind, x(9, 2, dtype="bool"), 1, keep_dims=False)
one("ARG_MAX", x(*IMAGE), -1, out="int64", output_type=TensorType.INT64)
one("ARG_MIN", x(*IMAGE), [1], out="int32", output_type=TensorType.INT32)
one("SOFTMAX", x(1, 2, 2, 5), beta=1.0)
one("SOFTMAX", x(2, 5), beta=0.4)
for exclusive, reverse in ((False, False), (True, True)):
    one("CUMSUM", x(2, 4), 1, exclusive=exclusive, reverse=reverse)
one("TOPK_V2", given([[1.0, 3.0, 3.0, 0.0, 2.0]]), 3, out=["float32", "int32"], fed=(1,))


# Recurrent layers
def lstm(inputs, cells, coupled=False, peepholes=False, projection=0):
    def gates(make):
        return [None if coupled else make(), make(), make(), make()]

    peeping = [None if coupled else w(cells), w(cells), w(cells)] if peepholes else [None] * 3
    return [
        *gates(lambda: w(cells, inputs)),
        *gates(lambda: w(cells, projection or cells)),
        *peeping,
        *gates(lambda: w(cells)),
        *([w(projection, cells), w(projection)] if projection else [None, None]),
    ]


TANH = {"fused_activation_function": Act.TANH}
kind = "UNIDIRECTIONAL_SEQUENCE_LSTM"
one(kind, x(2, 5, 3), *lstm(3, 4), state(2, 4), state(2, 4), cell_clip=0.5, **TANH)
weights = lstm(3, 4, coupled=True, peepholes=True, projection=2)
one(kind, x(5, 2, 3), *weights, state(2, 2), state(2, 4), time_major=True, proj_clip=0.7, **TANH)
weights, norms = lstm(3, 4, peepholes=True), [w(4) for _ in range(4)]
one(kind, x(1, 3, 3), *weights, state(1, 4), state(1, 4), *norms, error=1e-4, **TANH)
one("LSTM", x(2, 3), *lstm(3, 4), state(2, 4), state(2, 4), **TANH)
for merges in (False, True):
    states = [state(2, 4) for _ in range(4)]
    options = {"out": 2 - merges, "merge_outputs": merges, "time_major": merges, **TANH}
    inputs = *lstm(3, 4), *lstm(3, 4), *states, *[None] * 9
    one("BIDIRECTIONAL_SEQUENCE_LSTM", x(2, 2, 3), *inputs, **options)
    inputs = [each for _ in "fb" for each in (w(4, 3), w(4, 4), w(4), state(2, 4))]
    one("BIDIRECTIONAL_SEQUENCE_RNN", x(2, 2, 3), *inputs, *[None] * 3, **options)
one("RNN", x(2, 3), w(4, 3), w(4, 4), w(4), state(2, 4), **TANH)
one("UNIDIRECTIONAL_SEQUENCE_RNN", x(2, 4, 3), w(4, 3), w(4, 4), w(4), state(2, 4), **TANH)
one(
    "SVDF",
    x(2, 3),
    w(4, 3),
    w(4, 5),
    w(2),
    state(2, 20),
    rank=2,
    fused_activation_function=Act.RELU,
)


# Models of several operators
def model(inputs, outputs, *operators):
    return Subgraph(inputs, outputs, [Operator(*each) for each in operators])


def t(*shape, dtype="float32"):
    return Tensor(shape, dtype)


for shape, size in (((2, 1, 6), [1, 8]), ((1, 3, 9), [4, 8])):
    a, spectrum = c(numbers(*shape)), t(shape[0], size[0], 5, dtype="complex64")
    flat, parts = t(shape[0] * size[0], 5, dtype="complex64"), [t() for _ in range(4)]
    kinds = "COMPLEX_ABS", "REAL", "IMAG", "CAST"
    add("RFFT2D", model(
        [a], parts, ("RFFT2D", [a, c(size)], [spectrum]),
        ("RESHAPE", [spectrum, c([-1, 5])], [flat]),
        *((kind, [flat], [y]) for kind, y in zip(kinds, parts, strict=True)),
    ))  # fmt: skip


def sparse(shape, values, order, blocked, *levels):
    """A level is a dense size, or segments and indices."""

    def level(each):
        if isinstance(each, int):
            return Table("DimensionMetadata", {"format": 0, "dense_size": each})
        return Table("DimensionMetadata", {
            "format": 1, "array_segments_type": 1, "array_indices_type": 3,
            "array_segments": Table("Int32Vector", {"values": np.int32(each[0])}),
            "array_indices": Table("Uint8Vector", {"values": np.uint8(each[1])}),
        })  # fmt: skip

    fields = {"traversal_order": np.int32(order), "block_map": np.int32(blocked)}
    table = Table("SparsityParameters", fields | {"dim_metadata": list(map(level, levels))})
    return Tensor(shape, values.dtype.name, values, fields={"sparsity": table})


for weights in (
    sparse((3, 4), numbers(4), [0, 1], [], 3, ([0, 2, 2, 4], [0, 3, 1, 2])),
    sparse(
        (3, 4), numbers(3, dtype="float16"), [1, 0], [], ([0, 2], [1, 3]), ([0, 1, 3], [2, 0, 1])
    ),
    sparse((4, 6), numbers(18), [0, 1, 2, 3], [0, 1], 2, ([0, 1, 3], [1, 0, 1]), 2, 3),
    sparse((2, 8), numbers(8, dtype="int8", high=99), [0, 1, 2], [1], 2, ([0, 1, 2], [1, 0]), 4),
):
    one("DENSIFY", weights)


def branch(kind):
    a, b, y = t(2, 2), t(2), t(2, 2)
    return model([a, b], [y, a], (kind, [a, b], [y], {"fused_activation_function": Act.NONE}))


for condition in ([True], False):
    test, a, results = c(condition), c(numbers(2, 2)), [t(2, 2), t(2, 2)]
    sides = {"then_subgraph_index": 1, "else_subgraph_index": 2}
    add(
        "IF",
        model([test, a], results, ("IF", [test, a, w(2)], results, sides)),
        branch("ADD"),
        branch("MUL"),
    )


def loop_tensors():
    rows = Tensor((1, 2), fields={"shape_signature": np.int32([-1, 2])})
    return [t(dtype="int32"), t(dtype="int32"), t(1, 3, 3, 2), t(2, 2, 2, 2), rows]


for turns in (0, 3):
    # It counts, convolves an image with weights that it is handed, and lengthens a list.
    given_to_test, goes_on = loop_tensors(), t(dtype="bool")
    i, most, image, weights, rows = old = loop_tensors()
    new, mean = loop_tensors(), t(1, 2)
    body = model(
        old, [new[0], most, new[2], weights, new[4]], ("ADD", [i, c(1)], [new[0]]),
        ("CONV_2D", [image, weights, w(2)], [new[2]], window(SAME)),
        ("MEAN", [new[2], c([1, 2])], [mean], {"keep_dims": False}),
        ("CONCATENATION", [rows, mean], [new[4]], {"axis": 0}),
    )  # fmt: skip
    inputs, results = (
        [c(0), c(turns), c(numbers(1, 3, 3, 2)), w(2, 2, 2, 2), w(1, 2)],
        loop_tensors(),
    )
    calls = {"cond_subgraph_index": 1, "body_subgraph_index": 2}
    test = model(given_to_test, [goes_on], ("LESS", given_to_test[:2], [goes_on]))
    add("WHILE", model(inputs[1:3], results[::2], ("WHILE", inputs, results, calls)), test, body)

a, b, results = c(numbers(2, 2)), w(2), [t(2, 2), t(2, 2)]
options = {
    "name": "odml.sum",
    "decomposition_subgraph_index": 1,
    "composite_attributes": np.uint8([0, 0, 1]),
}
add(
    "STABLEHLO_COMPOSITE",
    model([a], results[:1], ("STABLEHLO_COMPOSITE", [a, b], results, options)),
    branch("ADD"),
)

a, handles, old, new, again = c(numbers(3)), [t(dtype="resource") for _ in "ab"], t(3), t(3), t(3)
variable = {"container": "", "shared_name": "sum"}
add(
    "VAR_HANDLE",
    model(
        [a], [old, again], ("CALL_ONCE", [], [], {"init_subgraph_index": 1}),
        ("VAR_HANDLE", [], handles[:1], variable), ("READ_VARIABLE", handles[:1], [old]),
        ("ADD", [old, a], [new]), ("ASSIGN_VARIABLE", [handles[0], new], []),
        ("READ_VARIABLE", handles[:1], [again]),
    ),
    model(
        [], [], ("VAR_HANDLE", [], handles[1:], variable),
        ("ASSIGN_VARIABLE", [handles[1], w(3)], []),
    ),
)  # fmt: skip

if __name__ == "__main__":
    outputs = {name: litert(case.subgraphs) for name, case in CASES.items()}
    arrays = {f"{name}/{i}": y for name in CASES for i, y in enumerate(outputs[name])}
    np.savez_compressed(RECORD, **arrays)
