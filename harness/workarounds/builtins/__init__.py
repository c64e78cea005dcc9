"""Workarounds for built-ins: the program calls a substitute in place of the driver's function."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from clproof.engine.devices.device import Device
from clproof.engine.launch.runtime import has_int64
from clproof.engine.opencl.trace import Step
from clproof.engine.opencl.transport import Layer
from clproof.harness.workarounds.builtins import conversions, floats, images, integers, others
from clproof.harness.workarounds.builtins.overloads import Substitute
from clproof.harness.workarounds.builtins.rewriting import library_for, rewritten
from clproof.harness.workarounds.programs import Code, Rewriting, codes_of
from clproof.harness.workarounds.workaround import Workaround

SUBSTITUTES = {
    substitute.avoids: substitute
    for module in (floats, integers, conversions, others, images)
    for substitute in module.SUBSTITUTES
}
_WITHOUT_SUBSTITUTE = re.compile(
    r"(?:(?:intel_)?sub_group|(?:async_)?work_group|atom|atomic|get|arm_dot|dot_acc|dot_4x8packed)_\w+"
    r"|arm_dot|(?:read|write)_image\w+"
)
_KINDS = re.compile(r"([a-z]+)-to-([a-z]+)")
_LATER = re.compile(r"-cl-std=CL[2-9]")
_WIDE = {"long", "ulong", "double"}


@dataclass(frozen=True)
class _Substituting:
    avoids: str

    def __call__(self) -> Layer:
        if self.avoids in images.NAMES:
            return images.TwinImages(self.avoids)
        return Rewriting(source=self._rewritten)

    def _rewritten(self, source: str, options: str) -> str:
        return rewritten(SUBSTITUTES[self.avoids], source, options)


def workaround(avoids: str) -> Workaround:
    advice = SUBSTITUTES[avoids].advice or f"compute {avoids} with a function of your own"
    return Workaround(avoids, advice, _Substituting(avoids))


def workarounds_for(steps: Sequence[Step], device: Device) -> list[Workaround]:
    codes = codes_of(steps, device)
    return [
        workaround(avoids)
        for avoids, substitute in SUBSTITUTES.items()
        if any(_serves(substitute, code, device) for code in codes)
    ]


def avoided_by(subject: str, variant: str) -> str:
    """The built-in that a finding of the math suite is about. Empty if it is no single one."""
    if subject == "convert" and (kinds := _KINDS.match(variant)):
        return conversions.conversion_name(*kinds.groups())
    return subject if subject in SUBSTITUTES or _WITHOUT_SUBSTITUTE.fullmatch(subject) else ""


def _serves(substitute: Substitute, code: Code, device: Device) -> bool:
    avoids = substitute.avoids
    if not (names := code.calls.intersection(substitute.names)):
        return False
    if avoids in (others.ONLY_BEFORE_2 if _LATER.search(code.options) else others.ONLY_FROM_2):
        return False
    if avoids in images.NAMES and not images.takes_twins(avoids, code):
        return False
    if avoids.startswith("convert half") and "cl_khr_fp16" not in code.text:
        return False
    if has_int64(device) and device.arithmetic.rounds_to_nearest:
        return True
    # The library computes with longs, and rounds to nearest.
    defined = [each for name in names for each in substitute.define(name)]
    text = "".join(str(each) for each in defined if _WIDE.isdisjoint(each.types))
    return "long" not in text + library_for(text)
