"""`clproof doctor`: which devices there are, and whether each can run a kernel."""

import json
from dataclasses import asdict
from textwrap import indent

from clproof.engine.device import Device, select
from clproof.engine.errors import DeviceError
from clproof.harness.errors import Exit
from clproof.harness.screen import Screen
from clproof.harness.settings import DEFAULT_TIMEOUT
from clproof.harness.worker import list_devices, usable_device


def doctor(as_json: bool) -> Exit:
    devices = list_devices()
    default = select(devices, "")
    problems = {device: _problem(device) for device in devices}
    if as_json:
        listed = [
            {**asdict(device), "default": device == default, "problem": problem}
            for device, problem in problems.items()
        ]
        print(json.dumps({"devices": listed}, indent=1))
    else:
        screen = Screen()
        for device, problem in problems.items():
            state = "UNUSABLE" if problem else "works"
            screen.say(f"{device.index}: {device}: {state}{', the default' * (device == default)}")
            if problem:
                screen.say(indent(problem, "   "), "red")
    return Exit.NO_DEVICE if all(problems.values()) else Exit.CLEAN


def _problem(device: Device) -> str | None:
    try:
        usable_device(str(device.index), DEFAULT_TIMEOUT)
    except DeviceError as error:
        return str(error)
    return None
