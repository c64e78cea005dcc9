"""A segfault with two OCR models, reported on an Adreno 618.

Source: https://github.com/PaddlePaddle/Paddle-Lite/issues/8586

Confirmed by the report: a detector and a recogniser ran in one process, in fp32 and in images, with
tuning on. It died some 107 s in, after the detector's two transposed convolutions. Caches were
written only at exit, so each crash lost them, and the second model's cache path replaced the
first's. Another user's tuning never ended.

Unknown: the cause of the crash itself.

This replays the workload, from .pdmodel files, and the circumstances. It has not been run on Adreno
hardware.
"""

import pytest

from clproof.harness.cases.runtime.case import RuntimeCase
from clproof.harness.cases.runtime.workload import Workload
from clproof.harness.prover import Prover
from clproof.regressions.paddle_models import Network


def _detector_head(prover: Prover) -> Workload:
    net = Network("a detector's head", (1, 24, 112, 112))
    net.conv("conv2d_transpose", net.signs(24, 24, 2, 2), net.signs(24), strides=[2, 2])
    net.add("relu")
    # A power of two keeps the sums exact, and the sigmoid away from its flat ends.
    net.conv("conv2d_transpose", net.signs(24, 1, 2, 2) / 16, net.signs(1), strides=[2, 2])
    net.add("sigmoid", exact=False)
    return net.workload(_layout(prover))


def _detector(prover: Prover) -> Workload:
    """Like the recogniser, one small op, for what does not depend on the model."""
    net = Network("a detector", (1, 3, 8, 20))
    net.add("relu")
    return net.workload(_layout(prover))


def _recogniser(prover: Prover) -> Workload:
    net = Network("a recogniser", (1, 3, 8, 20))
    net.pool("max", [1, 2])
    return net.workload(_layout(prover))


def _layout(prover: Prover) -> str:
    return "image" if prover.device.images else "buffer"


@pytest.mark.heavy
def test_ocr_tuning(prover: Prover) -> None:
    prover.check([RuntimeCase("tuned", [_detector_head(prover)])])


@pytest.mark.parametrize("tune", ["none", "rapid"])
def test_ocr_two_caches(prover: Prover, tune: str) -> None:
    models = [_detector(prover), _recogniser(prover)]
    prover.check([RuntimeCase("own_caches", models, {"variant": tune})])


@pytest.mark.parametrize("scenario", ["killed_after_first_build", "bad_candidates"])
def test_ocr_mishap(prover: Prover, scenario: str) -> None:
    prover.check([RuntimeCase(scenario, [_recogniser(prover)])])
