"""Workarounds on builds: without an option, a hint or a replaced kernel file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clproof.engine.devices.device import Device
from clproof.engine.opencl.calls import BUILDS
from clproof.engine.opencl.trace import Step
from clproof.harness.workarounds.programs import Code, Rewriting, codes_of
from clproof.harness.workarounds.workaround import Workaround
from clproof.kernels import is_part_of, replaced_files
from clproof.reference.math import options as math

PERMISSIONS = (
    *(math.RELAXED, math.UNSAFE, math.FINITE, math.MAD, math.NO_SIGNED_ZEROS, math.FLUSH),
    *("-cl-strict-aliasing", "-cl-no-subgroup-ifp"),
)
"""The options that only allow the compiler more."""
_REQUIRED_SIZE = "reqd_work_group_size"
_ATTRIBUTES = (
    *(_REQUIRED_SIZE, "work_group_size_hint", "vec_type_hint"),
    *("always_inline", "noinline", "opencl_unroll_hint"),
)
_ARGUMENTS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
HINTS = {
    "#pragma unroll": re.compile(r'#[ \t]*pragma[ \t]+unroll\b.*|_Pragma\("unroll\b[^"]*"\)'),
    # An attribute's list may have gaps, or be empty.
    **{name: re.compile(rf"\b(?:__)?{name}(?:__)?\b(?:\s*{_ARGUMENTS})?") for name in _ATTRIBUTES},
}


@dataclass(frozen=True)
class _Without:
    what: str

    def __call__(self) -> Rewriting:
        return (
            Rewriting(source=self._hint) if self.what in HINTS else Rewriting(options=self._option)
        )

    def _hint(self, source: str, options: str) -> str:
        """Lines keep their numbers."""
        return HINTS[self.what].sub(lambda hint: "\\\n" * hint[0].count("\n"), source)

    def _option(self, options: str) -> str:
        return re.sub(rf"(?<!\S){self.what}(?!\S)", "", options)


def workarounds_for(steps: Sequence[Step], device: Device) -> list[Workaround]:
    codes = codes_of(steps, device)
    return [
        *(
            Workaround(what, f"build without {what}", _Without(what))
            for what in (*_options(steps, codes), *_hints(steps, codes))
        ),
        *(
            Workaround(f"{name}.cl", f"use the {name}.cl that clproof ships", Rewriting, ships=name)
            for name in replaced_files()
            if any(is_part_of(name, code.source) for code in codes)
        ),
    ]


def _options(steps: Sequence[Step], codes: Sequence[Code]) -> list[str]:
    built = (step["options"] or "" for step in steps if step.name in BUILDS)
    given = {word for options in built for word in options.split()}
    if any("__FAST_RELAXED_MATH__" in code.source for code in codes):
        # It would be another program.
        given.discard(math.RELAXED)
    return [option for option in PERMISSIONS if option in given]


def _hints(steps: Sequence[Step], codes: Sequence[Code]) -> Iterator[str]:
    launches = [step for step in steps if step.name == "clEnqueueNDRangeKernel"]
    counts_on_size = any(launch.refusal or not launch["group"] for launch in launches)
    for hint, pattern in HINTS.items():
        is_needed = hint == _REQUIRED_SIZE and counts_on_size
        if not is_needed and any(pattern.search(code.text) for code in codes):
            yield hint
