"""Faults that a layer plants in a driver's compiler, each with an op whose kernel meets it."""

from typing import NamedTuple

import numpy as np

from clproof.conformance.strategies.math_cases import builtin_cases
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.cases.runtime.variant import VariantCase
from clproof.harness.core.case import Case
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.repro.recording import record
from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.triage.kernels.reduction import reduce_kernel
from clproof.reference.arithmetic import Arithmetic
from clproof.reference.language.launch import Launch
from clproof.reference.language.memory import Memory
from clproof.reference.language.parsing import parsed
from clproof.reference.math.allowed import Claims
from faults import Fault, layer

CLAIMS = Claims(Arithmetic())


class Met(NamedTuple):
    """`stays` is text that the reduced kernel must hold."""

    case: Case
    stays: str
    fault: Fault


def op(name, *shapes, variant="", precision="fp32", layout="buffer", **attributes):
    random = np.random.default_rng(1)
    data = [random.uniform(-3, 3, shape).astype(np.float32) for shape in shapes]
    inputs = [Input(each, constant=name == "Conv" and at > 0) for at, each in enumerate(data)]
    case = OpCase(name, 22, inputs, attributes, precision=precision, layout=layout)
    return VariantCase(case, variant) if variant else case


def macro(definition):
    """PoCL's own macros give most built-ins other names."""
    name, rest = definition.split("(", 1)
    renamed = rest.replace(f"{name}(", f"_cl_{name}(")
    lines = f"#ifdef {name}", f"#undef {name}", f"#define {name}({renamed}", "#else"
    return Fault("", "", "", prelude="\n".join([*lines, f"#define {definition}", "#endif"]))


def rewriting(pattern, replacement):
    return Fault("", "", "", source=(pattern, replacement))


def plant(fault, monkeypatch, folder):
    for name, value in fault.variables(layer("floats", folder), folder).items():
        monkeypatch.setenv(name, value)


def candidate(body, x, size=1, group=1, options="", claims=CLAIMS):
    """Of a kernel that reads the floats `x`, and has one in `y` for each work-item."""
    program = parsed(f"kernel void k(global const float *x, global float *y) {{ {body} }}")
    data = np.array(x, np.float32), np.zeros(size, np.float32)
    arguments = {name: Memory(each.view(np.uint8)) for name, each in zip("xy", data, strict=True)}
    return Candidate(Launch(program, "k", options, arguments, (size,), (group,)), claims)


def reduced(case, device, seconds=90):
    with Supervisor(device, timeout=240) as supervisor:
        trace, outcome = record(supervisor, [case])
    failure, *_ = outcome.failures.values()
    return reduce_kernel(trace.steps, supervisor.listing, "it", seconds, fatal=failure.fatal)


IMAGE, WEIGHTS, MATRICES = (1, 5, 6, 7), (6, 5, 3, 3), ((7, 9), (9, 21))
TILES, NATIVE = "product-16x16x16", "fp16-native"
EXP = macro("exp(x) (exp(x) * 1.0001f)")
ROUNDS_DOWN = rewriting("(vstorea?_half[0-9]*)_rte", r"\1_rtz")
SUBTRACTS = rewriting(r"(sums\[[a-z]+\](\[[0-3]\])?) \+=", r"\1 -=")
CRASH = '_Pragma("clang __debug crash")'

