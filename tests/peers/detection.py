from peers import peaks


def _scale(case):
    """A position's rounding error grows with the image, and moves the result by a slope."""
    return peaks(case)[0] * max(case.inputs[0].data.shape[2:])


SCALES = {"RoiAlign": _scale}
