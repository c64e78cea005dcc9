"""Cases of the suites, and what the workarounds for built-ins and builds make of them.

python tests/drivers.py intel python tests/builtin_workarounds.py floats ops

Without a part, it only builds the substitutes.
"""

import os
import sys
from itertools import islice, product

import numpy as np

from clproof.conformance.strategies import op_cases, variants
from clproof.conformance.strategies.compiler import (
    THEMES,
    inference_cases,
    kernel_cases,
    themed_cases,
)
from clproof.conformance.strategies.compiler.builds import ENGINES
from clproof.conformance.strategies.math_calls import calls_cases
from clproof.conformance.strategies.math_cases import sampler_cases
from clproof.conformance.strategies.math_groups import BITS, GROUPS, UNDER_OPTION, shared_cases
from clproof.conformance.strategies.math_values import BLOCK, finite, operands
from clproof.engine.devices.language import std_option
from clproof.engine.launch.runtime import Runtime
from clproof.harness.cases.compiler import abilities, lack_of
from clproof.harness.cases.math.calls.call import lacking
from clproof.harness.cases.math.calls.case import FAMILIES, calls_of
from clproof.harness.cases.math.image import PixelCase
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.cases.worked_around import WorkedAroundCase
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.repro.recording import record
from clproof.harness.run.unsupported import lack
from clproof.harness.search.search import drawn
from clproof.harness.workarounds import builds, builtins
from clproof.harness.workarounds.builtins.rewriting import rewritten
from clproof.reference.math import builtin, options
from clproof.reference.math.allowed import FLOAT, HALF, TYPES
from clproof.reference.math.call import WIDTHS
from clproof.reference.math.definitions import DEFINITIONS, REDUCED
from faults import Fault, layer

FUNCTIONS = [
    name
    for name in dict.fromkeys([*DEFINITIONS, *GROUPS["geometric"], *GROUPS["relational"]])
    if name in builtins.SUBSTITUTES
] + ["isnan", "isinf"]
_OPS = "Gelu", "Pow", "Sin", "Softmax", "Conv", "Cast", "ScatterND", "QuantizeLinear", "MaxPool"
_IN_A_PROGRAM = 8


def op(name, inputs=1, **options):
    x = np.linspace(0.6, 2.9, 64, dtype=np.float32).reshape(1, 4, 4, 4)
    return OpCase(name, 22, [Input(x)] * inputs, **options)


def planted(folder, **how):
    """A supervisor whose driver has that `Fault`."""
    variables = Fault("wrong", "", "", **how).variables(layer("floats", folder), folder)
    return Supervisor(os.environ["CLPROOF_DEVICE"], 240, environment=variables)


def math_cases(names, dtype, widths=WIDTHS, build="", blocks=40):
    def batches(name):
        values = operands(name, dtype, builtin(name, dtype).arity, blocks * BLOCK, 1)
        return [finite(values, 1) if options.Options.parse(build).relaxed else values]

    for start in range(0, len(names), _IN_A_PROGRAM):
        yield from shared_cases(names[start : start + _IN_A_PROGRAM], dtype, batches, widths, build)


def _math(device, names, dtype, *more):
    if dtype != HALF or device.half_arithmetic:
        yield from math_cases(names, dtype, *more, blocks=2 if device.simulated else 200)


def _floats(device):
    return _math(device, FUNCTIONS, FLOAT, (1, 3, 4))


def _halves(device):
    names = [name for name in FUNCTIONS if name not in REDUCED and not name.startswith("fast_")]
    return _math(device, names, HALF, (1, 3))


def _widths(device):
    """One function of each shape."""
    names = ["exp", "clamp", "ldexp", "step", "frexp", "fract", "isless"]
    yield from (case for dtype in (FLOAT, HALF) for case in _math(device, names, dtype))
    for type, names in BITS.items():
        able = [name for name in names if device.half_arithmetic or name != "as_half"]
        yield from _math(device, able, TYPES[type])


def _options(device):
    for option in options.RELAXED, options.FLUSH, options.EXACT_DIVISION, options.UNOPTIMISED:
        names = [name for name in UNDER_OPTION[option] if name in FUNCTIONS]
        yield from _math(device, names, FLOAT, (1,), f"{device.language.newest} {option}")


def _conversions(device):
    pairs = "float-char float-uint float-long float-ulong ulong-float int-float int-uchar uint-int"
    pairs += " long-ulong" + " half-float half-int float-half int-half" * bool(
        device.half_arithmetic
    )
    for source, result in (pair.split("-") for pair in pairs.split()):
        yield from _math(device, [f"convert_{result}"], TYPES[source])
    yield from math_cases(["vload_half"], HALF, blocks=2 if device.simulated else 200)
    yield from _math(device, ["vstore_half"], FLOAT)


