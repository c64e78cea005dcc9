"""Faults that show in several suites, to count the causes that a run makes of them."""

from faults import Fault


def _macro(name, tests, definition):
    function = definition.partition("(")[0]
    # NVIDIA defines half_exp as exp, which would spread the fault to a second built-in.
    spared = f"#ifdef half_{function}\n#undef half_{function}\n"
    spared += f"#define half_{function}(x) ({function})(x)\n#endif\n"
    return Fault(name, tests, "", prelude=f"{spared}#undef {function}\n#define {definition}")


def _ops(*names):
    return " or ".join(f"ops/generated[{name}" for name in names)


def _call(name):
    return f"memory/call[{name}]"


_TENSORS = "lifetime/"
FAULTS = {
    fault.name: fault
    for fault in [
        _macro(
            "exp-is-too-large",
            f"function[exp-float or {_ops('Exp-fp32', 'Sigmoid-fp32', 'Elu-fp32-buffer')}",
            "exp(x) (exp(x) * 1.0001f)",
        ),
        _macro(
            "sqrt-of-large-numbers",
            f"function[sqrt-float or {_ops('Sqrt-fp32', 'ReduceL2-fp32-buffer')}",
            "sqrt(x) sqrt((x) > 4 ? (x) + 1 : (x))",
        ),
        _macro(
            "floor-truncates",
            f"function[floor-float or {_ops('Floor-fp32', 'Floor-fp16-buffer')}",
            "floor(x) trunc(x)",
        ),
        _macro(
            "erf-does-not-build",
            f"function[erf-float or {_ops('Erf-fp32', 'Gelu-fp32-buffer')}",
            "erf(x) missing_erf(x)",
        ),
        _macro(
            "log-is-too-small",
            f"function[log-float or {_ops('Log-fp32', 'ReduceLogSum-fp32-buffer')}",
            "log(x) (log(x) * 0.9999f)",
        ),
        _macro(
            "sine-loses-its-sign",
            f"function[sin-float or {_ops('Sin-fp32')}",
            "sin(x) fabs(sin(x))",
        ),
        _macro(
            "rint-rounds-ties-away",
            f"function[rint-float or {_ops('Round-fp32', 'QuantizeLinear-fp32-buffer')}",
            "rint(x) round(x)",
        ),
        _macro("atan-is-flat", f"function[atan-float or {_ops('Atan-')}", "atan(x) (x)"),
        _macro("asin-is-negated", f"function[asin-float or {_ops('Asin-')}", "asin(x) asin(-(x))"),
        _macro("cosh-is-sinh", f"function[cosh-float or {_ops('Cosh-')}", "cosh(x) sinh(x)"),
        _macro("ceil-truncates", f"function[ceil-float or {_ops('Ceil-')}", "ceil(x) trunc(x)"),
        Fault(
            "halves-are-rounded-down",
            f"vstore_half or {_ops('Add-fp16-buffer', 'Mul-fp16-buffer')}",
            "",
            source=("(vstorea?_half[0-9]*)_rte", r"\1_rtz"),
        ),
        Fault("write-misses-last-word", f"{_call('WriteBuffer')} or {_ops('Neg-fp32-b')}", ""),
        Fault("read-flips-last-byte", f"{_call('ReadBuffer')} or {_call('FillBuffer')}", ""),
        Fault("copy-misses-last-word", f"{_call('CopyBuffer')} or {_TENSORS}", ""),
        Fault("fill-misses-odd-word", f"{_call('FillBuffer')} or {_TENSORS}", ""),
        Fault("map-flips-last-byte", f"{_call('MapBuffer')} or {_TENSORS}", ""),
        Fault(
            "image-write-misses-last-row",
            f"{_call('WriteImage')} or {_ops('Relu-fp32-image')}",
            "",
        ),
        Fault("image-read-starts-at-even-row", f"{_call('ReadImage')} or {_call('FillImage')}", ""),
        Fault("image-fill-misses-last-column", f"{_call('FillImage')} or image_calls[2D", ""),
        Fault("image-copy-misses-last-row", f"{_call('CopyImage')} or pocl_272", ""),
        Fault(
            "denormals-are-flushed",
            f"function[multiply-float or function[sqrt-float or {_ops('Mul-fp32-buffer')}",
            "",
            options=("(.+)", r"-cl-denorms-are-zero \1"),
        ),
    ]
}
PAIRS = [
    ("exp-is-too-large", "sqrt-of-large-numbers"),
    ("write-misses-last-word", "floor-truncates"),
    ("copy-misses-last-word", "map-flips-last-byte"),
    ("fill-misses-odd-word", "halves-are-rounded-down"),
    ("atan-is-flat", "asin-is-negated"),
    ("cosh-is-sinh", "image-copy-misses-last-row"),
]


def together(*names):
    """At most one of them may change the source, and one the options."""
    faults = [FAULTS[name] for name in names]
    return Fault(
        " ".join(names),
        " or ".join(fault.tests for fault in faults),
        "",
        prelude="\n".join(filter(None, (fault.prelude for fault in faults))),
        source=next(filter(None, (fault.source for fault in faults)), None),
        options=next(filter(None, (fault.options for fault in faults)), None),
    )
