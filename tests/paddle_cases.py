"""Small programs that between them use each op of the Paddle reader. This needs Paddle.

A case is a function of static variables, and its inputs. `paddle_exports.py` saves and runs them.
"""

import numpy as np
import paddle as P
import paddle.nn.functional as F
from paddle.base.layer_helper import LayerHelper
from paddle.vision import ops as V

CASES = {}
IS_PIR = P.__version__ >= "3"
_random = np.random.default_rng(0)


class Open:
    """An input whose `axes` have any length in the file."""

    def __init__(self, array, *axes):
        self.array, self.axes = array, axes


def case(name, function, *inputs, only=None):
    if only is None or only == ("json" if IS_PIR else "pdmodel"):
        assert name not in CASES
        CASES[name] = function, inputs


def words(text):
    return text.split()


def f(*shape, low=None, high=1):
    numbers = _random.normal(0, 2, shape) if low is None else _random.uniform(low, high, shape)
    return np.asarray(numbers, np.float32)


def i(*shape, low=0, high=3, dtype="int64"):
    return np.asarray(_random.integers(low, high, shape), dtype)


def ints(*numbers, dtype="int32"):
    return np.array(numbers, dtype)


def weight(*shape, low=None):
    return constant(f(*shape, low=low) / 2)


def constant(array):
    start = P.nn.initializer.Assign(array)
    return P.static.create_parameter(array.shape, array.dtype.name, default_initializer=start)


def raw(op, inputs, outputs="Out", **attributes):
    """An op of a .pdmodel that no function of today's Paddle writes. An output is SLOT[:TYPE]."""
    helper = LayerHelper(op)
    slots = dict((*each.split(":"), "float32")[:2] for each in outputs.split())
    made = {slot: helper.create_variable_for_type_inference(t) for slot, t in slots.items()}
    helper.append_op(type=op, inputs=inputs, outputs=made, attrs=attributes)
    return [y for slot, y in made.items() if slot not in ("XShape", "MidOut", "Norm")]


def old(name, op, slots, *inputs, outputs="Out", **attributes):
    def function(*xs):
        return raw(op, dict(zip(slots.split(), xs, strict=True)), outputs, **attributes)

    case(name, function, *inputs, only="pdmodel")


def new(name, function, *inputs):
    case(name, function, *inputs, only="json")


C = P._C_ops
X, IMAGE = f(2, 3, 4), Open(f(2, 4, 7, 6), 0, 2, 3)
HALVES = np.float32([-2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 0.49, -7.7])
ODD = np.float32([np.nan, np.inf, -np.inf, 0, 1])

# Element by element.
for name in words("abs asinh atan cos cosh erf exp expm1 sign sin sinh square tan tanh"):
    case(name, getattr(P, name), X)
for name in words("acos asin atanh log log10 log1p log2 logit reciprocal rsqrt sqrt"):
    case(name, getattr(P, name), f(2, 3, low=0.1, high=0.9))
for name in ["ceil", "floor", "round", "trunc"]:
    case(name, getattr(P, name), HALVES)
for name in ["isfinite", "isinf", "isnan"]:
    case(name, getattr(P, name), ODD)
for name in words(
    "celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid "
    "log_softmax mish relu relu6 selu sigmoid silu softmax softplus softshrink softsign swish"
    " tanhshrink thresholded_relu"
):
    case(name, getattr(F, name), X * 2)
for name in words(
    "add subtract multiply divide maximum minimum remainder floor_divide equal not_equal "
    "less_than less_equal greater_than greater_equal"
):
    case(name, getattr(P, name), X.round(), f(3, 4).round() * 2 + 1)
for name in ["remainder", "floor_divide", "bitwise_and", "bitwise_or", "bitwise_xor", "divide"]:
    case(f"{name}-int", getattr(P, name), i(3, 4, low=-9, high=9), i(4, low=-2) * 2 + 1)
for name in ["logical_and", "logical_or", "logical_xor", "bitwise_and"]:
    case(f"{name}-bool", getattr(P, name), X > 0, f(4) > 0)
