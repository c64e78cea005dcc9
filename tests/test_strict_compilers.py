"""Every kernel keeps to what the smallest and strictest OpenCL C compiler must build."""

import re
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

from clproof import kernels
from clproof.conformance.strategies.compiler import STYLES, kernel_cases
from clproof.engine.devices.discovery import survey
from clproof.engine.launch.runtime import Runtime, opened
from clproof.engine.memory.storage import FLOAT, type_defines
from clproof.engine.opencl.driver import Driver
from clproof.engine.support.errors import DeviceLimitError, DriverError
from clproof.harness.cases.compiler import KernelCase
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.core.case import Rig
from clproof.reference.compiler import printing
from clproof.reference.compiler.needs import needs
from clproof.reference.compiler.operators import OPERATORS
from clproof.reference.compiler.syntax import (
    ARGUMENTS,
    GID,
    Kernel,
    Launch,
    Memory,
    Query,
    Store,
    apply,
)

FILES = sorted(file.name for file in files(kernels).iterdir() if file.name.endswith(".cl"))
# OpenCL C, "Keywords" and "Reserved Data Types": the names that most compilers let pass.
RESERVED = re.compile(
    r"""\b(?:
        quad\d* | complex | imaginary | _Complex | _Imaginary | bool\d+
        | (?:half|float|double)\d+x\d+
        | (?:u?(?:char|short|int|long)|half|float|double)(?!(?:2|3|4|8|16)\b)\d+
        | u?long\s+(?:long|double)\d*
        | (?:__)?(?:generic|read_write) | uniform | pipe
        | queue_t | ndrange_t | clk_event_t | reserve_id_t | cl_mem_fence_flags
        | image2d_(?:array_)?(?:msaa_)?(?:depth|msaa)_t
        | auto | register
    )\b""",
    re.VERBOSE,
)
WIDE = re.compile(
    r"\b(?:(?:as_|convert_)?(?:u?long|double)\d*(?:_sat|_rt\w)*|U?LONG_M(?:IN|AX)"
    r"|(?:0x[\da-f]+|\d+)u?lu?|0x0*[1-9a-f][\da-f]{8,}u?|(?<!\.)\d{11,}u?)\b(?!\.)",
    re.IGNORECASE,
)
WHERE_CLAIMED = re.compile(
    r"^#(?:ifndef NO_INT64|ifdef USE_(?:cles_khr_int64|cl_khr_fp64))$.*?^#(?:else|endif)",
    re.MULTILINE | re.DOTALL,
)
IDS = ["global_id", "local_id", "group_id", "global_size", "local_size", "num_groups"]
# A compiler without 64-bit integers, whose size_t has 32 bits, and with no macro that says so.
SMALL = "".join(
    [
        *(f"#define {u}long{n} no_int64\n" for u in ("", "u") for n in ("", 2, 3, 4, 8, 16)),
        *(f"#define get_{name}(d) ((uint)get_{name}(d))\n" for name in [*IDS, "global_offset"]),
        "#define size_t uint\n#define uintptr_t uint\n#define ptrdiff_t int\n",
        '#pragma clang diagnostic error "-Wshift-count-overflow"\n',
    ]
)
INCLUDED = {
    name
    for file in FILES
    for name in re.findall(r'#include "(\w+)', (files(kernels) / file).read_text())
}
# The math suite's generic kernels take their types from the case.
GENERIC = {"math_atomic_tally", "math_convert", "math_function", "math_sub_group_check"}
PROGRAMS = sorted({file[:-3] for file in FILES} - INCLUDED - GENERIC - {"alone", "imitation"})
SIZES = {"LANES": 64, "TILE_M": 16, "TILE_N": 16, "ARGUMENT_WORDS": 4, "FUSED": 1}
FORMS = {
    "matmul": {"STRIP_ROWS": 6, "WIDTH": 16, "STRIP_HEIGHT": 96, "STRIP_DEPTH": 64},
    "conv": {"ITEMS": 256, "BLOCKS": 1, "QUADS": 2, "LOCAL_QUADS": 1280},
    "bulk": {"WIDTH": 16, "VECTORS": 4},
    "conv_pair": {"ITEMS": 256, "LOCAL_QUADS": 1536},
}


def _code(text):
    return re.sub(r"//.*|/\*(?s:.*?)\*/", "", text)


def _generated():
    for style in STYLES:
        for scale in ("small", "large", "huge"):
            yield from next(kernel_cases(1, 4, style, 64, scale)).batch


