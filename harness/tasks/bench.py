"""`clproof bench`: how fast a model runs on a device."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial

import click
import numpy as np

from clproof.engine import DriverError, Session
from clproof.engine.devices.device import Device
from clproof.engine.planning.options import Options
from clproof.engine.support.child_process import Child, Died, Hung
from clproof.engine.timing import Timing, timed
from clproof.harness.cases.sizing import require_fit
from clproof.harness.core.errors import Exit
from clproof.harness.core.settings import DEFAULT_TIMEOUT
from clproof.harness.core.text import printable
from clproof.harness.inputs.request import InputRequest
from clproof.harness.inputs.samples import Samples
from clproof.harness.reports import wording
from clproof.harness.reports.terminal import Screen
from clproof.harness.run.targets import examine
from clproof.reference import ModelError
from clproof.reference.loading import load
from clproof.reference.shapes import Array

FORMAT = 1
_SLOWEST_SHOWN = 10


@dataclass(frozen=True)
class Request:
    inputs: InputRequest
    precision: str
    layout: str
    device: str
    via: str
    as_device: str
    tune: str
    warmup: int
    repeats: int


def bench(request: Request, as_json: bool) -> Exit:
    path, screen = request.inputs.model, Screen()
    samples = Samples(load(path), request.inputs)
    wanted, described = samples.first, samples.described()
    if len(samples) > 1:
        described.append(f"only the first of the {len(samples):,} samples is timed")
    target = examine(request.device, DEFAULT_TIMEOUT, request.as_device, via=request.via)
    options = Options(request.precision, request.layout)
    require_fit(path, wanted, target.device, options, judged=False)
    feeds = wanted.made_up(target.device.max_allocation)
    headline = (
        f"{wording.untested(target.problems)}{path} in {request.precision}, "
        f"layout {request.layout}, on {target.device}"
    )
    if not as_json:
        screen.say(headline, "bold")
        for line in described:
            screen.say(line)
    with Child({}) as child:
        reply = child.ask(partial(_measure, request, target.device, feeds), lambda waited: False)
        if isinstance(reply, Died | Hung | DriverError):
            what = f"the process died ({reply.how})" if isinstance(reply, Died) else str(reply)
            advice = "`clproof check` can make a finding of this."
            click.echo(printable(f"clproof: {what}\n{child.output()}\n{advice}"), err=True)
            return Exit.FINDINGS
    if isinstance(reply, ModelError):
        raise samples.explained(reply)
    if isinstance(reply, Exception):
        raise reply
    if as_json:
        print(
            json.dumps(
                _as_json(request, target.device, feeds, reply) | {"inputs": described}, indent=1
            )
        )
    else:
        _show(screen, reply)
    return Exit.CLEAN


def _measure(
    request: Request, device: Device, feeds: Mapping[str, Array]
) -> Timing | ModelError | DriverError:
    warnings.simplefilter("ignore", RuntimeWarning)
    try:
        with Session(
            request.inputs.model,
            device,
            precision=request.precision,
            layout=request.layout,
            tune=request.tune,
        ) as session:
            return timed(session, feeds, request.warmup, request.repeats)
    except (ModelError, DriverError) as error:
        return error


def _as_json(
    request: Request, device: Device, feeds: Mapping[str, Array], timing: Timing
) -> dict[str, object]:
    low, median, high = np.quantile(timing.runs, [0.25, 0.5, 0.75])
    return {
        "format": FORMAT,
        "model": str(request.inputs.model),
        "device": str(device),
        "via": device.via,
        "shapes": {name: x.shape for name, x in feeds.items()},
        **{name: getattr(request, name) for name in ("precision", "layout", "tune", "warmup")},
        "median": median,
        "quartiles": [low, high],
        **asdict(timing),
    }


def _show(screen: Screen, timing: Timing) -> None:
    low, median, high = 1000 * np.quantile(timing.runs, [0.25, 0.5, 0.75])
    built = f"{timing.built_from_source} from source, {timing.built_from_cache} from the cache"
    linked = "   (with the link's time, as are its parts)" * bool(timing.runs_with_link)
    screen.say(f"first result   {timing.first_result:9.2f} s{linked}")
    screen.say(f"  compilation  {timing.compilation:9.2f} s   ({built})")
    screen.say(f"  tuning       {timing.tuning:9.2f} s")
    spread = f"quartiles {low:.2f} and {high:.2f}, of {len(timing.runs)} runs with transfers"
    spread += "; only the device's time in OpenCL calls" * bool(linked)
    screen.say(f"steady state   {median:9.2f} ms  ({spread})", "bold")
    if linked:
        screen.say(
            f"  with the link{1000 * np.median(timing.runs_with_link):9.2f} ms  (and the host)"
        )
    screen.say(f"device memory  {timing.device_bytes / 2**20:9.1f} MiB")
    total = sum(layer.seconds for layer in timing.layers)
    screen.say(f"in kernels     {1000 * total:9.2f} ms  (by OpenCL's events); the slowest steps:")
    for layer in sorted(timing.layers, key=lambda layer: -layer.seconds)[:_SLOWEST_SHOWN]:
        what = f"{layer.name} ({'+'.join(layer.ops) or 'a change of form'})"
        screen.say(
            f"  {layer.seconds / (total or 1):11.1%}  {1000 * layer.seconds:9.3f} ms  {what}"
        )
    for reason in timing.on_host:
        screen.say(f"on the host: {reason}", "yellow")