case("not", lambda x, n: [P.logical_not(x), P.bitwise_not(n)], X.round(), i(4))
case("fmax", lambda x, y: [P.fmax(x, y), P.fmin(x, y)], ODD, ODD[::-1].copy())
case("atan2", P.atan2, X.round(), X[::-1].round())
case("acosh", P.acosh, f(4, low=1, high=3))
case("pow", lambda x, y: [x**2, x**-0.5, P.pow(x, y)], f(5, low=0.1), f(5))
case("scale", lambda x, s: [P.scale(x, 3, 1), P.scale(x, 3, 1, False), P.scale(x, s)], X, f(1))
case("scale-int", lambda x: [x * 3 + 1, -x, x / 2], i(4))
case("clip", lambda x, t: [P.clip(x, -1, 1), P.clip(x, 0), P.clip(x, max=t)], X, f(1))
case("clip-int", lambda x: [P.clip(x, 1), P.clip(x, max=1)], i(9, low=-3, dtype="int32"))
case("cast", lambda x: [x.astype(t) for t in ("int32", "bool", "float16", "float64")], X)
case("add_n", lambda x, y: P.add_n([x, y, x]), X, X * 3)
case("where", P.where, X > 0, X, f(4))
case("masked_fill", lambda x, m: P.masked_fill(x, m, -1e4), X, f(4) > 0)
case("lerp", P.lerp, X, f(4), f(1))
case("increment", lambda x: P.increment(x + 1, 2), i(1))
case("stanh", P.stanh, X)
case("settings", lambda x: [F.gelu(x, True), F.softplus(x, 2, 3), F.elu(x, 0.3), F.celu(x, 2)], X)
case("prelu", lambda x: [F.prelu(x, weight(1)), F.prelu(x, weight(4))], IMAGE)
case("prelu-last", lambda x: F.prelu(x, weight(4), "NHWC"), f(1, 2, 3, 4))
case("maxout", lambda x: [F.maxout(x, 2), F.maxout(x, 3, -1)], f(1, 4, 2, 6))
case("dropout", lambda x: F.dropout(x, 0.3, training=False, mode="downscale_in_infer"), X)
case("dropout-upscaled", lambda x: F.dropout(x, 0.3, training=False) + 1, X)
new("swiglu", lambda x: [C.swiglu(x, None), C.swiglu(x, x + 1)], X)
new("rint", lambda x: C.rint(x), HALVES)
new("round-decimals", lambda x: P.round(x, 1), X)
old("add-axis", "elementwise_add", "X Y", X, f(3), axis=1)
old("sub-axis", "elementwise_sub", "X Y", f(2, 3), X, axis=0)
old("prelu-element", "prelu", "X Alpha", X, f(1, 3, 4), mode="element")

# Making tensors.
case("full", lambda x: [P.full([2, 3], 0.1), P.full(P.shape(x), 2**40 + 1, "int64")], Open(X, 0))
case("full-parts", lambda x, v: P.full([P.shape(x)[0], 50], v), Open(X, 0), f(1))
case("full-infinite", lambda x: x + P.full([4], -np.inf), X)
case("full_like", lambda x: [P.full_like(x, 3, "int32"), P.zeros_like(x)], Open(X, 0))
case("empty", lambda x: [P.shape(P.empty([2, 3])), P.shape(P.empty_like(x))], X)
case("assign", lambda x: [x + P.assign(X), P.assign(ints(1, 2)), P.assign(x)], X)
case("arange", lambda n: [P.arange(n), P.arange(1, n, 0.5, "float32")], ints(5, dtype="int64"))
case("linspace", lambda n: [P.linspace(-1, 2, n), P.linspace(0, 9, 4, "int32")], ints(7))
case("eye", lambda x: [x + P.eye(3, 4), P.eye(2, dtype="int32")], X)
case("shape", lambda x: [P.shape(x), P.numel(x), P.is_empty(x)], Open(X, 0))
case("random", lambda x: [P.randn(P.shape(x)).abs() < 9, P.uniform([99], min=2, max=3).floor()], X)
new("range", lambda x: x + P.range(0, 3, 1), X)
new("full-batch", lambda x: C.full_batch_size_like(x, [1, 5], P.float32, 2, 0, 0, P.CPUPlace()), X)
old("full-batch", "fill_constant_batch_size_like", "Input", X, shape=[1, 5], value=2.0, dtype=5)
old("fill_zeros_like", "fill_zeros_like", "X", X)
case("print", lambda x: P.static.Print(x, first_n=0, summarize=1) + 1, X)

