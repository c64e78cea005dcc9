"""A container on an i.MX8 had the GPU's device nodes, and still no platform.

Source: https://github.com/krrishnarraj/clpeak/issues/89
Kind (model-labelled): discovery

Cause (confirmed, model-labelled): the vendor's driver needed a GLES library that was missing, and
all that showed was error -1001.

Replay: a driver whose dependency is missing. The error must name it.
"""

from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


def test_clpeak_89(prover: Prover) -> None:
    prover.check([scenario("broken_machine", variant="dependency-missing")])
