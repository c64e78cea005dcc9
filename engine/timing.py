"""Time a session, with what happens once kept apart from what happens in every run."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from clproof.engine.planning.executor import Executor
from clproof.engine.planning.plan import Plan
from clproof.engine.session import Session
from clproof.reference.shapes import Array

_PROFILED_RUNS = 5


@dataclass(frozen=True)
class Layer:
    name: str
    ops: list[str]
    kernels: list[str]
    seconds: float


@dataclass(frozen=True)
class Timing:
    """`first_result` includes `compilation` and `tuning`. `runs` include the transfers.

    Through a link, `runs` are the device's time in OpenCL calls, and all else is the host's time.
    """

    first_result: float
    compilation: float
    built_from_source: int
    built_from_cache: int
    tuning: float
    runs: list[float]
    layers: list[Layer]
    device_bytes: int
    on_host: list[str]
    runs_with_link: list[float]


def timed(session: Session, feeds: Mapping[str, Array], warmup: int, repeats: int) -> Timing:
    runtime, executor, builds = session._runtime, session._executor, session.builds
    assert runtime
    assert isinstance(executor, Executor)
    clock = runtime.driver.process.clock

    def run() -> tuple[float, float]:
        """Its seconds on the device's machine, and on this one."""
        there, here = clock(), time.perf_counter()
        session.run(feeds)
        here = time.perf_counter() - here
        return clock() - there, here

    _, first = run()
    runs = [run() for _ in range(warmup + repeats)][warmup:]
    return Timing(
        first_result=first,
        compilation=builds.seconds,
        built_from_source=builds.from_source,
        built_from_cache=builds.from_cache,
        tuning=session.tuning.seconds,
        runs=[there for there, _ in runs],
        layers=[
            layer
            for part, times in zip(executor.last_run, executor.times_run(), strict=True)
            if isinstance(part, Plan)
            for layer in _layers(part, times)
        ],
        device_bytes=executor.device_bytes(),
        on_host=list(executor.on_host.values()),
        runs_with_link=[here for _, here in runs if runtime.device.via],
    )


def _layers(plan: Plan, times: int) -> list[Layer]:
    profiles = [plan.profile() for _ in range(_PROFILED_RUNS)]
    return [
        Layer(
            name=placement.nodes[0].name if placement.nodes else "",
            ops=[node.op for node in placement.nodes],
            kernels=list(placement.kernels),
            seconds=times * float(np.median([profile[i][1] for profile in profiles])),
        )
        for i, (placement, _) in enumerate(profiles[0])
    ]