# Moving elements.
case("reshape", lambda x: [x.reshape([0, -1]), x.reshape([P.shape(x)[0] * 2, 6])], Open(X, 0))
case("reshape-tensor", P.reshape, X, ints(4, 6))
case("transpose", lambda x: x.transpose([2, 0, 1]), X)
case("squeeze", lambda x: [x.squeeze(), x.squeeze([0, 1]), x.squeeze(-2)], f(1, 3, 1, 2))
case("unsqueeze", lambda x: [x.unsqueeze(a) for a in ([0, 2], [2, 0], [-1, -1], [1, 1])], X)
case("flatten", lambda x: [x.flatten(), x.flatten(1), x.flatten(1, -2)], IMAGE)
case("concat", lambda x: [P.concat([x, x + 1], -1), P.concat([x])], X)
case("stack", lambda x: [P.stack([x, x + 1], -1), P.stack([P.shape(x)[0]] * 2)], Open(X, 0))
case("split", lambda x: [*x.split(2, -1), *x.split([1, -1], 1)], Open(X, 1))
case("split-tensor", lambda x, n: x.split([n, -1], 2), X, ints(3))
case("unbind", lambda x: [*x.unbind(1), *P.unstack(x, -1)], X)
case("expand", lambda x: [x.expand([2, -1, 4]), x.expand([P.shape(x)[0], 3, 2])], f(3, 1))
case("expand_as", P.expand_as, f(3, 1), X)
case("broadcast_tensors", lambda x, y: P.broadcast_tensors([x, y]), f(3, 1), f(2, 1, 4))
case("meshgrid", P.meshgrid, f(3), f(4))
case("tile", lambda x, n: [x.tile([2]), x.tile([2, 1, 1, 2]), x.tile([n, 2, 1])], X, ints(2))
case("repeat", lambda x, n: [x.repeat_interleave(k, 1) for k in (2, n)], X, ints(2, 0, 1))
case("flip", lambda x: x.flip([0, -1]), X)
case("roll", lambda x: [x.roll(5), x.roll([-1, 7], [1, 2]), x.roll(0, 0)], Open(X, 1))
case("triangles", lambda x: [P.tril(x, -1), P.triu(x, 1)], X)
case("pad", lambda x: F.pad(x, [0, 1, 2, 0, 1, 3], value=2), X)
for mode in ("constant", "reflect", "replicate", "circular"):
    case(f"pad-{mode}", lambda x, mode=mode: F.pad(x, [1, 2, 3, 0], mode, 0), IMAGE)
case("pad-last", lambda x, p: F.pad(x, p, value=1, data_format="NHWC"), IMAGE, ints(1, 2, 3, 0))
for layout in ("NCHW", "NHWC"):
    for name in ("pixel_shuffle", "pixel_unshuffle", "channel_shuffle"):
        case(f"{name}-{layout}", lambda x, n=name, a=layout: getattr(F, n)(x, 2, a), f(2, 8, 4, 8))
    case(
        f"shift-{layout}",
        lambda x, a=layout: F.temporal_shift(x, 3, 0.25, data_format=a),
        f(6, 7, 2, 7),
    )
old("shuffle_channel", "shuffle_channel", "X", f(1, 6, 2, 2), group=2)
new("shuffle_channel", lambda x: C.shuffle_channel(x, 2), f(1, 6, 2, 2))
old("flatten2", "flatten2", "X", X, outputs="Out XShape", axis=2)
old("expand-old", "expand", "X", X, expand_times=[2, 1, 2])
old("reverse", "reverse", "X", X, axis=[1])

# Indexing.
case(
    "slices",
    lambda x: [x[0], x[-1, 1:], x[..., ::2], x[:, ::-1], x[0, 1, 2], x[:, None, -1]],
    Open(X, 0, 1),
)
case("slice-tensor", lambda x, n: [x[n], x[:, n:], P.slice(x, [2], [n], [99])], X, np.int64(-1))
case("strided_slice", lambda x: P.strided_slice(x, [1, 2], [2, -1], [0, 1], [-1, -2]), X)
case("slices-empty", lambda x: [P.slice(x, [1], [-1], [0]), x[:, 2:-1:-1]], X, only="json")
case("crop", lambda x: P.crop(x, [1, -1, 2], [1, 1, 1]), X)


def _set(x, *changes):
    x = x + 0
    for index, value in changes:
        x = P.static.setitem(x, index, value)
    return x


case("set_value", lambda x: _set(x, (np.s_[:, 1], 7), (np.s_[-1, :, ::2], -1)), Open(X, 0))
case("set_value-tensor", lambda x, y, n: _set(x, (np.s_[:, n], y)), X, f(2, 4), np.int64(1))
case("set_value-reversed", lambda x, y: _set(x, (np.s_[None, 1, 2:0:-1], y)), X, f(2, 1))
case("set-mask", lambda x: _set(x, (x > 0, 0.5)), X)
case("set-indices", lambda x, n, y: _set(x, (np.s_[n, n], y)), X, ints(1, 0), f(2, 4))
case("index_put", lambda x, m, y: P.index_put(x, [m], y, True), X, f(2, 3) > 0, f(4))
case("advanced", lambda x, n: [x[n], x[:, n, n], x[x > 0]], X, ints(1, 0, 1, dtype="int64"))
case("gather", lambda x, n, m: [P.gather(x, n, 1), P.gather(x, m, 2)], X, i(5), i(2, 1))
case("index_select", lambda x, n: P.index_select(x, n, -1), X, i(5))
case("gather_nd", P.gather_nd, X, i(3, 2, high=2, dtype="int32"))
case("take_along_axis", lambda x, n: P.take_along_axis(x, n, 1), X, i(2, 5, 4))
case("index_sample", P.index_sample, f(2, 4), i(2, 5))
for how in ("assign", "add", "mul", "amax"):
    case(
        f"put-{how}",
        lambda x, n, y, how=how: P.put_along_axis(x, n, y, 1, how),
        X,
        i(2, 1, 4),
        f(2, 1, 4),
    )