def _calls(device):
    typed = [*product(["integers"], FAMILIES["integers"].types), ("dot_products", "uint")]
    typed += product(["shuffles"], ("char", "float"))
    typed += product(["atomics"], FAMILIES["atomics"].types)
    for family, type in typed:
        calls = [
            call
            for call in calls_of(family, TYPES[type]).values()
            if call.function in builtins.SUBSTITUTES and not lacking(call, device)
        ]
        if calls:
            items = 61 if device.simulated else 500
            yield from calls_cases(family, TYPES[type], calls, (61,), items, device, 1)


def _images(device):
    kinds = [
        ("float", "float"),
        ("half", "float"),
        *[("half", "half")] * bool(device.half_arithmetic),
    ]
    for access, (stored, texel) in product(("read", "write"), kinds):
        dtype = TYPES[stored if access == "read" else texel]
        yield PixelCase(access, stored, texel, operands("", dtype, 1, 20 * BLOCK, 1)[0])
    for sampler in "int_clamp_nearest", "normalized_repeat_nearest", "float_clamp_linear":
        yield from islice(sampler_cases(sampler, "float", 50, 1), 4)


def _ops(device):
    for name in _OPS:
        for precision, layout in variants(name):
            if not lack(device, precision, layout):
                yield drawn(op_cases(name, precision, layout=layout), 3, 1)[-1]


def _kernels(device):
    able = abilities(device)
    yield from kernel_cases(1, 2, "vectors", 32)
    for theme, kinds in THEMES.items():
        if not lack_of(kinds[0].needs, device):
            yield from themed_cases(1, 2, theme, 32, able)
    for engine, how in ENGINES.items():
        if how.real != "half" or device.half_arithmetic:
            yield from inference_cases(1, 2, engine, 32, able)


PARTS = {
    each.__name__[1:]: each
    for each in (_floats, _halves, _widths, _options, _conversions, _calls, _images, _ops, _kernels)
}


def offered(supervisor, case):
    """The workarounds for a case, and its outcome without them."""
    trace, outcome = record(supervisor, [case])
    found = (part.workarounds_for(trace.steps, supervisor.device) for part in (builtins, builds))
    return [each for some in found for each in some], outcome


def failures(supervisor, case, workarounds):
    return supervisor.run(WorkedAroundCase(case, tuple(workarounds))).failures


def cures(supervisor, case):
    """Of the workarounds that are offered for a case that fails, those with which it passes."""
    workarounds, outcome = offered(supervisor, case)
    assert outcome.failures
    assert len(workarounds) > 1
    return [each.avoids for each in workarounds if not failures(supervisor, case, [each])]


def spoilt(supervisor, case):
    """How the case fails with all its workarounds. A driver's own defect in a built-in goes with
    it, so only another kind of case is excused a failure that it also has without them."""
    workarounds, plain = offered(supervisor, case)
    if plain.unsupported or not workarounds:
        print(f"not tried: {plain.unsupported or 'it has no workaround'}")
        return []
    avoided = {each.avoids for each in workarounds}
    return [
        f"{signature}: {failure.detail[:1000]}"
        for signature, failure in failures(supervisor, case, workarounds).items()
        if signature not in plain.failures
        or builtins.avoided_by(signature.subject, signature.variant)
        in avoided - {"read_imagef", "write_imagef"}
    ]


def build_all():
    """Every substitute builds without a warning, in each version of OpenCL C."""
    runtime, text = Runtime(), "kernel void nothing(global int *y) { *y = 0; }\n"
    halves = " cl_khr_fp16" * bool(runtime.device.half_arithmetic)
    for each in builtins.SUBSTITUTES.values():
        some = " ".join(each.names[:: len(each.names) // 5 + 1 | 1])
        text = rewritten(each, f"// double cl_khr_int64_{halves} {some}\n", "") + text
    for version in {(1, 1), (1, 2), *runtime.device.language.versions} - {(1, 0)}:
        runtime.driver.build(text, f"{std_option(version)} -Werror")


def main(parts):
    found = []
    with Supervisor(os.environ["CLPROOF_DEVICE"], timeout=600) as supervisor:
        for part in parts:
            cases, wrong = list(PARTS[part](supervisor.device)), []
            for line in (line for case in cases for line in spoilt(supervisor, case)):
                wrong.append(line)
                print(line, flush=True)
            print(f"{part}: {len(cases)} cases, {len(wrong)} failures", flush=True)
            found += wrong
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else build_all())
