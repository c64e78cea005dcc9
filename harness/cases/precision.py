"""One op in a half precision and in fp32, on the same device and the same numbers."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from clproof.engine.devices.device import Device
from clproof.harness.cases.op import Observed, OpCase
from clproof.harness.core.case import Judgement, Rig, Rule, Violation
from clproof.harness.core.element import Element
from clproof.reference.arithmetic import ulp
from clproof.reference.interval import as_interval
from clproof.reference.oracle import is_slight

_APART = Rule(
    "fp16-against-fp32",
    "Where inputs and result fit a half, fp16 may differ from fp32 only by the rounding of a "
    "float sum and of the stored result. A total past 65,504 on the way must not overflow "
    '(OpenCL C, "Relative Error as ULPs" and "Vector Data Load and Store Functions").',
)
_HALF_MIN_NORMAL = float(np.finfo(np.float16).smallest_normal)


@dataclasses.dataclass(frozen=True)
class Both(Observed):
    single: Observed


class PrecisionCase(OpCase, tag="precision", frozen=True):
    """Its inputs must be numbers that a half holds."""

    def execute(self, rig: Rig) -> Both:
        single, half = OpCase.execute(self._single(), rig), super().execute(rig)
        return Both(half.outputs, half.damage, single)

    def judge(self, observed: Observed, device: Device) -> Judgement:
        assert isinstance(observed, Both)
        baseline = OpCase.judge(self._single(), observed.single, device)
        if baseline.violations:
            place = (self.op, "fp32")
            named = [
                dataclasses.replace(v, detail=f"in fp32, {v.detail}", place=place)
                for v in baseline.violations
            ]
            return Judgement(named, baseline.judged)
        half, single = (side.outputs[0].astype(np.float64) for side in (observed, observed.single))
        allowed = as_interval(self.allowed(device)[0], device.arithmetic)
        # An image may flush a result that is too small for a normal half.
        room = allowed.high - allowed.low + np.maximum(ulp(single, np.float16), _HALF_MIN_NORMAL)
        if not (apart := ~(np.abs(half - single) <= room)).any():
            return super().judge(observed, device)
        at = tuple(map(int, np.argwhere(apart)[0]))
        detail = (
            f"element {list(at)} is {half[at]:.9g} in {self.precision} and {single[at]:.9g} in "
            f"fp32; they may differ by {room[at]:.3g} ({apart.sum():,} of {apart.size:,} wrong)"
        )
        element = Element.at(half, at, in_image=self.layout == "image")
        slight = is_slight(half, single - room, single + room, np.dtype(np.float16))[apart].all()
        violation = Violation(_APART, detail, element=element, slight=bool(slight))
        return Judgement([violation], apart.size)

    def _single(self) -> "PrecisionCase":
        return replace(self, precision="fp32")
