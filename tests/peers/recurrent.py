import numpy as np

from clproof.reference import evaluate
from clproof.reference.recurrence import ACTIVATIONS


def _recurrent(case):
    x, _, _, _, lengths, *states = (given and given.data for given in (*case.inputs, None, None))
    if not x.size:
        return "an empty input can end its process"
    if lengths is not None and not lengths.all() and any(s is not None for s in states[:2]):
        return "a sequence of length 0 gives zeros, not its initial state"
    names = case.attributes.get("activations", [])
    if "Softplus" in names and np.abs(x).max() > 20:
        return "its Softplus overflows"
    for position, attribute in enumerate(("activation_alpha", "activation_beta")):
        takes = [len(ACTIVATIONS[name][1]) > position for name in names]
        given = len(case.attributes.get(attribute, []))
        if case.op == "RNN" and any(takes) and not (all(takes[:given]) and given == sum(takes)):
            return "its RNN takes alpha and beta by direction, and has no defaults for them"
        defaulted = [name for name, taker in zip(names, takes, strict=True) if taker][given:]
        if {"Affine", "ScaledTanh", "ThresholdedRelu"}.intersection(defaulted):
            return "the defaults of these functions are 0"
    return None


def _scale(case):
    x = np.abs(case.inputs[0].data).max()
    return max(x, 1, *(np.abs(y).max() for y in evaluate(case.model(), case.feeds()).values()))


DEPARTURES = dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent)
SCALES = dict.fromkeys(DEPARTURES, _scale)
