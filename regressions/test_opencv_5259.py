"""Releasing a buffer failed once it had had two host views at a time.

Source: https://github.com/opencv/opencv/issues/5259
Kind (model-labelled): memory_lifetime

Cause (confirmed, model-labelled): maps were not counted for each buffer.

Replay: those steps on a wrapped array of 100 bytes, with a write through the view that lives
longer.
"""

from clproof.harness.cases.lifetime import LifetimeCase
from clproof.harness.prover import Prover
from clproof.reference.lifetime import Step


def test_opencv_5259(prover: Prover) -> None:
    steps = [
        Step("wrap", stop=25, value=1),
        Step("view"),
        Step("view"),
        Step("drop", on=1),
        Step("write", on=2, stop=5, value=7),
        Step("drop", on=2),
        Step("add", value=2),
        Step("download"),
        Step("release"),
    ]
    prover.check([LifetimeCase([steps])])