MET = {
    "exp in Sigmoid": Met(op("Sigmoid", (3, 11)), "exp(", EXP),
    "exp in a probe": Met(
        next(builtin_cases("exp", [np.linspace(-3, 3, 48, dtype="f4")[None]])), "exp(", EXP
    ),
    "exp in Softmax": Met(op("Softmax", (3, 37)), "exp(", EXP),
    "exp in Softmax, images": Met(op("Softmax", IMAGE, axis=1, layout="image"), "exp(", EXP),
    "exp of one range": Met(
        op("Softmax", (40, 37)), "exp(", macro("exp(x) exp((x) < -5.9f ? (x) + 1 : (x))")
    ),
    "select in MaxPool, images": Met(
        op("MaxPool", IMAGE, kernel_shape=[2, 2], layout="image"),
        "select(",
        macro("select(a, b, c) select(b, a, c)"),
    ),
    "min of integers in Conv": Met(
        op("Conv", IMAGE, WEIGHTS), "min(", macro("min(a, b) (min(a, b) - (min(a, b) == 5))")
    ),
    "read_imagef in Conv, images": Met(
        op("Conv", IMAGE, WEIGHTS, layout="image"),
        "read_imagef(",
        macro("read_imagef(i, s, at) read_imagef(i, s, at).xywz"),
    ),
    "write_imagef in Relu, fp16 images": Met(
        op("Relu", IMAGE, layout="image", precision="fp16"),
        "write_imagef(",
        macro("write_imagef(i, at, x) write_imagef(i, at, (x) * 1.01f)"),
    ),
    "vstore_half in Mul": Met(op("Mul", (33,), (33,), precision="fp16"), "_rte(", ROUNDS_DOWN),
    "vstore_half in MatMul": Met(op("MatMul", *MATRICES, precision="fp16"), "_rte(", ROUNDS_DOWN),
    "a + b in Add": Met(op("Add", (5, 3), (3,)), "a + b", rewriting(r"\ba \+ b\b", "a - b")),
    "+= in MatMul": Met(op("MatMul", *MATRICES), "+=", SUBTRACTS),
    "+= in MatMul, tiles": Met(op("MatMul", *MATRICES, variant=TILES), "+=", SUBTRACTS),
    "+= in Conv, fp16 tiles": Met(
        op("Conv", IMAGE, WEIGHTS, variant=TILES, precision="fp16"), "+=", SUBTRACTS
    ),
    "+= in Conv, images": Met(op("Conv", IMAGE, WEIGHTS, layout="image"), "+=", SUBTRACTS),
    "a loop's end in Conv": Met(
        op("Conv", IMAGE, WEIGHTS), "for (", rewriting("k < depth; k\\+\\+", "k < depth - 1; k++")
    ),
    "unrolling in MatMul": Met(
        op("MatMul", *MATRICES),
        "#pragma unroll",
        rewriting("(#pragma unroll[[:space:]]+for \\(int [a-z]+ = )0", r"\1 1"),
    ),
    "continue in AveragePool, images": Met(
        op("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 1, 1, 1], layout="image"),
        "continue",
        rewriting("continue;", "break;"),
    ),
    "barriers in MatMul, tiles": Met(
        op("MatMul", *MATRICES, variant=TILES), "barrier(", macro("barrier(x)")
    ),
    "get_group_id in MatMul": Met(
        op("MatMul", *MATRICES),
        "get_group_id(",
        macro("get_group_id(axis) (get_group_id(axis) & ~1)"),
    ),
    "a barrier after a loop in Softmax": Met(
        op("Softmax", (2, 700), variant="width-4"),
        "barrier(",
        rewriting("(\\}[[:space:]\\]+)barrier\\(CLK_LOCAL_MEM_FENCE\\);", r"\1"),
    ),
    "a crash on tanh": Met(op("Mish", (9,)), "tanh(", macro(f"tanh(x) {CRASH} tanh(x)")),
    "a crash on do in Conv": Met(
        op("Conv", IMAGE, WEIGHTS), "do {", rewriting("\\bdo \\{", f"{CRASH} do {{")
    ),
    "a failed build of Conv, images": Met(
        op("Conv", IMAGE, WEIGHTS, layout="image"), "select(", macro("select(a, b, c) @")
    ),
}
# The tests that meet each, on a driver with half arithmetic.
WITH_HALVES = {
    "exp": ("ops/generated[Sigmoid-fp16-native-buffer", "exp(", macro("exp(x) exp((x) + (x))")),
    "a conversion in Conv": (
        "ops/generated[Conv-fp16-native-buffer",
        "_rte(",
        rewriting("((convert|vstore)_half[0-9]*)_rte", r"\1_rtz"),
    ),
    "read_imageh": (
        "ops/generated[Relu-fp16-native-image",
        "read_imageh(",
        macro("read_imageh(i, s, at) read_imageh(i, s, at).yxzw"),
    ),
}
