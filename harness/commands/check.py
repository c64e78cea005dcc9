"""`clproof check`."""

from pathlib import Path
from typing import Any

import click

from clproof.engine.storage import LAYOUTS, PRECISIONS, Layout, Precision
from clproof.harness.commands.options import as_device_option, device_option, timeout_option
from clproof.harness.errors import Exit
from clproof.harness.settings import DEFAULT_OUT, Settings


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "--shape",
    "shapes",
    metavar="NAME=1x3x224x224",
    multiple=True,
    help="Make up an input of this shape; may be repeated.",
)
@click.option(
    "--input",
    "files",
    metavar="NAME=FILE.npy",
    multiple=True,
    help="Take an input from a file; may be repeated.",
)
@click.option("--precision", type=click.Choice(PRECISIONS), default="fp32", show_default=True)
@click.option("--layout", type=click.Choice(LAYOUTS), default="buffer", show_default=True)
@device_option
@as_device_option
@click.option(
    "--out", metavar="DIR", default=DEFAULT_OUT, show_default=True, help="For the results."
)
@timeout_option
def check(
    model: Path,
    shapes: tuple[str, ...],
    files: tuple[str, ...],
    precision: Precision,
    layout: Layout,
    **settings: Any,
) -> Exit:
    """Judge each step of an ONNX model, and save the first bad one as a finding."""
    from clproof.harness.check import check

    return check(model, shapes, files, precision, layout, Settings(**settings))