case("scatter", P.scatter, f(4, 3), ints(2, 0), f(2, 3))
case("scatter-sums", lambda *xs: P.scatter(*xs, overwrite=False), f(4, 3), ints(2, 0, 2), f(3, 3))
case("scatter_nd_add", P.scatter_nd_add, X, i(5, 2, high=2), f(5, 4))
case("index_add", lambda x, n, y: P.index_add(x, n, 1, y), X, ints(2, 2), f(2, 2, 4))
case("nonzero", lambda x: [P.nonzero(x > 0), P.masked_select(x, x > 1)], X)
case("embedding", lambda n: [F.embedding(n, weight(3, 4), p) for p in (None, 1)], i(2, 5))
case("one_hot", lambda n: F.one_hot(n, 4), i(2, 3))
case("sequence_mask", lambda n: [F.sequence_mask(n), F.sequence_mask(n, 5, "float32")], i(2, 3))
case(
    "searchsorted",
    lambda x, y: [P.searchsorted(x, y, right=r) for r in (False, True)],
    np.sort(X).round(),
    X.round(),
)
old("lookup_table", "lookup_table", "Ids W", i(2, 3, 1), f(3, 4), padding_idx=0)
case(
    "diagonals",
    lambda x: [x.diagonal(1, 2, 1), P.diag(x[0], -1), *(P.diag(x[0, 0], k, 2) for k in (1, -2))],
    X,
)
old("partial_sum", "partial_sum", "X", X[0], start_index=1, length=2)
old("partial_concat", "partial_concat", "X", X[0], start_index=-3, length=-1)
new("fill", lambda x: C.fill(x + 1, 3), X)

# Reductions.
for name in ["sum", "mean", "max", "min", "amax", "amin", "prod", "logsumexp"]:
    reduction = getattr(P, name)
    case(name, lambda x, r=reduction: [r(x), r(x, [0, -1]), r(x, 1, keepdim=True)], X)
case("sum-whole", lambda x, n: [x.sum(1), n.sum()], X > 0, i(4, dtype="int32"))
case("all", lambda x: [P.all(x), P.all(x, 1), P.any(x, -1, True)], X > 0)
case("variance", lambda x: [x.var(), x.std(1, unbiased=False, keepdim=True)], X)
case("norms", lambda x: [P.linalg.norm(x, p, 1) for p in (0, 1, 2, 3, np.inf, -np.inf)], X.round())
new("variance-op", lambda x: [op(x, [1], False, True, 1.0) for op in (C.var, C.std)], X)
case("frobenius", lambda x: [P.linalg.norm(x), P.linalg.norm(x, "fro", [1, 2])], X)
case("dist", P.dist, X, f(4))
case("argmax", lambda x: [x.argmax(), x.argmin(1, True, "int32"), x.argmax(keepdim=True)], X)
case("topk", lambda x, k: [*x.topk(2), *x.topk(k, 1, False)], X, ints(2))
case("sort", lambda x: [x.sort(1), x.argsort(descending=True)], X)
case("cumsum", lambda x, n: [x.cumsum(), x.cumsum(1), n.cumsum(0)], X, i(4, dtype="int32"))
old("mean-old", "mean", "X", X)
new("mean_all", lambda x: C.mean_all(x), X)
old("top_k-old", "top_k", "X", X, outputs="Out Indices:int64", k=2)
case("kthvalue", lambda x: [*x.kthvalue(2), *x.kthvalue(3, 1, True)], X)
case("unique", lambda x: P.unique(x, True, True, True), i(9))

