"""Run the engine's kernels under Oclgrind, which checks each access, and name any never reached.

It takes small cases of the ops and graphs suites, on buffers of exactly their tensors' sizes.
"""

import argparse
import re
import sys
from collections import Counter
from functools import partial
from importlib.resources import files
from itertools import product

from hypothesis import HealthCheck, Phase, assume, given, seed, settings
from msgspec.structs import replace
from test_compiler_suite import OCLGRIND, RACES

from clproof.conformance.strategies import STRATEGIES, op_cases, variants
from clproof.conformance.strategies.graphs import graph_cases
from clproof.engine.errors import DeviceLimitError
from clproof.engine.ops import LAUNCHERS
from clproof.engine.storage import LAYOUTS, NATIVE
from clproof.engine.variants import VARIANTS
from clproof.harness.cases.op import OpCase
from clproof.harness.cases.runtime.variant import launched_as
from clproof.harness.process import TrailedChild
from clproof.reference import UnsupportedError

MOST_ELEMENTS = 1500
OPS_WITH = {"product": ("Conv", "Gemm"), "width": ("Conv", "Resize", "Softmax")}
KERNEL = re.compile(
    r"^(?:kernel void|TILED void|WIDE_KERNEL void|GROUPED void|ELEMENTWISE\(|PREDICATE\() ?(\w+)",
    re.M,
)


class Simulator:
    def __init__(self):
        self.counts, self.reached, self._child = Counter(), set(), None

    def run(self, case):
        if not self._child:
            # The largest tile needs more than its 32 KiB.
            settings = {**dict.fromkeys(RACES, "1"), "OCLGRIND_LOCAL_MEM_SIZE": "49152"}
            self._child = TrailedChild({**settings, "OCL_ICD_VENDORS": str(OCLGRIND)})
            self._device = self._child.ask("oclgrind", lambda waited: False)
        reply = self._child.ask(case, lambda waited: False)
        said = self._child.output().strip()
        if isinstance(reply, UnsupportedError | DeviceLimitError):
            return
        self.reached.update(self._child.trail().kernels)
        try:
            said += "".join(v.detail for v in case.judge(reply, self._device).violations)
        except (AttributeError, TypeError):
            said += str(reply)
        self.counts["faulty" if said else "clean"] += 1
        if said:
            print(f"{case.describe()}\n{said[:1500]}\n", flush=True)
            self.stop()

    def stop(self):
        if self._child:
            self._child.stop()
        self._child = None


def strategies(names):
    for op in sorted(STRATEGIES.keys() & (names or STRATEGIES)):
        usable = (variant for variant in variants(op) if variant[0] != NATIVE)
        yield from (op_cases(op, precision, layout=layout) for precision, layout in usable)
    if "variants" in names or not names:
        for name, variant in VARIANTS.items():
            for op, precision in product(OPS_WITH.get(variant.knob, ()), ("fp32", "fp16")):
                yield op_cases(op, precision).map(partial(launched_as, name))
    if "graphs" in names or not names:
        for layout in LAYOUTS:
            yield from (
                graph_cases(p, layout, chains) for p in ("fp32", "fp16") for chains in (1, 0)
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="ops, graphs or variants; default: all")
    parser.add_argument("--cases", type=int, default=12, help="for each precision and layout")
    parser.add_argument("--seed", type=int, default=1)
    options, simulator = parser.parse_args(), Simulator()
    for strategy in strategies(options.names):

        @seed(options.seed)
        @settings(
            max_examples=options.cases,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(strategy)
        def simulate(case):
            if isinstance(case, OpCase):
                assume(sum(x.data.size for x in case.inputs if x) <= MOST_ELEMENTS)
            else:
                case = replace(case, runs=[min(case.runs, key=lambda feeds: feeds["x"].size)])
                assume(case.runs[0]["x"].size <= MOST_ELEMENTS // 10)
            simulator.run(replace(case, guarding="exact"))

        simulate()
    simulator.stop()
    families = {f"{file}.cl" for file, _ in LAUNCHERS.values()}
    sources = [f for f in files("clproof.kernels").iterdir() if f.name in families]
    missed = {name for f in sources for name in KERNEL.findall(f.read_text())} - simulator.reached
    print(f"{dict(simulator.counts)} in {len(simulator.reached)} kernels")
    print(f"never reached: {', '.join(sorted(missed)) or 'none'}")
    return int(bool(simulator.counts["faulty"]))


if __name__ == "__main__":
    sys.exit(main())
