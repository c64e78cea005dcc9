"""What a program's build options let its floating-point arithmetic do."""

import re
from dataclasses import dataclass
from typing import Self

RELAXED = "-cl-fast-relaxed-math"
UNSAFE = "-cl-unsafe-math-optimizations"
FINITE = "-cl-finite-math-only"
MAD = "-cl-mad-enable"
NO_SIGNED_ZEROS = "-cl-no-signed-zeros"
FLUSH = "-cl-denorms-are-zero"
EXACT_DIVISION = "-cl-fp32-correctly-rounded-divide-sqrt"
SINGLE_CONSTANTS = "-cl-single-precision-constant"
UNOPTIMISED = "-cl-opt-disable"
OWN_BOUNDS = (RELAXED, UNSAFE, FINITE, EXACT_DIVISION, SINGLE_CONSTANTS)
"""The options that change what is due for ordinary numbers."""
MATH_OPTIONS = (*OWN_BOUNDS, MAD, NO_SIGNED_ZEROS, FLUSH, UNOPTIMISED)
_STD = re.compile(r"-cl-std=CL(\d)\.(\d)")


@dataclass(frozen=True)
class Options:
    given: tuple[str, ...] = ()
    version: tuple[int, int] = (1, 2)
    """Of OpenCL C."""

    @classmethod
    def parse(cls, text: str) -> Self:
        version = (1, 2)
        for word in text.split():
            if std := _STD.fullmatch(word):
                version = int(std[1]), int(std[2])
            elif word not in MATH_OPTIONS:
                raise ValueError(f"the math suite has no bounds for the option {word[:60]!r}")
        return cls(tuple(word for word in text.split() if word in MATH_OPTIONS), version)

    @classmethod
    def among(cls, text: str) -> Self:
        """Of a build that may have any others."""
        return cls.parse(
            " ".join(x for x in text.split() if x in MATH_OPTIONS or _STD.fullmatch(x))
        )

    @property
    def relaxed(self) -> bool:
        """-cl-finite-math-only may break any bound. So it is only held to those of the option
        that includes it, -cl-fast-relaxed-math."""
        return any(option in self.given for option in (RELAXED, UNSAFE, FINITE))

    @property
    def bounded(self) -> bool:
        """Before OpenCL C 2.0, relaxed arithmetic has no least accuracy."""
        return not self.relaxed or self.version >= (2, 0)

    @property
    def contracts(self) -> bool:
        return self.relaxed or MAD in self.given

    @property
    def signless(self) -> bool:
        return self.relaxed or NO_SIGNED_ZEROS in self.given

    @property
    def flushes(self) -> bool:
        return self.relaxed or FLUSH in self.given

    @property
    def remark(self) -> str:
        """For the end of a rule."""
        if not self.given:
            return ""
        return (
            f" The program is built with {' '.join(self.given)}, and all that this permits is "
            'allowed for (OpenCL API, "Compiler Options").'
        )
