"""Cases that tell whether a fault lies below all built-ins: in denormals, loads or stores."""

from dataclasses import replace
from typing import Any

import numpy as np

from clproof.engine.devices.device import Device
from clproof.harness.cases.math.builtin import BuiltinCase
from clproof.harness.core.case import Case, Judgement
from clproof.harness.core.wrapper import Wrapper


class FlushingCase(Wrapper, frozen=True):
    """Is judged as if the device did not claim denormals."""

    def judge(self, observed: Any, device: Device) -> Judgement:
        flushing = replace(device.arithmetic, denormals=False)
        return super().judge(observed, replace(device, arithmetic=flushing))


def product_of_denormals() -> Case:
    operands = np.array([[2.0**-140] * 4, [2.0] * 4], np.float32)
    return BuiltinCase("multiply", [""], [1, 4], operands)


def plain_sums() -> Case:
    operands = np.arange(2 * 96, dtype=np.float32).reshape(2, -1)
    return BuiltinCase("add", [""], [1, 2, 3, 4, 8, 16], operands, shift=1)
