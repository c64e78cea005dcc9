"""`clproof check`."""

from pathlib import Path
from typing import Any

import click

from clproof.engine.memory.storage import Layout, Precision
from clproof.harness.commands.options import (
    as_device_option,
    device_option,
    edges_option,
    engine_option,
    max_drift_option,
    model_options,
    timeout_option,
    via_option,
)
from clproof.harness.core.errors import Exit
from clproof.harness.core.settings import DEFAULT_OUT, Settings
from clproof.harness.inputs.request import InputRequest


@click.command()
@model_options
@max_drift_option("Status 1 if an output drifts by more than this share of its largest value.")
@click.option(
    "--against",
    metavar="ORIGINAL",
    type=click.Path(path_type=Path),
    help="Compare with the model that this one was converted or quantised from.",
)
@edges_option
@device_option
@via_option
@as_device_option
@engine_option
@click.option(
    "--out", metavar="DIR", default=DEFAULT_OUT, show_default=True, help="For the results."
)
@timeout_option
def check(
    inputs: InputRequest,
    precision: Precision,
    layout: Layout,
    max_drift: float | None,
    against: Path | None,
    edges: bool,
    engine: str | None,
    **settings: Any,
) -> Exit:
    """Judge each step of an ONNX, .tflite or Paddle model, and whether it survives fp16."""
    from clproof.harness.tasks.check import Request, check

    request = Request(inputs, precision, layout, max_drift, against, edges)
    return check(request, Settings(engine=engine or "", **settings))
