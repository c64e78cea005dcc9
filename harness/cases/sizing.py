"""Refuse shapes that are too large from a plan alone, before their tensors are even made."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from clproof.engine.devices.device import Device
from clproof.engine.launch.builder import Operand
from clproof.engine.launch.runtime import Runtime
from clproof.engine.planning.options import Options
from clproof.engine.planning.planner import plan_stage
from clproof.engine.planning.reuse import owners, require_host_room, require_room
from clproof.engine.planning.schedule import Schedule
from clproof.engine.planning.stage import Stage
from clproof.engine.support.child_process import Child
from clproof.engine.support.errors import TooLargeError
from clproof.harness.inputs.samples import Feeds
from clproof.reference import ModelError
from clproof.reference.host_memory import available_bytes
from clproof.reference.loading import load
from clproof.reference.room import FEW_BYTES
from clproof.reference.shapes import Shape

# Planning builds the kernels once more, which smaller inputs are spared.
_FEW_ELEMENTS = 1 << 21
# The oracle holds a step's intervals, and what they are made of, in float64.
_BYTES_TO_JUDGE_AN_ELEMENT = 300
_SECONDS_TO_PLAN = 600


def require_fit(model: Path, feeds: Feeds, device: Device, options: Options, judged: bool) -> None:
    options.check_claims(device)
    shapes = {name: array.shape for name, array in feeds.arrays.items()} | feeds.shapes
    if feeds.size <= _FEW_ELEMENTS:
        return
    small = {name: array for name, array in feeds.arrays.items() if array.size <= _FEW_ELEMENTS}
    with Child({}) as child:
        work = partial(_plan, model, shapes, small, device, options, judged)
        reply = child.ask(work, lambda waited: waited > _SECONDS_TO_PLAN)
    # A driver that fails here will fail in the run too, where that becomes a finding.
    if isinstance(reply, ModelError):
        raise reply


def require_room_to_judge(stage: Stage) -> None:
    results = (y for group in stage.groups for y in group.outputs.values())
    elements = max((y.size for y in results if isinstance(y, Operand)), default=0)
    needed = elements * _BYTES_TO_JUDGE_AN_ELEMENT
    if needed > FEW_BYTES and needed > (free := available_bytes()):
        raise TooLargeError(
            f"judging a step of {elements:,} elements takes about {needed:,} bytes, and this "
            f"machine has {free:,} free. Check the model at a smaller shape."
        )


def _plan(
    model: Path,
    shapes: Mapping[str, Shape],
    given: Mapping[str, np.ndarray],
    device: Device,
    options: Options,
    judged: bool,
) -> None:
    schedule = Schedule(load(model))
    ones = {
        name: np.broadcast_to(np.ones((), declared.dtype), shapes[name])
        for name, declared in schedule.graph.inputs.items()
    }
    runtime = Runtime(device)
    stage = plan_stage(runtime, schedule, 0, {**ones, **given}, options)
    owner = owners(stage, reuses=True)
    require_room(owner, device)
    if judged:
        require_room_to_judge(stage)
    require_host_room(stage, set(owner.values()), runtime.driver)
