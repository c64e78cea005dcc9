import numpy as np

from clproof.reference import evaluate
from peers import peaks


def _resize(case):
    attributes, x = case.attributes, case.inputs[0].data
    if "keep_aspect_ratio_policy" in attributes and min(attributes["axes"]) < 0:
        return "it ignores negative axes when it keeps the aspect ratio"
    (y,) = evaluate(case.model(), case.feeds()).values()
    if any(np.equal(x.shape, y.shape) & _asked_to_change(case)):
        return "it skips an axis whose length stays, although its samples move"
    if "mode" not in attributes and _rounding_decides(case):
        return "its coordinates are floats, and one lies on a pixel's edge"
    return None


def _asked_to_change(case):
    x, roi, scales = (given and given.data for given in (*case.inputs, None)[:3])
    axes, asked = case.attributes.get("axes", list(range(x.ndim))), np.zeros(x.ndim, bool)
    if scales is not None and scales.size:
        asked[axes] |= scales != 1
    if roi is not None and roi.size:
        asked[axes] |= (roi.reshape(2, -1) != [[0], [1]]).any(axis=0)
    asked[axes] |= "keep_aspect_ratio_policy" in case.attributes
    # This transform shifts by half a pixel even at scale 1.
    return asked | ("tf_half_pixel_for_nn" in case.attributes.values())


def _rounding_decides(case):
    """Whether a scale or an edge of the region is a number that a float only comes near."""
    vectors = [given.data for given in case.inputs[1:3] if given]
    return any((vector * 4 % 1 != 0).any() for vector in vectors)


DEPARTURES = {"Resize": _resize}
SCALES = {"Resize": lambda case: peaks(case)[0]}
