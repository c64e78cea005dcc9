from peers import peaks


def _scale(case):
    """Every sample of a line may add to a bin."""
    x, _, window = (*case.inputs, None, None)[:3]
    factor = abs(window.data).max() if case.op == "STFT" and window else 1
    return peaks(case)[0] * factor * 2 * max(x.data.shape)


def _resized_half(case):
    x, length, axis = (*case.inputs, None, None)[:3]
    if length and case.attributes.get("inverse") and case.attributes.get("onesided"):
        at = axis.data if axis else case.attributes.get("axis", 1 if case.opset < 20 else -2)
        if length.data // 2 + 1 != x.data.shape[at]:
            return "it does not pad or cut half a spectrum to the length that is asked for"
    return None


DEPARTURES = {"DFT": _resized_half}
SCALES = {"DFT": _scale, "STFT": _scale}
