"""The process in which a tuner's candidates are built, run, judged and timed, in that order."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from clproof.engine.devices.device import Device
from clproof.engine.launch.runtime import Runtime
from clproof.engine.launch.variants import Forced, Variant, Work
from clproof.engine.memory.guards import CheckedAllocator
from clproof.engine.planning.allowance import Allowance
from clproof.engine.planning.options import Options
from clproof.engine.planning.plan import Plan
from clproof.engine.planning.plan_memory import Weights
from clproof.engine.planning.planner import plan_stage
from clproof.engine.planning.schedule import Schedule
from clproof.engine.planning.stage import Snapshot
from clproof.reference import UnsupportedError
from clproof.reference.graph import Graph
from clproof.reference.ops import OPS
from clproof.reference.oracle import compare
from clproof.reference.shapes import Array, DType, Shape

_ENOUGH_SECONDS = 1.0


@dataclass
class _Bench:
    """What the process keeps from one request to the next."""

    runtime: Runtime = field(init=False)
    work: Work = field(init=False)
    feeds: dict[str, Array] = field(init=False)
    allocator: CheckedAllocator = field(init=False)
    plan: Plan = field(init=False)
    snapshot: Snapshot = field(init=False)
    held: ExitStack = field(default_factory=ExitStack)
    right: tuple[str, list[bytes]] | None = None
    """The work that was last found right, and its outputs then."""


bench = _Bench()


def open_device(device: Device, cache: Path | None) -> None:
    bench.runtime = Runtime(device, cache)


def build(work: Work, variant: Variant | None) -> bool:
    """False if the variant changes no launch."""
    runtime, graph = bench.runtime, _graph(work, random := np.random.default_rng(0))
    bench.held.close()
    bench.work, bench.allocator = work, CheckedAllocator(runtime.driver, "nan")
    bench.feeds = {
        name: _sample(each.dtype, tuple(map(int, each.dims or ())), random)
        for name, each in work.fed.items()
    }
    schedule = Schedule(graph)
    options = Options(work.precision, work.layout, converts_on_device=False)
    runtime.chooser = forced = Forced(variant)
    stage = plan_stage(runtime, schedule, 0, bench.feeds, options)
    weights: Weights = {}
    bench.held.callback(lambda: list(map(bench.allocator.release, weights.values())))
    bench.plan = Plan(stage, bench.allocator, weights)
    bench.held.callback(bench.plan.release)
    placed = [(group.placement.nodes, group.placement.where) for group in stage.groups[:1]]
    if placed != [(work.nodes, work.layout)]:
        raise UnsupportedError("by itself, the work is planned in another way")
    return variant is None or forced.mattered


def run() -> None:
    snapshots: list[Snapshot] = []
    bench.plan.run(bench.feeds, snapshots.append)
    bench.snapshot = snapshots[0]


def judge() -> str:
    """What is wrong, if anything."""
    for damage in bench.allocator.inspect():
        return damage.detail
    work, placement, outputs = bench.work, bench.snapshot.placement, bench.snapshot.outputs
    found = work.digest(), [array.tobytes() for array in outputs.values()]
    if found == bench.right:
        return ""
    allowance, judged = Allowance(bench.runtime.device, work.precision), 0
    memory = allowance.memory(image=placement.where == "image")
    results = allowance.results(placement.nodes, bench.snapshot.inputs, placement.via_images)
    for name, allowed in results.items():
        comparison = compare(outputs[name], allowed, outputs[name].dtype, memory)
        if comparison.mismatch:
            return str(comparison.mismatch)
        judged += comparison.judged
    if not judged:
        raise UnsupportedError("the reference bounds none of its results")
    bench.right = found
    return ""


def measure(repeats: int) -> float:
    """The shortest time of its launches, since noise only ever adds.

    It is the device's own: on a GPU, the host's wait is longer than most kernels.
    """
    times = list[float]()
    while len(times) < repeats and sum(times) < _ENOUGH_SECONDS:
        times.append(sum(seconds for _, seconds in bench.plan.profile()[:1]))
    return min(times)


def _graph(work: Work, random: np.random.Generator) -> Graph:
    head, constants = work.nodes[0], dict(work.constants)
    for position, name in enumerate(head.inputs):
        weights = constants.get(name, np.float32(0))
        if weights.ndim > 1 and weights.dtype.kind == "f" and position not in OPS[head.op].static:
            constants[name] = _sample(weights.dtype, weights.shape, random)
    return Graph(work.fed, constants, work.nodes, tuple(filter(None, work.nodes[-1].outputs)))


def _sample(dtype: DType, shape: Shape, random: np.random.Generator) -> Array:
    """Floats are small and whole, so that a sum is exact and one wrong term of it shows."""
    if dtype.kind == "f":
        return np.asarray(random.choice(np.array([-3, -2, -1, 1, 2, 3], dtype), shape))
    if dtype.itemsize == 1:
        return np.asarray(random.integers(0, 2 if dtype.kind == "b" else 256, shape)).astype(dtype)
    # Wider integers are most often indices.
    return np.zeros(shape, dtype)