# Products.
case(
    "matmul",
    lambda x, y: [x @ weight(4, 5), P.matmul(x, x, True), P.matmul(x, y, False, True)],
    X,
    f(4),
)
case(
    "products",
    lambda x, y: [P.bmm(x, x.transpose([0, 2, 1])), P.mv(x[0], y), P.dot(y, y), P.dot(x[0], x[1])],
    X,
    f(4),
)
case("linear", lambda x: F.linear(x, weight(4, 5), weight(5)), X)
new("linear_v2", lambda x: C.linear_v2(x, weight(5, 4), weight(5), True), X)
case("addmm", lambda c, x, y: P.addmm(c, x, y, 0.5, 2.0), f(2, 4), f(2, 3), f(3, 4))
case("einsum", lambda x: P.einsum("bij,bkj->bik", x, x + 1), X)
old("mul", "mul", "X Y", X, f(12, 5), x_num_col_dims=1)
old("matmul-old", "matmul", "X Y", X, X, transpose_Y=True, alpha=0.5)
old("fc", "fc", "Input W Bias", X, f(4, 5), f(5), in_num_col_dims=2, activation_type="relu")

# Convolutions and pools.
for name, settings in {
    "plain": {"padding": 1},
    "uneven": {"padding": [0, 1, 2, 1], "stride": [2, 1], "dilation": [1, 2]},
    "same": {"padding": "SAME", "stride": 2},
    "valid": {"padding": "VALID"},
}.items():
    case(
        f"conv-{name}",
        lambda x, s=settings: F.conv2d(x, weight(6, 2, 3, 2), weight(6), groups=2, **s),
        IMAGE,
    )
    case(
        f"transposed-{name}",
        lambda x, s=settings: F.conv2d_transpose(x, weight(4, 3, 3, 2), groups=2, **s),
        IMAGE,
    )
case("conv-last", lambda x: F.conv2d(x, weight(3, 6, 2, 2), data_format="NHWC"), f(1, 4, 5, 6))
case(
    "depthwise",
    lambda x: [op(x, weight(4, 1, 3, 3), groups=4) for op in (F.conv2d, F.conv2d_transpose)],
    IMAGE,
)
case(
    "conv1d",
    lambda x: [op(x, weight(3, 3, 2), stride=2) for op in (F.conv1d, F.conv1d_transpose)],
    X,
)
case(
    "conv3d",
    lambda x: [
        op(x, weight(2, 2, 2, 1, 3), padding=[1, 0, 1]) for op in (F.conv3d, F.conv3d_transpose)
    ],
    f(1, 2, 3, 4, 5),
)
case(
    "transposed-sized",
    lambda x: [
        F.conv2d_transpose(x, weight(4, 2, 3, 3), stride=2, **s)
        for s in ({"output_size": [16, 13]}, {"output_padding": 1})
    ],
    f(1, 4, 7, 6),
)
case("unfold", lambda x: F.unfold(x, [3, 2], [2, 1], [1, 0, 2, 1], [1, 2]), IMAGE)
case("fold", lambda x: F.fold(x, [4, 5], 2, 1, [1, 0]), f(2, 8, 20))
case(
    "deformable",
    lambda x, o, m: [
        V.deform_conv2d(x, o, weight(6, 2, 3, 2), None, [2, 1], 1, 1, 2, 2, mask)
        for mask in (m, None)
    ],
    f(2, 4, 7, 6),
    f(2, 24, 4, 7),
    f(2, 12, 4, 7, low=0),
)
for name, settings in {
    "plain": {"kernel_size": 2},
    "padded": {"kernel_size": 3, "stride": 2, "padding": 1},
    "ceil": {"kernel_size": 3, "stride": 2, "padding": [1, 0], "ceil_mode": True},
    "same": {"kernel_size": [3, 2], "stride": 2, "padding": "SAME"},
    "last": {"kernel_size": 2, "data_format": "NHWC"},
}.items():
    case(
        f"pool-{name}",
        lambda x, s=settings: [
            F.max_pool2d(x, **s),
            *(F.avg_pool2d(x, exclusive=e, **s) for e in (True, False)),
        ],
        IMAGE,
    )
case("pool-beyond", lambda x: P.shape(F.max_pool2d(x, 2, 2, 1, ceil_mode=True)), IMAGE)
case(
    "pool3d",
    lambda x: [
        F.max_pool3d(x, 2),
        F.adaptive_avg_pool3d(x, [2, 3, 1]),
        F.adaptive_max_pool3d(x, 2),
    ],
    f(1, 2, 3, 4, 5),
)
for name, x in {"open": IMAGE, "fixed": f(1, 2, 6, 12)}.items():
    case(
        f"adaptive-{name}",
        lambda x: [
            op(x, s)
            for op in (F.adaptive_avg_pool2d, F.adaptive_max_pool2d)
            for s in (1, [3, 4], [5, 9])
        ],
        x,
    )
case(
    "unpool",
    lambda x: [*(pooled := F.max_pool2d(x, 2, return_mask=True)), F.max_unpool2d(*pooled, 2)],
    f(2, 3, 4, 6),
)

