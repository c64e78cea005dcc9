from peers import peaks

SCALES = {"Col2Im": lambda case: 8 * peaks(case)[0]}


def _dilated(case):
    if "dilations" in case.attributes and case.inputs[1].data.size != 2:
        return "outside two dimensions, it divides the channels by the size of the dilated block"
    return None


DEPARTURES = {"Col2Im": _dilated}
