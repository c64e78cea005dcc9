"""An op that is launched in one of the ways that a tuner can pick."""

from msgspec.structs import asdict

from clproof.engine.errors import DeviceLimitError
from clproof.engine.variants import VARIANTS, Forced
from clproof.harness.case import Place, Rig
from clproof.harness.cases.op import Observed, OpCase
from clproof.harness.trail import Trail


class VariantCase(OpCase, tag="variant", frozen=True):
    variant: str = ""

    def __post_init__(self) -> None:
        if self.variant not in VARIANTS:
            raise ValueError(f"there is no variant {self.variant!r}")

    def execute(self, rig: Rig) -> Observed:
        rig.runtime.chooser = forced = Forced(VARIANTS[self.variant])
        try:
            observed = super().execute(rig)
        finally:
            rig.runtime.chooser = None
        if not forced.taken:
            raise DeviceLimitError(f"no kernel of the case can run as {self.variant} here")
        return observed

    def describe(self) -> str:
        return f"{super().describe()}\nlaunched as {self.variant}"

    def place(self, trail: Trail) -> Place:
        subject, variant = super().place(trail)
        return subject, f"{variant}-{self.variant}"


def launched_as(variant: str, case: OpCase) -> VariantCase:
    return VariantCase(**asdict(case), variant=variant)
