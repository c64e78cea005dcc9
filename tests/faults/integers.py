"""Integer functions, dot products, shuffles, atomics, async copies and the functions of groups."""

from faults import Fault


def _changed(name, tests, finding, pattern, replacement, prelude="", driver="intel"):
    return Fault(name, tests, finding, driver, prelude, source=(pattern, replacement))


def _call(function, vector):
    """Matches the name in a call whose first operand has this type."""
    return rf"\b{function}\((x_{vector},|x_{vector}\)|\*\(global const {vector} \*\))"


def _wrong(name, tests, function, vector, prelude, driver="intel"):
    """At this one type, the function is replaced by the prelude's `wrong`."""
    finding = f"math-{function}-{vector.rstrip('0123456789')}-wrong-value"
    return _changed(name, tests, finding, _call(function, vector), r"wrong(\1", prelude, driver)


FAULTS = [
    _wrong(
        "abs-diff-wraps-at-short3",
        "test_integers[short]",
        "abs_diff",
        "short3",
        "#define wrong(x, y) abs((x) - (y))",
    ),
    _wrong(
        "clz-of-zero-in-one-lane",
        "test_integers[uint]",
        "clz",
        "uint8",
        "uint8 wrong(uint8 x) { uint8 r = clz(x); r.s5 &= 31; return r; }",
    ),
    _wrong(
        "rotate-by-the-width-gives-zero",
        "test_integers[ulong]",
        "rotate",
        "ulong",
        "#define wrong(x, y) ((y) == 64 ? 0 : rotate(x, y))",
        "bundled",
    ),
    _wrong(
        "sub-sat-of-zero-and-the-least",
        "test_integers[int]",
        "sub_sat",
        "int4",
        "#define wrong(x, y) select(sub_sat(x, y), y, (x) == 0 & (y) == INT_MIN)",
    ),
    _wrong(
        "mul24-keeps-23-bits",
        "test_integers[uint]",
        "mul24",
        "uint2",
        "#define wrong(x, y) mul24((x) & 0x7fffff, y)",
    ),
    _wrong(
        "mad-sat-beside-its-known-defect",
        "test_integers[int]",
        "mad_sat",
        "int16",
        "#define wrong(x, y, z) (mad_sat(x, y, z) - ((x) == -1 & (y) > 0 & (z) < 0))",
    ),
    _changed(
        "packed-dot-wraps",
        "test_dot_products",
        "math-dot_acc_sat_4x8packed_ss_int-uint-wrong-value",
        r"dot_acc_sat_4x8packed_ss_int\(",
        "wrong(",
        "#define wrong(x, y, z) (int)((uint)dot_4x8packed_ss_int(x, y) + (uint)(z))",
    ),
    _changed(
        "dot-saturates-pairs-to-16-bits",
        "test_dot_products",
        "math-dot-uint-wrong-value",
        r"\bdot\(x_uchar4, y_char4",
        "wrong(x_uchar4, y_char4",
        "int wrong(uchar4 x, char4 y) { int4 p = convert_int4(x) * convert_int4(y);"
        " int2 s = clamp(p.even + p.odd, -32768, 32767); return s.x + s.y; }",
    ),
    _changed(
        "dot-of-four-least-chars",
        "test_dot_products",
        "math-dot-uint-wrong-value",
        r"\bdot\(x_char4, y_char4",
        "wrong(x_char4, y_char4",
        "#define wrong(x, y) (dot(x, y) == 65536 ? 0 : dot(x, y))",
    ),
    _wrong(
        "shuffle2-heeds-a-spare-bit",
        "test_shuffles[float]",
        "shuffle2",
        "float8",
        "#define wrong(x, y, mask) shuffle2(x, y, (mask) ^ ((mask) >> 31))",
    ),
    _wrong(
        "shuffle-of-halves-drops-a-bit",
        "test_shuffles[half]",
        "shuffle",
        "half4",
        "#define wrong(x, mask) shuffle(as_half4(as_ushort4(x) & (ushort4)(-1, -1, -2, -1)), mask)",
        "rusticl",
    ),
    _wrong(
        "shuffle2-forgets-the-last-lane",
        "test_shuffles[int]",
        "shuffle2",
        "int16",
        "#define wrong(x, y, mask) shuffle2(x, (int16)((y).lo, (y).s89ab, (y).scdee), mask)",
        "bundled",
    ),
    _changed(
        "atomic-inc-loses-updates-in-a-simd-batch",
        "test_atomics[uint]",
        "math-atomic_inc-uint-wrong-value",
        r"atomic_inc\(p\)",
        "wrong(p)",
        "__attribute__((overloadable)) uint wrong(volatile local uint *p)"
        " { return (*(local uint *)p)++; }\n"
        "__attribute__((overloadable)) uint wrong(volatile global uint *p)"
        " { return atomic_inc(p); }",
        "rusticl",
    ),
    _changed(
        "atomic-max-of-uint-is-signed",
        "test_atomics[uint]",
        "math-atomic_max-uint-wrong-value",
        r"atomic_max\(p,",
        "wrong(p,",
        "__attribute__((overloadable)) uint wrong(volatile local uint *p, uint y)"
        " { return atomic_max((volatile local int *)p, y); }\n"
        "__attribute__((overloadable)) uint wrong(volatile global uint *p, uint y)"
        " { return atomic_max(p, y); }",
    ),
    _changed(
        "merged-atomics-return-one-value",
        "test_c11_atomics[int]",
        "math-atomic_fetch_add-int-wrong-value",
        r"old = (atomic_fetch_add\(p, \*y\));",
        r"old = sub_group_broadcast(\1, 0);",
    ),
    _changed(
        "cmpxchg-compares-32-of-64-bits",
        "test_atomics[long]",
        "math-atom_cmpxchg-long-wrong-value",
        r"atom_cmpxchg\(p, \*z,",
        "atom_cmpxchg(p, (int)*z == (int)*p ? *p : *z,",
        driver="bundled",
    ),
    _changed(
        "copy-stops-at-the-group-size",
        "test_async_copies[half]",
        "math-async_work_group_copy-half-wrong-value",
        r"(async_work_group_copy\(\(local half8 .*), count, 0\)",
        r"\1, min(count, n), 0)",
    ),
    _changed(
        "scatter-of-one-too-many",
        "test_async_copies[float]",
        "math-async_work_group_strided_copy-float-wrong-value",
        r"(async_work_group_strided_copy\(\(global float2 .*), count, stride",
        r"\1, count + (count % 2 && count < room), stride",
        driver="bundled",
    ),
    _changed(
        "copy-with-a-shared-event-is-dropped",
        "test_async_copies[int]",
        "math-async_work_group_copy-int-wrong-value",
        r"async_work_group_copy\(\(global .*, both\)",
        "both",
    ),
    _changed(
        "wait-does-not-wait",
        "test_async_copies[float]",
        "math-async_work_group*-float-wrong-value",
        r"wait_group_events\(begun, events\);",
        "",
        driver="rusticl",
    ),
    _wrong(
        "missing-lanes-count-as-zero",
        "test_sub_groups[float]",
        "sub_group_reduce_max",
        "float",
        "#define wrong(x) fmax(sub_group_reduce_max(x),"
        " get_sub_group_size() < get_max_sub_group_size() ? 0 : -INFINITY)",
    ),
    _wrong(
        "exclusive-min-of-halves-starts-finite",
        "test_sub_groups[half]",
        "sub_group_scan_exclusive_min",
        "half",
        "#define wrong(x) fmin(sub_group_scan_exclusive_min(x), (half)65504)",
    ),
    _wrong(
        "shuffle-xor-takes-one-mask",
        "test_sub_groups[int]",
        "sub_group_shuffle_xor",
        "int",
        "#define wrong(x, mask) sub_group_shuffle_xor(x, sub_group_broadcast(mask, 0))",
        "rusticl",
    ),
    _wrong(
        "shuffle-down-wraps-into-current",
        "test_intel_sub_groups[float]",
        "intel_sub_group_shuffle_down",
        "float4",
        "#define wrong(x, y, delta) intel_sub_group_shuffle_down(x, x, delta)",
    ),
    _changed(
        "block-read-rounds-its-address-down",
        "test_intel_sub_groups[uint]",
        "math-intel_sub_group_block_read-uint-wrong-value",
        r"intel_sub_group_block_read4\(p\)",
        "intel_sub_group_block_read4((global uint *)((size_t)p / 16 * 16))",
    ),
    _changed(
        "short-sub-group-is-not-counted",
        "test_sub_groups[uint]",
        "math-get_num_sub_groups-ids-wrong-layout",
        r"get_num_sub_groups\(\)",
        "max(1u, n / get_max_sub_group_size())",
    ),
    _wrong(
        "work-group-sum-in-20-bits",
        "test_work_groups[float]",
        "work_group_scan_inclusive_add",
        "float",
        "#define wrong(x) as_float(as_uint(work_group_scan_inclusive_add(x)) & ~15u)",
    ),
    _changed(
        "work-group-broadcast-ignores-z",
        "test_work_groups[int]",
        "math-work_group_broadcast-int-wrong-value",
        r"given / get_local_size\(0\) / get_local_size\(1\) % get_local_size\(2\)",
        "0",
    ),
    _changed(
        "work-group-any-sees-16-bits",
        "test_work_groups[int]",
        "math-work_group_any-int-wrong-value",
        r"work_group_any\(\*z\)",
        "work_group_any((*z & 0xffff) != 0)",
    ),
    Fault(
        "sub-group-sum-crashes-the-compiler",
        "test_sub_groups[float]",
        "math-sub_groups-float-SIGSEGV",
        report="ggml-org/llama.cpp#22006",
    ),
]