# Normalisations.
for layout in ("NCHW", "NHWC"):
    case(
        f"batch_norm-{layout}",
        lambda x, a=layout: F.batch_norm(
            x, weight(4), weight(4, low=0.1), weight(4), weight(4), data_format=a
        ),
        f(2, 4, 3, 4),
    )
    case(
        f"group_norm-{layout}",
        lambda x, a=layout: [
            P.nn.GroupNorm(2, 4, 1e-3, weight_attr=w, bias_attr=w, data_format=a)(x)
            for w in (False, P.nn.initializer.Normal())
        ],
        f(2, 4, 3, 4),
    )
    old(
        f"affine_channel-{layout}",
        "affine_channel",
        "X Scale Bias",
        f(2, 4, 3, 4),
        f(4),
        f(4),
        data_layout=layout,
    )
case(
    "batch_norm-rows",
    lambda x: F.batch_norm(x, weight(4), weight(4, low=0.1), weight(4), weight(4)),
    f(3, 4),
)
case(
    "instance_norm",
    lambda x: [F.instance_norm(x, weight=w, bias=w) for w in (None, weight(4))],
    IMAGE,
)
case(
    "layer_norm", lambda x: [F.layer_norm(x, 4), F.layer_norm(x, [3, 4], weight(12), weight(12))], X
)
case("normalize", lambda x: [F.normalize(x), F.local_response_norm(x, 3)], f(2, 4, 3, 4))
old("norm", "norm", "X", X, outputs="Out Norm", axis=1, epsilon=0.1)
new("norm", lambda x: C.norm(x, 1, 0.1, False)[0], X)
old("lrn", "lrn", "X", f(1, 7, 2, 2), outputs="Out MidOut", n=5, k=2.0, alpha=0.1, beta=0.75)
case(
    "cross_entropy",
    lambda x, n: [
        *F.softmax_with_cross_entropy(x, n, ignore_index=1, return_softmax=True),
        F.softmax_with_cross_entropy(x, F.softmax(-x), True),
    ],
    X,
    i(2, 3, 1),
)

# Resampling.
for mode, corners, shift in [
    ("nearest", False, 0),
    ("bilinear", False, 0),
    ("bilinear", False, 1),
    ("bilinear", True, 0),
    ("bicubic", False, 0),
    ("bicubic", True, 0),
]:
    case(
        f"{mode}-{corners}-{shift}",
        lambda x, n, s=(mode, corners, shift): [
            F.interpolate(x, size, scale, *s)
            for size, scale in [([9, 4], None), (None, [2, 1.7]), (n, None), ([n[0], 5], None)]
        ],
        IMAGE,
        ints(5, 11),
    )
case("bilinear-single", lambda x: F.interpolate(x, [1, 3], mode="bilinear"), IMAGE)
case("linear_interp", lambda x: F.interpolate(x, [7], mode="linear", data_format="NCW"), X)
case(
    "trilinear",
    lambda x: F.interpolate(x, None, 2, "trilinear", data_format="NDHWC"),
    f(1, 2, 3, 4, 2),
)
case("resize-scale", lambda x, s: F.interpolate(x, None, s), IMAGE, np.float32([2]))
old(
    "nearest-corners",
    "nearest_interp_v2",
    "X",
    f(1, 2, 4, 5),
    out_h=7,
    out_w=8,
    align_corners=True,
    interp_method="nearest",
)
for method in ("nearest", "bilinear"):
    old(
        f"{method}-old",
        f"{method}_interp",
        "X",
        f(1, 2, 4, 5),
        scale=1.7,
        align_corners=False,
        interp_method=method,
    )
for mode, border in [("bilinear", "zeros"), ("nearest", "border"), ("bilinear", "reflection")]:
    case(
        f"grid_sample-{border}",
        lambda x, g, s=(mode, border): [F.grid_sample(x, g, *s, c) for c in (True, False)],
        IMAGE,
        f(2, 3, 5, 2) / 2,
    )
case(
    "affine_grid", lambda t: [F.affine_grid(t, [2, 1, 3, 4], c) for c in (True, False)], f(2, 2, 3)
)


# Recurrent layers.
def _recurrent(layer, **settings):
    def function(x, lengths):
        net = layer(4, 5, **settings)
        net.eval()
        return P.utils.flatten([net(x), net(x, sequence_length=lengths)])

    return function, Open(X, 1), ints(3, 2)


case("lstm", *_recurrent(P.nn.LSTM, num_layers=2, direction="bidirect"))
case("gru", *_recurrent(P.nn.GRU, num_layers=2))
case("rnn-tanh", *_recurrent(P.nn.SimpleRNN, direction="bidirect"))
case("rnn-relu", *_recurrent(P.nn.SimpleRNN, activation="relu"))
case(
    "viterbi",
    lambda *xs: [P.text.viterbi_decode(*xs, ends) for ends in (True, False)],
    f(3, 6, 5),
    f(5, 5),
    ints(5, 1, 3, dtype="int64"),
)

