"""What a watched program loaded, saw, built and launched."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple

import numpy as np

from clproof.engine.opencl.calls import BUILDS, LAUNCHES
from clproof.engine.opencl.capture.process import Process
from clproof.engine.opencl.constants import (
    BUILD_INFO,
    DEVICE_INFO,
    DEVICE_TYPE,
    DRIVER_INFO,
    PLATFORM_INFO,
    status_name,
)
from clproof.engine.opencl.trace import Ref, Step, Value
from clproof.engine.support.child_process import ending
from clproof.harness.core.text import counted, printable
from clproof.harness.results.watched import DeviceUse, FailedBuild, LibraryRecord, WatchRecord
from clproof.harness.watch.watched import Watched

_LONGEST_LOG = 4000
_MAX_FAILED_BUILDS = 20


def own_calls(process: Process) -> Iterator[Step]:
    """The program's, without the capture library's queries and the host's steps."""
    return (s for s in process.trace.steps if s.function.is_opencl and s.seen and not s.seen.own)


def devices_of(process: Process) -> list[DeviceUse]:
    steps, answers = process.trace.steps, _answers(process.trace.steps)

    def told(of: Value, key: int) -> str:
        return _text(answers.get((of, key), b""))

    def described(step: Step) -> DeviceUse:
        type = int.from_bytes(answers.get((step.gives, DEVICE_INFO["TYPE"]), b""), "little")
        kinds = (kind.lower() for kind in ("CPU", "GPU") if type & DEVICE_TYPE[kind])
        name, vendor, version = (
            told(step.gives, DEVICE_INFO[key]) for key in ("NAME", "VENDOR", "VERSION")
        )
        platform = told(step["platform"], PLATFORM_INFO["NAME"])
        driver = told(step.gives, DRIVER_INFO["VERSION"])
        return DeviceUse(name, next(kinds, "accelerator"), vendor, platform, version, driver)

    devices = {step.gives: described(step) for step in steps if step.name == "seen_device"}
    queues: dict[Ref | None, DeviceUse] = {}
    for step in own_calls(process):
        if step.status:
            continue
        if step.name.startswith("clCreateCommandQueue") and step["device"] in devices:
            queues[step.gives] = devices[step["device"]]
            queues[step.gives].chosen = True
        elif step.name in LAUNCHES and step["queue"] in queues:
            queues[step["queue"]].launches += 1
    return list(devices.values())


def most_used(devices: Sequence[DeviceUse]) -> DeviceUse | None:
    """None, if the program chose none."""
    return max((each for each in devices if each.chosen), key=lambda d: d.launches, default=None)


def overview(command: str, watched: Watched, *, as_gpu: bool) -> WatchRecord:
    record = WatchRecord(command, ending(watched.ending.status), watched.ending.seconds, as_gpu)
    for process in watched.processes:
        _add_process(record, process)
        record.unseen += _unseen(process, process.pid == watched.ending.pid)
    record.unseen = list(dict.fromkeys(record.unseen))
    timed = [process.kernel_seconds for process in watched.processes if _launched(process)]
    record.kernel_seconds = None if None in timed else sum(filter(None, timed))
    return record


def _launched(process: Process) -> bool:
    return any(step.name in LAUNCHES and not step.status for step in process.trace.steps)


def _add_process(record: WatchRecord, process: Process) -> None:
    calls = list(own_calls(process))
    record.processes += bool(calls)
    record.calls += len(calls)
    for step in calls:
        assert step.seen
        seconds = (step.seen.ended or step.seen.began) - step.seen.began
        if step.name in BUILDS:
            record.builds += 1
            record.build_seconds += seconds
        elif step.function.is_command or step.function.waits:
            record.waiting_seconds += seconds
        record.launches += step.name in LAUNCHES and not step.status
    libraries = (LibraryRecord(*map(printable, astuple(each))) for each in process.libraries)
    record.libraries = list(dict.fromkeys([*record.libraries, *libraries]))
    for device in devices_of(process):
        _add_device(record.devices, device)
    for build in _failed_builds(process):
        _add_failed_build(record.failed_builds, build)


def _answers(steps: Sequence[Step]) -> dict[tuple[Value, int], bytes]:
    """Those to the capture library, which are true even if the program was told otherwise."""
    return {
        (step.arguments[0], step["key"]): step.seen.answer.tobytes()
        for step in steps
        if step.seen and step.seen.own and step.name in ("clGetDeviceInfo", "clGetPlatformInfo")
        if isinstance(step.seen.answer, np.ndarray)
    }


def _add_device(known: list[DeviceUse], device: DeviceUse) -> None:
    if same := next((each for each in known if str(each) == str(device)), None):
        same.chosen |= device.chosen
        same.launches += device.launches
    else:
        known.append(device)


def _failed_builds(process: Process) -> list[FailedBuild]:
    builds: list[FailedBuild] = []
    without_log: dict[int, FailedBuild] = {}
    for step in process.trace.steps:
        if not step.seen:
            continue
        if step.name in BUILDS and step.status:
            options = printable(step["options"]) if isinstance(step["options"], str) else ""
            builds.append(FailedBuild(status_name(step.status), options, ""))
            without_log[step.seen.thread] = builds[-1]
        elif step.name == "clGetProgramBuildInfo" and step["key"] == BUILD_INFO["LOG"]:
            answer = step.seen.answer
            if isinstance(answer, np.ndarray) and (
                build := without_log.pop(step.seen.thread, None)
            ):
                build.log = _text(answer.tobytes())[:_LONGEST_LOG]
    return builds


def _text(answer: bytes) -> str:
    return answer.partition(b"\0")[0].decode(errors="replace").strip()


def _add_failed_build(known: list[FailedBuild], build: FailedBuild) -> None:
    alike = (each for each in known if (each.error, each.options) == (build.error, build.options))
    if same := next((each for each in alike if each.log == build.log), None):
        same.times += 1
    elif len(known) < _MAX_FAILED_BUILDS:
        known.append(build)


def _unseen(process: Process, is_command: bool) -> Iterator[str]:
    others = Counter(step["name"] for step in process.trace.steps if step.name == "seen_other_call")
    for name, count in others.items():
        yield f"{counted(count, 'call')} of {name}, which clproof does not know"
    if process.trace.flaw:
        yield process.trace.flaw
    if process.exited or process.crash or not (calls := list(own_calls(process))):
        return
    name = "the program" if is_command else printable(process.command)
    if last := next((step for step in calls if step.seen and step.seen.ended is None), None):
        yield f"the end of {name}: it was last seen in {last.name}, which had not returned"
    elif not is_command:
        yield f"the end of {name}: it was killed, or it ran on after the command had ended"
