"""The targets on an NVIDIA GPU, each beside its peer: python benchmarks/gpu.py"""

import subprocess
import sys
from pathlib import Path

_RUNS = (
    ("compare.py", "mobilenet_v2", "resnet50", "sgemm", "--engines", "clproof,pytorch-graph"),
    ("decoding.py", "--engines", "clproof-tensors,pytorch"),
)

if __name__ == "__main__":
    commands = [[Path(__file__).with_name(script), *rest] for script, *rest in _RUNS]
    sys.exit(max([subprocess.call([sys.executable, *x, "--device", "gpu"]) for x in commands]))