# Quantisation.
for axis, scale in ((-1, f(1, low=2, high=3)), (1, f(3, low=2, high=3))):
    for bits in (8, 4):
        settings = {"quant_axis": axis, "bit_length": bits, "outputs": "Y"}
        for op, x in (("quantize_linear", X), ("dequantize_linear", X.round())):
            old(f"{op}-{axis}-{bits}", op, "X Scale ZeroPoint", x, scale, scale * 0, **settings)


def _quantizer(x):
    scales = constant(np.float32([2, 3, 1])), constant(np.zeros(3, np.float32))
    return C.quantize_linear(x, *scales, weight(1), weight(1), 1, 8, -128, 127, 0, True, False)[0]


# For dequantize_linear in a .json, Paddle 3.3.1 runs this op's kernel, and so is no control.
new("quantize_linear", _quantizer, X)
SCALE = f(1, low=2, high=3)
for op in ("abs_max", "dequantize_abs_max"):
    old(f"fake-{op}", f"fake_quantize_{op}", "X", X, outputs="Out OutScale")
old(
    "fake-channels",
    "fake_channel_wise_quantize_dequantize_abs_max",
    "X",
    f(4, 3),
    outputs="Out OutScale",
    quant_axis=1,
)
for op in ("range_abs_max", "moving_average_abs_max", "dequantize_moving_average_abs_max"):
    case(
        f"fake-{op}",
        lambda x, s, op=op: raw(
            f"fake_quantize_{op}", {"X": x, "InScale": s}, "Out OutScale", is_test=True
        )[0],
        X,
        SCALE,
        only="pdmodel",
    )
old("fake-dequantize", "fake_dequantize_max_abs", "X Scale", X.round(), SCALE, max_range=127.0)
old("dequantize_abs_max", "dequantize_abs_max", "X Scale", X.astype("int8"), SCALE, max_range=127.0)
case(
    "fake-dequantize-channels",
    lambda x, s, t: [
        *raw(
            "fake_channel_wise_dequantize_max_abs",
            {"X": x, "Scales": [s]},
            quant_bits=[8],
            quant_axis=1,
        ),
        *raw("fake_channel_wise_dequantize_max_abs", {"X": x, "Scales": [s, t]}, quant_bits=[8, 8]),
    ],
    f(2, 3, 2, 2) * 99,
    f(3, low=0),
    SCALE,
    only="pdmodel",
)
case(
    "observer",
    lambda x: raw("moving_average_abs_max_scale", {"X": x}, "Out OutScale", is_test=True)[0],
    X,
    only="pdmodel",
)

# Audio.
case("frame", lambda x: [P.signal.frame(x, 4, 3), P.signal.frame(x.T, 4, 3, 0)], Open(f(2, 17), 1))
case(
    "rfft",
    lambda x: [
        (y := P.fft.rfft(x, axis=1, norm="ortho")).real(),
        y.imag(),
        P.as_real(P.fft.fft(x)),
    ],
    f(2, 6, 5),
)
case("stft", lambda x: [(y := P.signal.stft(x, 16, 4)).abs(), P.angle(y).cos()], f(2, 64))

new("stft-op", lambda x: P.as_real(C.stft(x, weight(16), 16, 4, True, True)), f(2, 64))


# Detection.
def boxes(*shape, size=20):
    corners = f(*shape, 2, low=0, high=size / 2)
    return np.concatenate([corners, corners + f(*shape, 2, low=size / 5, high=size / 2)], -1)


