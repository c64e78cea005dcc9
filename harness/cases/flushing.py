"""Cases that tell whether a device flushes denormal floats, though it claims not to."""

from dataclasses import replace
from typing import Any

import numpy as np

from clproof.engine.devices.device import Device
from clproof.harness.cases.math.builtin import BuiltinCase
from clproof.harness.core.case import Case, Judgement
from clproof.harness.core.wrapper import Wrapper


class FlushingCase(Wrapper, frozen=True):
    """Is judged as if the device made no such claim."""

    def judge(self, observed: Any, device: Device) -> Judgement:
        flushing = replace(device.arithmetic, denormals=False)
        return super().judge(observed, replace(device, arithmetic=flushing))


def product_of_denormals() -> Case:
    operands = np.array([[2.0**-140] * 4, [2.0] * 4], np.float32)
    return BuiltinCase("multiply", [""], [1, 4], operands)
