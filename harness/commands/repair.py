"""`clproof repair`."""

from pathlib import Path
from typing import Any

import click

from clproof.harness.commands.options import (
    device_option,
    edges_option,
    input_options,
    max_drift_option,
    timeout_option,
    via_option,
)
from clproof.harness.core.errors import Exit


@click.command()
@input_options
@click.option(
    "--to", metavar="OUT.onnx", type=click.Path(path_type=Path), required=True, help="The result."
)
@max_drift_option("The most that an output may drift on any sample. Default: 0.01.", 0.01)
@edges_option
@device_option
@via_option
@timeout_option
def repair(**request: Any) -> Exit:
    """Write a model in fp16 that keeps in fp32 only the nodes that need it."""
    from clproof.harness.tasks.repair import Request, repair

    return repair(Request(**request))