@pytest.fixture(scope="module")
def small():
    device, build = opened(survey().select(None)), Driver.build
    extensions = tuple(name for name in device.extensions if "64" not in name)
    arithmetic = replace(device.arithmetic, embedded=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Driver, "build", lambda self, text, flags: build(self, SMALL + text, flags))
        runtime = Runtime(replace(device, arithmetic=arithmetic, extensions=extensions))
        yield Rig(runtime, lambda step: None)


@pytest.mark.parametrize("file", FILES)
def test_a_file_has_no_reserved_word_and_nothing_wide_unless_the_device_claims_it(file):
    code = _code((files(kernels) / file).read_text())
    assert not RESERVED.findall(code)
    # This one names types only to take them away.
    assert file == "imitation.cl" or not WIDE.findall(WHERE_CLAIMED.sub("", code))


def test_nor_has_a_generated_kernel():
    for kernel in _generated():
        code = printing.source(kernel, "k")
        assert not RESERVED.findall(code)
        assert bool(WIDE.search(code)) == ("int64" in needs(kernel))
    texts = {name: op.text.format(*"abcd", n=4) for name, op in OPERATORS.items()}
    assert not RESERVED.findall(" ".join(texts.values()))
    assert [name for name, text in texts.items() if WIDE.search(text)] == ["requantize"]


def test_the_patterns_tell_what_is_allowed_from_what_is_not():
    for word in ("quad", "quad4", "bool2", "float4x4", "int5", "long long", "__generic", "pipe"):
        assert RESERVED.search(word), word
    for word in ("ulong4", "convert_long_sat", "LONG_MIN", "1L", "1ul", "0x100000000", "double"):
        assert WIDE.search(word), word
    fine = "quads int16 half3 along 0xFFFFFFFFu 0.70710678118654752f 0x1p40f"
    assert not (RESERVED.search(fine))
    assert not (WIDE.search(fine))


@pytest.mark.parametrize("file", PROGRAMS)
def test_a_small_compiler_finds_no_fault_in_a_file(small, file):
    """The last line ends each build before the slow part. No helper that is cut may be missed."""
    defines = {**type_defines(FLOAT), **SIZES, **FORMS.get(file, {}), "NO_INT64": 1}
    text = kernels.without_unused_helpers(kernels.source(file)) + "#error the end\n"
    options = " ".join(f"-D{name}={value}" for name, value in defines.items())
    with pytest.raises(DriverError) as raised:
        small.runtime.driver.build(text, f"-cl-std=CL1.2 {options}")
    (error,) = re.findall("^error: .*", raised.value.log, re.MULTILINE)
    assert error.endswith("the end")


IMAGE = Input(np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4))
WHOLE = Input(np.int32([2, -3, 1]))


@pytest.mark.parametrize(
    "case",
    [
        OpCase("Cast", 21, [IMAGE], {"to": 6}),
        OpCase("MaxPool", 22, [IMAGE], {"kernel_shape": [2, 2]}),
        OpCase("Pow", 15, [WHOLE, Input(np.uint8([3, 21, 200]))]),
    ],
    ids=lambda case: case.op,
)
def test_a_small_compiler_runs_an_op_whose_tensors_are_narrow(small, case):
    judgement = case.judge(case.execute(small), small.runtime.device)
    assert judgement.judged
    assert not judgement.violations


@pytest.mark.parametrize(
    "case",
    [
        OpCase("Cast", 21, [IMAGE], {"to": 7}),
        OpCase("MaxPool", 22, [IMAGE], {"kernel_shape": [2, 2]}, outputs=2),
        OpCase("ArgMax", 13, [IMAGE]),
    ],
    ids=lambda case: case.op,
)
def test_an_op_with_a_wide_tensor_is_unsupported_there(small, case):
    with pytest.raises(DeviceLimitError, match="cles_khr_int64"):
        case.execute(small)


def test_a_small_compiler_runs_the_generated_kernels_that_it_can(small):
    wide, narrow = (
        Kernel(
            (2,),
            (),
            (Memory("out", "global"),),
            (Store("out", GID, value),),
            (Launch((7,), (0,) * len(ARGUMENTS)),),
            every=3,
            by_group=True,
        )
        for value in (apply("requantize", GID, GID), Query("get_global_id", 0, high=True))
    )
    with pytest.raises(DeviceLimitError, match="cles_khr_int64"):
        KernelCase((wide, narrow), 0).execute(small)
    case = KernelCase((wide, narrow), 1)
    judgement = case.judge(case.execute(small), small.runtime.device)
    assert judgement.judged
    assert not judgement.violations
