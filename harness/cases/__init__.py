"""Every kind of case. A kind must be listed here to be replayed."""

from typing import TypeAlias

from clproof.harness.cases.op import OpCase
from clproof.harness.cases.smoke import SmokeCase
from clproof.harness.cases.statistical import StatisticalCase
from clproof.harness.cases.survival import SurvivalCase

AnyCase: TypeAlias = OpCase | SmokeCase | StatisticalCase | SurvivalCase
