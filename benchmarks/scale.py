"""How a run's time and memory grow with its cases: python benchmarks/scale.py TEST [FACTOR]..."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from clproof.harness.results import record

# `clproof run`, with the quick profile's cases multiplied by the first argument.
_RUN = """
import dataclasses, sys
from clproof.harness import cli
from clproof.harness.core import settings
quick = settings.PROFILES["quick"]
settings.PROFILES["quick"] = dataclasses.replace(quick, effort=int(sys.argv.pop(1)))
cli.main()
"""


def measure(test: str, factor: int) -> str:
    with tempfile.TemporaryDirectory() as out:
        options = ["run", "--suite", test.partition("/")[0], "-k", test, "--seed", "1", "-n", "1"]
        command = [sys.executable, "-P", "-c", _RUN, str(factor), *options, "--out", out]
        run, started = psutil.Popen(command, stdout=subprocess.DEVNULL), time.monotonic()
        own = children = cpu = 0
        while run.poll() is None:
            with suppress(psutil.Error):
                own, cpu = max(own, run.memory_info().rss), sum(run.cpu_times()[:4])
                family = run.children(recursive=True)
                children = max([children, *(child.memory_info().rss for child in family)])
            time.sleep(0.1)
        if run.returncode:
            sys.exit(run.returncode)
        cases = sum(test.cases for test in record.read(Path(out, record.RESULTS_FILE)).tests)
    seconds = time.monotonic() - started
    return f"| {cases:,} | {seconds:.0f} | {cpu:.0f} | {own >> 20} | {children >> 20} |"


if __name__ == "__main__":
    print("| Cases | Seconds | CPU seconds | Harness, MiB | Device's process, MiB |")
    for factor in map(int, sys.argv[2:] or (2, 20, 200)):
        print(measure(sys.argv[1], factor), flush=True)
