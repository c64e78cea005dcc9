"""Scenarios of what befalls a program: bad handles, failed builds, updates, threads and forks."""

import multiprocessing
import threading
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from clproof.engine import Session
from clproof.engine.devices.device import Device
from clproof.engine.opencl.constants import DRIVER_INFO
from clproof.engine.opencl.driver import Driver
from clproof.engine.opencl.layers import Observer, implicitly
from clproof.engine.opencl.transport import Call, Depth, Layer
from clproof.engine.support.errors import DriverError, HandleError
from clproof.harness.cases.runtime.scene import Scene, use
from clproof.harness.cases.runtime.workload import Workload
from clproof.harness.core.case import Rule
from clproof.reference.shapes import Array

_REFUSED = Rule(
    "bad-handle",
    "Only live objects of the same context may be passed to OpenCL (OpenCL API specification, "
    '"Contexts").',
)
_SURFACES = Rule("error-hidden", "A build that fails must be an error that the caller can catch.")
_KEYED = Rule("stale-binary", "A binary that one version of a driver made is given to no other.")
_STEADY = Rule("memory-grows", "Running a session again takes no more of the device's memory.")
_INVALID_BUILD_OPTIONS = -43
_COPIED_BYTES = 128
# Without it, each process claims a folder of the scene's cache for the driver, as a user's would.
_OWN_DRIVER_CACHE = {"POCL_CACHE_DIR": None}


def bad_copy_source(scene: Scene, variant: str) -> None:
    """`variant` is `host`, `released` or `foreign`."""
    driver, calls = Driver(scene.device), []
    owner = scene.runtime.driver if variant == "foreign" else driver
    with ExitStack() as held:
        held.callback(driver.release, target := driver.create_buffer(_COPIED_BYTES))
        source: Any = np.ones(_COPIED_BYTES, np.uint8)
        if variant != "host":
            source = owner.create_buffer(_COPIED_BYTES)
        if variant == "foreign":
            held.callback(owner.release, source)
        elif variant == "released":
            owner.release(source)
        driver.add(Observer(lambda call: calls.append(call.name)))
        refused = False
        try:
            driver.copy(source, target, _COPIED_BYTES)
        except Exception as error:
            refused = isinstance(error, HandleError) and not calls
        scene.expect(_REFUSED, refused, f"with a {variant} source, the driver saw {calls}")


def failed_build(scene: Scene) -> None:
    refusing, raised = True, None

    def refuse(call: Call) -> None:
        if refusing and call.name == "clBuildProgram":
            raise call.error(_INVALID_BUILD_OPTIONS)

    with _observed_session(scene, refuse) as session:
        try:
            session.run(scene.workload.feeds)
        except DriverError as error:
            raised = error.code
        refusing = False
        detail = f"clBuildProgram returned {_INVALID_BUILD_OPTIONS}, and the caller got {raised}"
        scene.expect(_SURFACES, raised == _INVALID_BUILD_OPTIONS, detail)
        scene.result("after a failed build", session.run(scene.workload.feeds))


class _Updated(Layer):
    depth, minds_launches = Depth.FAULTS, False

    def make(self, call: Call) -> None:
        self.inner.make(call)
        asked = call.name == "clGetDeviceInfo" and call["key"] == DRIVER_INFO["VERSION"]
        if asked and call["value"] is not None:
            self.inner.settle()
            call["value"][0] ^= 1


def driver_update(scene: Scene) -> None:
    """The same driver then gives another version, so it would accept the old binaries."""
    scene.here("before the update")
    with implicitly(_Updated):
        compiled = scene.here("after the update").compiled
    scene.expect(_KEYED, not compiled.from_cache, f"after the update, {compiled}")


def half_written_caches(scene: Scene) -> None:
    """Every file that a process left is cut short, the driver's own among them."""
    run = partial(use, scene.workload, scene.device)
    scene.elsewhere("on a cold cache", run, **_OWN_DRIVER_CACHE)
    for path in filter(lambda path: path.is_file(), scene.cache.rglob("*")):
        whole, mode = path.read_bytes(), path.stat().st_mode
        # An agent may still be running from it, and then it cannot be written.
        path.unlink()
        path.write_bytes(whole[: len(whole) // 2])
        path.chmod(mode)
    if scene.device.via:
        scene.played.judgement.notes.append(
            "the driver's own cache is not the session's, and stays"
        )
    when = "on half-written caches"
    scene.result(when, scene.elsewhere(when, run, **_OWN_DRIVER_CACHE).outputs)


def threads_at_start(scene: Scene) -> None:
    scene.require_python_there("its threads must be those that call the driver")
    when = "on one of two threads that made a process's first OpenCL calls"
    for outputs in scene.elsewhere(when, partial(_start_twice, scene.workload, scene.device)):
        scene.result(when, outputs)


def _start_twice(workload: Workload, device: Device) -> list[dict[str, Array]]:
    ready = threading.Barrier(2)

    def start(_: int) -> dict[str, Array]:
        ready.wait()
        with _session(workload, device) as session:
            return session.run(workload.feeds)

    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(start, range(2)))


def forked_pools(scene: Scene) -> None:
    """The pools' workers do not use OpenCL. A hang is ended by the case's timeout."""
    scene.require_python_there("it forks the process that holds the driver")
    when = "after forked pools had come and gone"
    scene.result(when, scene.elsewhere(when, partial(_fork_pools, scene.workload, scene.device)))


def _fork_pools(workload: Workload, device: Device) -> dict[str, Array]:
    with _session(workload, device) as session, warnings.catch_warnings(action="ignore"):
        session.run(workload.feeds)
        for _ in range(3):
            pool = multiprocessing.get_context("fork").Pool(2)
            pool.map(abs, range(4))
            pool.close()
            pool.join()
        return session.run(workload.feeds)


def many_runs(scene: Scene, runs: int) -> None:
    names = Counter[str]()
    with _observed_session(scene, lambda call: names.update([call.name])) as session:
        scene.result("in the first run", session.run(scene.workload.feeds))
        names.clear()
        for run in range(2, runs + 1):
            scene.result(f"in run {run}", session.run(scene.workload.feeds))
    created = names["clCreateBuffer"]
    detail = f"after the first of {runs} runs, {created} more buffers were made"
    scene.expect(_STEADY, not created, detail)


def _observed_session(scene: Scene, tell: Callable[[Call], object]) -> Session:
    with implicitly(partial(Observer, tell, launches=False)):
        return _session(scene.workload, scene.device)


def _session(workload: Workload, device: Device) -> Session:
    return Session(workload.model(), device, layout=workload.layout, fallback=False, cache=False)


SCENARIOS = (
    bad_copy_source,
    failed_build,
    driver_update,
    half_written_caches,
    threads_at_start,
    forked_pools,
    many_runs,
)
