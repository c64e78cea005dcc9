"""Seeded cases of onnxruntime's own ops, and what onnxruntime makes of them."""

from dataclasses import dataclass, field
from functools import partial

import ml_dtypes
import numpy as np
import onnxruntime
from onnx import helper

from clproof.reference.contrib import converters
from support import model_of

DOMAINS = {op: domain for domain, op in converters()}


@dataclass
class Case:
    op: str
    inputs: list
    attributes: dict = field(default_factory=dict)
    outputs: tuple = ("y",)
    fed: tuple = (0,)
    """The other inputs are constants."""
    steps: int = 0
    """How far a whole number may be from onnxruntime's, which rounds on the way."""
    tolerance: float = 2e-5
    control: "list[Case] | None" = None
    """For an op that onnxruntime lacks on the CPU: cases that it has, each feeding the next."""

    def model(self):
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        while not names[-1]:
            names.pop()
        domain = DOMAINS.get(self.op, "")
        node = helper.make_node(self.op, names, self.outputs, "n", None, domain, **self.attributes)
        feeds = self.feeds()
        constants = {n: x for n, x in zip(names, self.inputs, strict=False) if n and n not in feeds}
        # Models of any opset hold these ops.
        opset = 12 if self.op in DOMAINS else 21
        types = {name: (x.dtype, x.shape) for name, x in feeds.items()}
        model = model_of([node], types, filter(None, self.outputs), constants, opset)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    def feeds(self):
        given = enumerate(self.inputs)
        return {f"x{i}": np.asarray(x) for i, x in given if i in self.fed and x is not None}

    def due(self):
        if self.control:
            y = self.inputs[0]
            for step in self.control:
                step.inputs[0] = y
                (y,) = step.due()
            return [y]
        return session_of(self.model().SerializeToString()).run(None, self.feeds())

    def assert_agrees(self, outputs):
        shapes = [getattr(x, "shape", None) for x in self.inputs]
        for (name, ours), due in zip(outputs.items(), self.due(), strict=True):
            told = f"{name} of {self.op} {self.attributes} {shapes}"
            assert (ours.shape, ours.dtype) == (due.shape, due.dtype), told
            allowed = self.steps
            if due.dtype.kind == "f":
                allowed = self.tolerance * max(np.abs(due).max(initial=0), 1)
            np.testing.assert_allclose(ours.astype(float), due, 0, allowed, False, told)


def session_of(model, level="ORT_DISABLE_ALL", saved_to=""):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(saved_to)
    return onnxruntime.InferenceSession(model, options)


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def n(self, low=1, high=4):
        return int(self.random.integers(low, high + 1))

    def of(self, *choices):
        return choices[self.n(0, len(choices) - 1)]

    def maybe(self, value):
        return self.of(value, None)

    def flag(self):
        return self.n(0, 1)

    def floats(self, *shape):
        return np.asarray(self.random.standard_normal(shape), np.float32)

    def wholes(self, low, high, *shape, dtype=np.int32):
        return np.asarray(self.random.integers(low, high + 1, shape), dtype)

    def bytes(self, dtype, *shape):
        """Signed ones have 7 bits, since onnxruntime may add pairs of products in 16 bits."""
        return self.wholes(*((-63, 63) if dtype == np.int8 else (0, 255)), *shape, dtype=dtype)

    def scales(self, *shape, typical=0.02):
        return np.asarray(typical * self.random.uniform(0.5, 2, shape), np.float32)

    def quantized(self, dtype, *shape):
        return [self.bytes(dtype, *shape), self.scales(), self.bytes(dtype)]


def _fused_conv(d):
    activation, parameters = d.of(
        *((name, None) for name in ("Relu", "Sigmoid", "Tanh")),
        *(("LeakyRelu", [0.3]), ("Clip", [-0.5, 2.0]), ("HardSigmoid", [0.3, 0.4])),
    )
    group = d.n(1, 2)
    inputs = [d.floats(2, 2 * group, 5, 5), d.floats(4, 2, 3, 3), d.maybe(d.floats(4))]
    attributes = {"activation": activation, "activation_params": parameters, "group": group}
    attributes |= {"strides": [2, 1]} | d.of({"pads": [1] * 4}, {"auto_pad": "SAME_UPPER"})
    return [*inputs, d.maybe(d.floats(2, 4, 3, 5))], attributes