SIZES = np.int32([[60, 80], [90, 70]])
case(
    "yolo_box",
    lambda x, s: V.yolo_box(x, s, [10, 13, 16, 30], 3, 0.3, 8, scale_x_y=1.05),
    Open(f(2, 16, 3, 5), 0, 2, 3),
    SIZES,
)
case(
    "yolo_box-iou",
    lambda x, s: V.yolo_box(
        x, s, [10, 13, 16, 30], 3, 0.3, 8, False, iou_aware=True, iou_aware_factor=0.4
    ),
    f(2, 18, 3, 3),
    SIZES,
)
case(
    "prior_box",
    lambda x, y: [
        *V.prior_box(x, y, [4.0, 6.0], [8.0, 9.0], [1.0, 2.0], flip=True, clip=True),
        *V.prior_box(x, y, [4.0], [8.0], [3.0], steps=[4.0, 5.0], min_max_aspect_ratios_order=True),
    ],
    IMAGE,
    f(2, 1, 30, 20),
)
case(
    "box_coder",
    lambda a, v, d: [
        V.box_coder(a, v, d, "decode_center_size"),
        V.box_coder(a, [0.1, 0.1, 0.2, 0.2], d, "decode_center_size", False, 1),
    ],
    boxes(3),
    f(3, 4, low=0),
    f(3, 3, 4),
)
case(
    "roi_align",
    lambda x, b, n: [V.roi_align(x, b, n, (2, 3), 0.4, r, a) for r, a in ((-1, True), (2, False))],
    IMAGE,
    boxes(5),
    ints(2, 3),
)
case(
    "distribute",
    lambda b, n: P.utils.flatten(V.distribute_fpn_proposals(b, 2, 5, 4, 20, rois_num=n)),
    boxes(12) * f(12, 1, low=0.3, high=6),
    ints(5, 7),
)
case("nms", lambda b, s: V.nms(b, 0.3, s), boxes(20), f(20))
for gaussian in (False, True):
    case(
        f"matrix_nms-{gaussian}",
        lambda b, s, g=gaussian: V.matrix_nms(
            b, s, 0.3, 0.2, 8 if g else -1, 15, g, 2.0, 0, g, True
        ),
        boxes(2, 20),
        f(2, 4, 20, low=0),
    )
for pixel, least in ((False, 3), (True, 3), (True, 99)):
    case(
        f"proposals-{pixel}-{least}",
        lambda *xs, p=pixel, m=least: V.generate_proposals(*xs, 30, 9, 0.5, m, 1, p, True),
        f(2, 3, 4, 5),
        f(2, 12, 4, 5) / 5,
        np.float32([[18, 20], [15, 12]]),
        boxes(4, 5, 3),
        f(4, 5, 3, 4, low=0.5),
    )


def _multiclass(b, s, n=None, **changes):
    settings = {"score_threshold": 0.3, "nms_top_k": 9, "keep_top_k": 12, "nms_threshold": 0.3}
    settings |= {"normalized": True, "nms_eta": 1.0, "background_label": -1} | changes
    if IS_PIR:
        return C.multiclass_nms3(b, s, n, *settings.values())
    inputs = {"BBoxes": b, "Scores": s} | ({} if n is None else {"RoisNum": n})
    return raw("multiclass_nms3", inputs, "Out Index:int32 NmsRoisNum:int32", **settings)


for name, changes in {
    "few": {},
    "all": {"nms_top_k": -1, "keep_top_k": -1, "normalized": False, "background_label": 1},
    "none": {"score_threshold": 2.0},
}.items():
    case(
        f"multiclass-{name}",
        lambda b, s, c=changes: _multiclass(b, s, **c),
        boxes(2, 20),
        f(2, 4, 20, low=0),
    )
    case(
        f"multiclass-regions-{name}",
        lambda *xs, c=changes: _multiclass(*xs, **c),
        boxes(30, 4),
        f(30, 4, low=0),
        ints(12, 18),
    )


# Control flow.
def _branches(x):
    w = weight(4)

    def nested():
        return P.static.nn.cond(x.max() > 99, lambda: x[:1], lambda: x - 1)

    return P.static.nn.cond(x.sum() > 0, lambda: x * w, nested)


def _loop(x, n):
    def body(at, y, kept):
        y = P.static.nn.cond(at > 0, lambda: y * 0.5 + x, lambda: y + 1)
        return at + 1, y, P.tensor.array_write(y, at, kept)

    first = P.zeros([1], "int64")
    start = [first, x, P.tensor.array_write(x, first)]
    _, y, kept = P.static.nn.while_loop(lambda at, *_: at < n, body, start)
    join = P.tensor.manipulation.tensor_array_to_tensor
    joined = [join(kept, 1, True)[0], join(kept, 0)[0], join(kept, 2)[0]]
    return [
        y,
        P.tensor.array_length(kept),
        P.tensor.array_read(kept, P.zeros([1], "int64")),
        *joined,
    ]


def _lists(x):
    """What Python's lists become."""
    kept = P.tensor.create_array("float32", [x, x + 1, x * 3])
    if not IS_PIR:
        return [kept[1], P.tensor.array_length(kept[:2])]
    return [kept[1], P.concat(kept[:2]), C.array_pop(kept, -1), P.stack(kept)]


case("lists", _lists, X)
case("assert", lambda x: (P.static.nn.control_flow.Assert(x.max() > 0), x + 1)[1], X)
case("if-then", _branches, np.abs(X))
case("if-else", _branches, -np.abs(X))
case("while", _loop, X, ints(3, dtype="int64"))
case("while-never", _loop, X, ints(0, dtype="int64"))
