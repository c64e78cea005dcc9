from peers import negative_padding, peaks


def _pool(case):
    attributes = case.attributes
    if attributes.get("auto_pad", "").startswith("SAME") and "dilations" in attributes:
        return "it leaves the dilation out of SAME padding"
    if attributes.get("auto_pad") == "VALID" and "ceil_mode" in attributes:
        return "it keeps a partial window, which ONNX's formula for VALID does not"
    return negative_padding(case)


def _average_pool(case):
    if {
        "ceil_mode",
        "count_include_pad",
    } <= case.attributes.keys() and "strides" in case.attributes:
        return "it does not count what a window hangs over the padding, which ONNX's cases do"
    return _pool(case)


DEPARTURES = {"AveragePool": _average_pool, "LpPool": _pool, "MaxPool": _pool}
SCALES = dict.fromkeys(("AveragePool", "GlobalAveragePool"), lambda case: peaks(case)[0])