def _fused_gemm(d):
    activation, names = d.of(
        *((name, []) for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")),
        *((name, ["alpha"]) for name in ("Elu", "LeakyRelu", "ThresholdedRelu")),
        *(("HardSigmoid", ["alpha", "beta"]), ("Selu", ["alpha", "gamma"])),
    )
    attributes = {f"activation_{name}": 0.3 + i for i, name in enumerate(names)}
    attributes |= {"activation": activation, "transA": d.flag(), "transB": d.flag()}
    inputs = [d.floats(3, 3), d.floats(3, 3), d.maybe(d.floats(3))]
    return inputs, attributes | {"alpha": 0.5, "beta": 2.0}


def _fused_matmul(d, batches=True):
    rank, names = d.n(2, 4), ["transA", "transB"]
    names += ["transBatchA", "transBatchB"] * (batches and rank > 2)
    attributes = {name: d.flag() for name in names} | {"alpha": d.of(1.0, 0.25)}
    return [d.floats(*[3] * rank), d.floats(*[3] * rank)], attributes


def _norm(d, parameters):
    x, axis = d.floats(2, 3, 8), d.of(-1, 1, 2)
    given = [d.floats(*x.shape[axis:]) for _ in range(parameters)]
    outputs = ("y", "mean", "inverse") if parameters == 2 and d.flag() else ("y",)
    return [x, *given], {"axis": axis, "epsilon": d.maybe(0.1), "stash_type": 1}, outputs


def _skip_norm(d, optional):
    skip = d.floats(*d.of((2, 3, 8), (1, 3, 8), (3, 8)))
    inputs = [
        d.floats(2, 3, 8),
        skip,
        d.floats(8),
        *(d.maybe(d.floats(8)) for _ in range(optional)),
    ]
    return inputs, {"epsilon": d.maybe(0.1)}, d.of(("y",), ("y", "", "", "sum")), (0, 1)


def _embed(d):
    segmented, mask = d.flag(), d.maybe(d.wholes(0, 1, 2, 3))
    inputs = [d.wholes(0, 9, 2, 3), d.wholes(0, 1, 2, 3) if segmented else None]
    inputs += [d.floats(10, 8), d.floats(5, 8), d.floats(2, 8) if segmented else None]
    inputs += [d.floats(8), d.floats(8), mask, d.maybe(d.wholes(0, 4, d.n(1, 2), 3))]
    return inputs, {"epsilon": d.maybe(0.1)}, ("y", "lengths", "sum")[: d.n(2, 3)], (0, 1, 7, 8)


def _quantized_embed(d):
    tables = [d.quantized(np.uint8, *shape) for shape in ((10, 8), (5, 8), (2, 8), (8,), (8,))]
    ids = [d.wholes(0, 9, 2, 3), d.wholes(0, 1, 2, 3)]
    if d.flag():
        ids[1], tables[2] = None, [None] * 3
    values, scales, zeros = zip(*tables, strict=True)
    mask = d.maybe(d.wholes(0, 1, 2, 3))
    return [*ids, *values, mask, *scales, *zeros], {}, ("y", "lengths"), (0, 1, 7)


def _mask(d, batch, steps, total, starts=True):
    """Each row sees its first key. With none, a score is lost in the rounding of the mask."""
    raw = d.wholes(0, 1, *d.of((batch, total), (batch, steps, total)))
    raw[..., 0] = 1
    ends = d.wholes(1, total, batch)
    return d.of(None, raw, raw, ends, np.concatenate([ends, ends // 2]) if starts else ends)


def _attention_attributes(d, heads):
    attributes = {"num_heads": heads, "scale": d.maybe(0.2), "unidirectional": d.flag()}
    return attributes | {
        "mask_filter_value": None if attributes["unidirectional"] else d.maybe(-3.0)
    }


def _attention(d):
    batch, steps, heads, past = d.n(1, 3), d.n(), d.n(1, 3), d.of(0, 0, 2)
    sizes = [4 * heads, 4 * heads, (4 if past else d.of(4, 2)) * heads]
    attributes = _attention_attributes(d, heads)
    attributes["qkv_hidden_sizes"] = d.maybe(sizes) if sizes[0] == sizes[2] else sizes
    inputs = [d.floats(batch, steps, 6), d.floats(6, sum(sizes)) / 3, d.floats(sum(sizes))]
    inputs.append(_mask(d, batch, steps, past + steps, not attributes["unidirectional"]))
    if past:
        return [*inputs, d.floats(2, batch, heads, past, 4)], attributes, ("y", "kv"), (0, 3, 4)
    bias = d.maybe(d.floats(d.of(1, batch), d.of(1, heads), steps, steps))
    return [*inputs, None, bias], attributes, ("y",), (0, 3, 5)


def _quantized_attention(d):
    batch, steps, heads, past, dtype = d.n(1, 3), d.n(), d.n(1, 3), d.of(0, 2), np.int8
    attributes, each = _attention_attributes(d, heads), d.of((), (12 * heads,))
    mask = _mask(d, batch, steps, past + steps, not attributes["unidirectional"])
    inputs = [d.bytes(np.uint8, batch, steps, 6), d.bytes(dtype, 6, 12 * heads)]
    inputs += [d.floats(12 * heads), d.scales(typical=0.005), d.scales(*each), mask]
    inputs += [d.bytes(np.uint8), d.bytes(dtype, *each)]
    inputs.append(d.floats(2, batch, heads, past, 4) if past else None)
    return inputs, attributes, ("y", "kv")[: 1 + bool(past)], (0, 3, 5, 6, 8)


def _multi_head(d):
    batch, steps, heads, form = d.n(1, 3), d.n(), d.n(1, 3), d.of("self", "past", "cross", "split")
    keys, past = steps if form in ("self", "past") else d.n(), 2 * (form == "past")
    attributes = _attention_attributes(d, heads) if keys == steps else {"num_heads": heads}
    shape = (batch, heads, keys, 4) if form == "split" else (batch, keys, 4 * heads)
    inputs = [d.floats(batch, steps, 4 * heads), d.floats(*shape), d.floats(*shape)]
    inputs += [d.maybe(d.floats(12 * heads)), _mask(d, batch, steps, past + keys, starts=False)]
    inputs.append(d.maybe(d.floats(d.of(1, batch), heads, steps, past + keys)))
    inputs += [d.floats(batch, heads, past, 4) if past else None for _ in "kv"]
    return inputs, attributes, ("y", "k", "v") if past else ("y",), (0, 1, 2, 4, 5, 6, 7)


def _angles(d, half):
    angles = 3 * d.floats(16, half)
    return [np.cos(angles), np.sin(angles)]


def _grouped_query(d):
    kv, size, past = d.n(1, 2), d.of(16, 32), d.of(0, 0, 3, 5)
    heads, steps = kv * d.n(1, 3), d.of(1, d.n())
    batch, total = 1 if past and steps > 1 else d.n(1, 3), past + steps
    qkv = [d.floats(batch, steps, count * size) for count in (heads, kv, kv)]
    qkv = d.of(qkv, [np.concatenate(qkv, -1), None, None])
    lasts = np.full(batch, total - 1, np.int32)
    if past and steps == 1:
        lasts[1:] = d.wholes(0, past, batch - 1)
    room = d.of(past, total + 2)
    caches = [d.floats(batch, kv, room, size) if room else None for _ in "kv"]
    for cache in caches if room else ():
        cache[:, :, past:] = np.nan
    rotary = d.flag()
    inputs = [*qkv, *caches, lasts, np.array(total, np.int32)]
    inputs += _angles(d, d.of(8, size // 2)) if rotary else [None, None]
    inputs.append(
        d.maybe(d.wholes(0, 15, batch, steps, dtype=np.int64)) if rotary and past else None
    )
    inputs += [d.maybe(d.floats(d.of(1, batch), heads, steps, total)), d.maybe(d.floats(heads))]
    attributes = {"num_heads": heads, "kv_num_heads": kv, "do_rotary": rotary}
    attributes |= {"rotary_interleaved": d.flag(), "local_window_size": d.maybe(d.n(1, 3))}
    attributes |= {"scale": d.maybe(0.1), "softcap": d.maybe(1.5), "smooth_softmax": d.maybe(1)}
    return inputs, attributes, ("y", "k", "v"), (0, 1, 2, 3, 4, 5, 6, 9, 10)


def _rotary(d):
    batch, steps, heads, dim = d.n(1, 3), d.n(), d.n(1, 3), d.of(0, 4, 8)
    x = d.floats(*d.of((batch, steps, heads * 8), (batch, heads, steps, 8)))
    positions = d.wholes(0, 9, *d.of((1,), (batch, steps)), dtype=np.int64)
    attributes = {"interleaved": d.flag(), "rotary_embedding_dim": dim}
    attributes["num_heads"] = heads if dim else d.maybe(heads)
    return [x, positions, *_angles(d, dim // 2 or 4)], attributes, ("y",), (0, 1)


def _byte_type(d):
    return d.of(np.uint8, np.int8)


def _binary(d):
    dtype = _byte_type(d)
    b = d.quantized(dtype, *d.of((2, 3, 4), (4,), (3, 1)))
    return [*d.quantized(dtype, 2, 3, 4), *b, d.scales(typical=0.05), d.maybe(d.bytes(dtype))], {}


def _unary(d, typical=0.02, **attributes):
    dtype = _byte_type(d)
    return [*d.quantized(dtype, 2, 3, 5, 4), d.scales(typical=typical), d.bytes(dtype)], attributes


def _softmax(d):
    inputs, attributes = _unary(d, opset=d.of(11, 13), axis=d.of(-1, 1, 2))
    lowest = np.array(np.iinfo(inputs[0].dtype).min, inputs[0].dtype)
    return [*inputs[:3], np.array(1 / 256, np.float32), lowest], attributes


def _average_pool(d):
    window = {"kernel_shape": [3, 2], "strides": d.maybe([2, 1]), "pads": d.maybe([1, 0, 1, 1])}
    return _unary(d, **window, channels_last=d.flag(), count_include_pad=d.flag())


def _concat(d):
    dtype = _byte_type(d)
    parts = [x for _ in range(d.n(2, 3)) for x in d.quantized(dtype, 2, 3)]
    return [d.scales(), d.bytes(dtype), *parts], {"axis": d.of(0, -1)}, ("y",), (2, 5)


def _where(d):
    dtype = _byte_type(d)
    inputs = [d.floats(2, 3) > 0, *d.quantized(dtype, 2, 3), *d.quantized(dtype, 3)]
    return [*inputs, d.scales(), d.bytes(dtype)], {}, ("y",), (0, 1)


def _weights(d, *shape):
    each = d.of((), shape[-1:])
    return d.bytes(np.int8, *shape), d.scales(*each), d.bytes(np.int8, *each)


def _dynamic_matmul(d):
    b, scale, zero = _weights(d, 6, 5)
    return [d.floats(2, 3, 6), b, scale, d.maybe(zero), d.maybe(d.floats(5))], {}


def _integer_to_float(d):
    (a, a_scale, a_zero), (b, scale, zero) = d.quantized(np.uint8, 2, 3, 6), _weights(d, 6, 5)
    inputs = [a, b, a_scale, scale, d.maybe(a_zero), d.maybe(zero), d.maybe(d.floats(5))]
    return inputs, {}, ("y",), d.of((0, 2, 4), (0, 1, 2, 3, 4, 5))


def _gemm(d):
    inputs = [*d.quantized(np.uint8, 5, 5), *_weights(d, 5, 5), d.maybe(d.wholes(-999, 999, 5))]
    inputs += [d.scales(typical=0.1), d.bytes(np.uint8)] * d.flag()
    return inputs, {"alpha": d.of(1.0, 0.5), "transA": d.flag(), "transB": d.flag()}


def _lstm(d):
    direction = d.of("forward", "reverse", "bidirectional")
    n = 1 + (direction == "bidirectional")
    each = d.of((n,), (n, 12))
    inputs = [d.floats(4, 2, 5), d.bytes(np.int8, n, 5, 12), d.bytes(np.int8, n, 3, 12)]
    inputs += [d.maybe(d.floats(n, 24)), None, d.maybe(d.floats(n, 2, 3)), None, None]
    for _ in "WR":
        inputs += [d.scales(*each, typical=0.01), np.zeros(each, np.int8)]
    return inputs, {"direction": direction, "hidden_size": 3}, ("y", "h", "c")


def _linear(d, dequantizes):
    dtype, axis = d.of(np.uint8, np.int8, np.uint16, np.int16), d.maybe(d.of(0, 1))
    each = () if axis is None else (3,)
    x = d.bytes(dtype, 3, 3) if dequantizes else d.floats(3, 3)
    return [x, d.scales(*each), d.bytes(dtype, *each)], {"axis": axis}


def _nbits(d):
    inputs = [d.floats(2, 40), d.bytes(np.uint8, 3, 3, 8), d.scales(3, 3)]
    return inputs, {"K": 40, "N": 3, "block_size": 16, "accuracy_level": d.n(0, 1)}


def _bnb4(d):
    terms, columns = d.n(1, 40), d.n(1, 9)
    inputs = [d.floats(2, terms), d.bytes(np.uint8, -(-terms * columns // 2))]
    inputs.append(d.scales(-(-terms * columns // 16), typical=1))
    sizes = {"K": terms, "N": columns, "block_size": 16}
    return inputs, sizes | {"quant_type": d.flag()}


def _gather_blocks(d):
    indices = d.wholes(-5, 4, *d.of((3,), (2, 3)), dtype=d.of(np.int32, np.int64))
    attributes = {"block_size": 16, "gather_axis": 0, "quantize_axis": 1}
    if d.flag():
        bits = attributes["bits"] = d.of(4, 8, 2)
        data, zeros = (d.bytes(np.uint8, 5, -(-n * bits // 8)) for n in (48, 3))
        return [data, indices, d.scales(5, 3), d.maybe(zeros)], attributes, ("y",), (1,)
    dtype, low = d.of((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0))
    tables = [d.wholes(low, low + 15, 5, n, dtype=np.int8).astype(dtype) for n in (48, 3)]
    tables.append(d.scales(5, 3))
    if d.flag():
        tables, attributes = (
            [x.T for x in tables],
            attributes | {"gather_axis": 1, "quantize_axis": 0},
        )
    return [tables[0], indices, tables[2], d.maybe(tables[1])], attributes, ("y",), (1,)


def _with(d, *shapes):
    return [d.floats(2, 3, 4), *(d.floats(*shape) for shape in shapes)], {}


_ROUNDED = {"steps": 1}
_AGAINST_ITSELF = {
    "Attention": (_attention, {}),
    "BiasGelu": (lambda d: _with(d, (4,)), {}),
    "DequantizeLinear": (partial(_linear, dequantizes=True), {}),
    # It also rounds the input and each step's state to 8 bits.
    "DynamicQuantizeLSTM": (_lstm, {"tolerance": 0.03}),
    "DynamicQuantizeMatMul": (_dynamic_matmul, {}),
    "EmbedLayerNormalization": (_embed, {}),
    "FastGelu": (lambda d: _with(d, *[(4,)] * d.flag()), {}),
    "FusedConv": (_fused_conv, {}),
    "FusedGemm": (_fused_gemm, {}),
    "FusedMatMul": (_fused_matmul, {}),
    "GatherBlockQuantized": (_gather_blocks, {}),
    "Gelu": (_with, {}),
    "GroupQueryAttention": (_grouped_query, {}),
    "LayerNormalization": (partial(_norm, parameters=2), {}),
    "MatMulBnb4": (_bnb4, {}),
    "MatMulIntegerToFloat": (_integer_to_float, {}),
    "MatMulNBits": (_nbits, {}),
    "MultiHeadAttention": (_multi_head, {}),
    "QAttention": (_quantized_attention, {}),
    "QEmbedLayerNormalization": (_quantized_embed, {}),
    "QGemm": (_gemm, _ROUNDED),
    "QLinearAdd": (_binary, _ROUNDED),
    "QLinearAveragePool": (_average_pool, _ROUNDED),
    "QLinearConcat": (_concat, _ROUNDED),
    "QLinearGlobalAveragePool": (lambda d: _unary(d, channels_last=d.flag()), _ROUNDED),
    "QLinearLeakyRelu": (lambda d: _unary(d, alpha=d.maybe(0.3)), _ROUNDED),
    "QLinearMul": (_binary, _ROUNDED),
    "QLinearSigmoid": (partial(_unary, typical=0.005), _ROUNDED),
    "QLinearSoftmax": (_softmax, _ROUNDED),
    "QLinearWhere": (_where, _ROUNDED),
    "QuantizeLinear": (partial(_linear, dequantizes=False), {}),
    "QuickGelu": (lambda d: (_with(d)[0], {"alpha": d.maybe(1.0)}), {}),
    "RotaryEmbedding": (_rotary, {}),
    "SimplifiedLayerNormalization": (partial(_norm, parameters=1), {}),
    "SkipLayerNormalization": (partial(_skip_norm, optional=2), {}),
    "SkipSimplifiedLayerNormalization": (partial(_skip_norm, optional=1), {}),
    "TransposeMatMul": (partial(_fused_matmul, batches=False), {}),
}


def _step(op, *inputs, **attributes):
    return Case(op, [None, *inputs], attributes)


def _in_nchw(*steps):
    return [_step("Transpose", perm=[0, 3, 1, 2]), *steps, _step("Transpose", perm=[0, 2, 3, 1])]


def _bias_add(d):
    inputs, _ = _with(d, (4,), (2, 3, 4))
    return inputs, {}, [_step("Add", inputs[1] + inputs[2])]


def _bias_split_gelu(d):
    (x, bias), _ = _with(d, (4,))
    gate = _step("Slice", *np.array([[2], [4], [-1]]))
    return (
        [x, bias],
        {},
        [_step("Add", bias), gate, _step("Gelu"), _step("Mul", (x + bias)[..., :2])],
    )


def _gemm_fast_gelu(d):
    inputs, _ = _with(d, (4, 5), (5,))
    return inputs, {}, [_step("MatMul", inputs[1]), _step("FastGelu", inputs[2])]


def _group_norm(d):
    inputs, swish = [d.floats(2, 3, 5, 6), d.floats(6), d.floats(6)], d.flag()
    steps = [_step("GroupNormalization", *inputs[1:], num_groups=2)]
    steps += [_step("QuickGelu", alpha=1.0)] * swish
    return inputs, {"groups": 2, "activation": swish}, _in_nchw(*steps)


def _skip_group_norm(d):
    inputs, attributes, steps = _group_norm(d)
    skip, bias = d.floats(*d.of((2, 3, 5, 6), (2, 1, 1, 6), (2, 6))), d.floats(6)
    added = bias + (skip if skip.ndim == 4 else skip[:, None, None])
    return [*inputs, skip, bias], attributes, [_step("Add", added), *steps]


def _nhwc_conv(d):
    inputs, attributes = (
        [d.floats(2, 5, 6, 3), d.floats(4, 3, 2, 3), d.floats(4)],
        {"strides": [2, 1]},
    )
    weights = inputs[1].transpose(0, 3, 1, 2)
    return inputs, attributes, _in_nchw(_step("Conv", weights, inputs[2], **attributes))


_AGAINST_OTHERS = {
    "BiasAdd": _bias_add,
    "BiasSplitGelu": _bias_split_gelu,
    "GemmFastGelu": _gemm_fast_gelu,
    "GroupNorm": _group_norm,
    "NhwcConv": _nhwc_conv,
    "SkipGroupNorm": _skip_group_norm,
}
OPS = sorted([*_AGAINST_ITSELF, *_AGAINST_OTHERS])


def case_of(op, seed):
    if op in _AGAINST_OTHERS:
        inputs, attributes, control = _AGAINST_OTHERS[op](Draw(seed))
        return Case(op, inputs, attributes, control=control)
    draw, allowance = _AGAINST_ITSELF[op]
    return Case(op, *draw(Draw(seed)), **allowance)


def damaged(op, seed):
    """With one attribute or input that is probably wrong."""
    case, d = case_of(op, seed), Draw(seed)
    position = d.n(0, len(case.inputs) - 1)
    if case.attributes and d.flag():
        odd = d.of(None, 0, -1, 3, -7, 2**31, 2**62, 0.5, np.inf, "odd", [1], [0, -1, 2**40], [0.5])
        case.attributes[d.of(*case.attributes)] = odd
    elif (x := case.inputs[position]) is None:
        case.inputs[position] = d.floats(2, 3)
    else:
        shapes = x.ravel(), x[None], x.ravel()[:0], x.ravel()[:1].reshape(()), x.T
        types = x.astype(np.float32), x.astype(np.int32), x.astype(np.uint8)
        case.inputs[position] = d.of(None if position else x, *shapes, *types)
    return case
