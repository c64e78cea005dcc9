"""A container with a GPU had no OpenCL platform.

Source: https://github.com/NVIDIA/nvidia-docker/issues/919
Kind (model-labelled): discovery

Cause (suspected, model-labelled): it lacked the ICD file, or the settings that bring the driver in.

Replay: a machine with a loader and no ICD file. The error must say so, with the remedy.
"""

from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


def test_nvidia_docker_919(prover: Prover) -> None:
    prover.check([scenario("broken_machine", variant="no-icd-file")])
