from peers import negative_padding, peaks


def _pool(case):
    attributes = case.attributes
    if attributes.get("auto_pad", "").startswith("SAME") and "dilations" in attributes:
        return "it leaves the dilation out of SAME padding"
    if attributes.get("auto_pad") == "VALID" and "ceil_mode" in attributes:
        return "it keeps a partial window, which ONNX's formula for VALID does not"
    return negative_padding(case)


DEPARTURES = {"MaxPool": _pool}
SCALES = {"GlobalAveragePool": lambda case: peaks(case)[0]}
