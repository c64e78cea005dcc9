"""`clproof bench`."""

from typing import Any

import click

from clproof.engine.tuning.tuner import MODES
from clproof.harness.commands.options import (
    as_device_option,
    device_option,
    model_options,
    via_option,
)
from clproof.harness.core.errors import Exit


@click.command()
@model_options
@device_option
@via_option
@as_device_option
@click.option("--tune", type=click.Choice(list(MODES)), default="none", show_default=True)
@click.option(
    "--warmup",
    metavar="N",
    type=click.IntRange(0),
    default=3,
    show_default=True,
    help="Runs after the first that are not counted.",
)
@click.option("--repeats", metavar="N", type=click.IntRange(1), default=20, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def bench(as_json: bool, **request: Any) -> Exit:
    """Time an ONNX, .tflite or Paddle model, with compilation and tuning kept apart."""
    from clproof.harness.tasks.bench import Request, bench

    return bench(Request(**request), as_json)
