from peers import peaks


def _scale(case):
    """It adds an offset to a position in float, which moves the sample by a slope."""
    x, w, _, *others = peaks(case)
    return x * w * max([1, *others]) * max(case.inputs[0].data.shape[2:]) * 8 + sum(others)


SCALES = {"DeformConv": _scale}
