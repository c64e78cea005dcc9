"""What is known of onnxruntime 1.32, by op family.

DEPARTURES: for an op, a function that says how onnxruntime leaves the ONNX specification on a case,
or gives None. SCALES: the size of the terms that make up a result, to which a float's error is
proportional. LEAST_COMPARED: for an op that it mostly refuses, how many cases it must still run.
"""

import numpy as np


def peaks(case):
    """The largest magnitude in each input that is given."""
    return [np.abs(given.data.astype(float)).max(initial=0) for given in case.inputs if given]


def product_scale(case):
    x, w, *others = peaks(case)
    return 8 * x * w + sum(others)


def negative_padding(case):
    attributes = case.attributes
    if attributes.get("auto_pad", "").startswith("SAME"):
        kernel = attributes.get("kernel_shape") or case.inputs[1].data.shape[2:]
        if np.any(np.greater(attributes.get("strides", 1), kernel)):
            return "it pads by a negative amount when the stride is longer than the kernel"
    return None
