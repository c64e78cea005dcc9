"""The workarounds for built-ins and builds, on each CPU driver and against planted faults."""

import subprocess
import sys
from pathlib import Path

import pytest

from builtin_workarounds import PARTS, cures, failures, math_cases, offered, op, planted
from clproof.reference.math.allowed import FLOAT
from drivers import DRIVERS


def _math(name, build=""):
    return next(math_cases([name], FLOAT, (4,), build))


def _macro(name, meaning):
    return {"prelude": f"#undef {name.partition('(')[0]}\n#define {name} {meaning}"}


_SCRIPT = sys.executable, Path(__file__).with_name("builtin_workarounds.py")
_HALVES, _IMAGES = {"precision": "fp16"}, {"layout": "image"}
FAULTS = {
    "passed to a macro": (op("Sin"), "sin", {"source": (r"\bsin\b", "cos")}),
    "replaced": (op("Log"), "log", {"source": (r"\blog\(", "log2(")}),
    "does not build": (op("Erf"), "erf", {"source": ("erf", "undeclared")}),
    "redefined": (
        op("Sqrt"),
        "sqrt",
        {"prelude": "float4 bad(float4 x) { return x; }\n#undef sqrt\n#define sqrt bad"},
    ),
    "pasted": (
        op("Cast", attributes={"to": 6}),
        "convert float-to-integer",
        _macro("convert_int_sat(x)", "((int)(x) + 1)"),
    ),
    "one of a family": (
        op("Neg", **_HALVES),
        "vstore_half",
        {"source": (r"vstorea_half4_rte\(", "vstorea_half4_rte(2 * ")},
    ),
    "in a helper": (op("Sigmoid", **_HALVES, **_IMAGES), "exp", _macro("exp(x)", "exp2(x)")),
    "of halves in images": (
        op("Relu", **_HALVES, **_IMAGES),
        "write_imagef",
        {
            "prelude": "#define bad(image, at, v) write_imagef(image, at, 2 * (v))",
            "source": (r"\bwrite_imagef\b", "bad"),
        },
    ),
    "in the math suite's loads": (
        _math("floor"),
        "vloadn",
        {"source": (r"\bvload4\(", "2 * vload4(")},
    ),
    "of an id": (
        op("Exp"),
        "get_global_id",
        {"source": (r"get_global_id\(0", "1 + get_global_id(0")},
    ),
    "under an option": (
        _math("add", "-cl-std=CL1.2 -cl-mad-enable"),
        "-cl-mad-enable",
        {"options": ("-cl-mad-enable", "-Dcount=0+count")},
    ),
    "of a pragma": (op("MatMul", 2), "#pragma unroll", {"source": ("#pragma unroll", "#error")}),
    "of an attribute": (
        op("Relu", **_IMAGES),
        "always_inline",
        {"source": ("always_inline", "vector_size(3)")},
    ),
}


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("driver", DRIVERS)
def test_healthy_cases_pass(driver, part):
    subprocess.run([*DRIVERS[driver](), *_SCRIPT, part], check=True)


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_substitute_builds(driver):
    subprocess.run([*DRIVERS[driver](), *_SCRIPT], check=True)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_vanishes_with_its_own_workaround_only(fault, tmp_path):
    case, avoids, how = FAULTS[fault]
    with planted(tmp_path, **how) as supervisor:
        assert cures(supervisor, case) == [avoids]


def test_two_faults_need_both_their_workarounds(tmp_path):
    case, both = op("Softplus"), {"exp", "log1p"}
    with planted(tmp_path, source=(r"\b(exp|log1p)\(", r"2 * \1(")) as supervisor:
        workarounds, _ = offered(supervisor, case)
        assert not failures(supervisor, case, workarounds)
        for name in both:
            assert failures(supervisor, case, [x for x in workarounds if x.avoids != name])
        assert not failures(supervisor, case, [x for x in workarounds if x.avoids in both])
