"""Options that several commands share."""

import math
import re
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from clproof.engine.devices.device import DEVICE_VARIABLE
from clproof.engine.devices.profiles import SHIPPED
from clproof.engine.links.choice import link_to
from clproof.engine.memory.storage import LAYOUTS, PRECISIONS
from clproof.harness.core.settings import DEFAULT_TIMEOUT, VIA_VARIABLE
from clproof.harness.inputs.request import SPEECH_RATE, InputRequest, Preprocessing


def _finite(context: click.Context, option: click.Parameter, value: float) -> float:
    if not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a number of seconds")
    return value


DEVICES = (
    "gpu, cpu, bundled, an index from `clproof doctor`, or part of a device's or platform's name"
)
DEVICE_HELP = (
    f"{DEVICES}. Default: {DEVICE_VARIABLE}, else a GPU, else a system driver, "
    "else the bundled one."
)
device_option = click.option(
    "--device", metavar="SEL", default="", envvar=DEVICE_VARIABLE, help=DEVICE_HELP
)
as_device_option = click.option(
    "--as-device",
    metavar="NAME|CLINFO_FILE",
    default="",
    help=f"Keep to another device's limits: {', '.join(SHIPPED)}, or one in clinfo's output.",
)


def _via(context: click.Context, option: click.Parameter, value: str) -> str:
    try:
        if value:
            link_to(value)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    return value


via_option = click.option(
    "--via",
    metavar="adb[:SERIAL]|ssh:HOST|local",
    default="",
    envvar=VIA_VARIABLE,
    callback=_via,
    help="Reach the device through clproof's agent: on a phone, on a board, or on this machine.",
)


def _engine(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    from clproof.harness.engines.registry import normalised

    return None if value is None else normalised(value)


engine_option = click.option(
    "--engine",
    metavar="NAME",
    callback=_engine,
    help="Test another engine: opencv, tinygrad, onnxruntime, a plug-in's name, or exec:COMMAND.",
)
timeout_option = click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0, min_open=True),
    callback=_finite,
    default=DEFAULT_TIMEOUT,
    show_default=True,
    help="One case that takes longer, with its builds, is a hang.",
)


def _numbers(
    context: click.Context, option: click.Parameter, text: str | None
) -> tuple[float, ...]:
    if text is None:
        return ()
    try:
        fractions = (part.partition("/") for part in re.split(r"\s*,\s*|\s+", text.strip("[]() ")))
        numbers = tuple(float(top) / float(low if slash else 1) for top, slash, low in fractions)
    except (ValueError, ZeroDivisionError):
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise click.BadParameter(f"{text!r} is not numbers such as 0.5 or 1/255, between commas")
    if 0 in numbers and option.name != "mean":
        raise click.BadParameter("it cannot be 0")
    return numbers


def _scale(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if len(numbers := _numbers(context, option, text)) > 1:
        raise click.BadParameter(f"{text!r} is not one number, such as 0.5 or 1/255")
    return numbers[0] if numbers else None


def _drift(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise click.BadParameter(f"{value} is not a drift, such as 0.01")
    return value


def max_drift_option(text: str, default: float | None = None) -> Callable[..., Any]:
    return click.option(
        "--max-drift", metavar="X", type=float, default=default, callback=_drift, help=text
    )


edges_option = click.option(
    "--edges/--no-edges", default=True, help="Try silence and the like for inputs that are made up."
)
_INPUT_OPTIONS = [
    click.argument("model", type=click.Path(path_type=Path)),
    click.option(
        "--shape",
        "shapes",
        metavar="NAME=1x3x224x224",
        multiple=True,
        help="The shape of an input that is made up, or of a picture or sound; may be repeated.",
    ),
    click.option(
        "--input",
        "files",
        metavar="NAME=FILE|DIR",
        multiple=True,
        help="Take an input from a .npy or .npz file, a picture, a sound, or a folder of those; "
        "may be repeated.",
    ),
    click.option(
        "--dim",
        "dims",
        metavar="NAME=N",
        multiple=True,
        help="The length of a named dimension, in all inputs; may be repeated.",
    ),
    click.option(
        "--scale",
        metavar="X",
        callback=_scale,
        help="Multiplies pixels (default: 1/255) and sound (default: 1, from -1 to 1).",
    ),
    click.option("--mean", metavar="X[,X,X]", callback=_numbers, help="Is then subtracted."),
    click.option("--std", metavar="X[,X,X]", callback=_numbers, help="And then divides."),
    click.option(
        "--channels",
        type=click.Choice(["rgb", "bgr"], case_sensitive=False),
        help="The model's order of colours, and that of --mean and --std. Default: rgb.",
    ),
    click.option(
        "--axes",
        type=click.Choice(["nchw", "nhwc"], case_sensitive=False),
        help="For a picture, where the input's shape does not tell.",
    ),
    click.option(
        "--resize",
        type=click.Choice(["stretch", "crop", "pad"], case_sensitive=False),
        help="How a picture gets the input's size. Default: stretch.",
    ),
    click.option(
        "--sample-rate",
        metavar="HZ",
        type=click.IntRange(1000, 1_000_000),
        help=f"The model's, to which sound is resampled. Default: {SPEECH_RATE}.",
    ),
]
_RUN_OPTIONS = [
    click.option("--precision", type=click.Choice(PRECISIONS), default="fp32", show_default=True),
    click.option("--layout", type=click.Choice(LAYOUTS), default="buffer", show_default=True),
]


def input_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command gets the model and what it is fed as one argument, `inputs`."""

    @wraps(command)
    def gathered(model: Path, **given: Any) -> Any:
        stated = Preprocessing(
            **{each.name: given.pop(each.name) for each in fields(Preprocessing)}
        )
        typed = {name: given.pop(name) for name in ("shapes", "files", "dims")}
        return command(inputs=InputRequest(model, **typed, preprocessing=stated), **given)

    return _with(_INPUT_OPTIONS, gathered)


def model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return input_options(_with(_RUN_OPTIONS, command))


def _with(options: list[Any], command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(options):
        command = option(command)
    return command
