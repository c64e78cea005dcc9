"""The command line."""

import pkgutil
import signal
import sys
import traceback
from importlib import import_module

import click

from clproof.engine.errors import DeviceError
from clproof.harness import commands as package
from clproof.harness.errors import Exit, InputError
from clproof.harness.text import printable
from clproof.reference import ModelError


def _each_command() -> list[click.Command]:
    names = {module.name for module in pkgutil.iter_modules(package.__path__)} - {"options"}
    return [getattr(import_module(f"{package.__name__}.{name}"), name) for name in names]


@click.group(commands=_each_command(), context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="clproof")
def commands() -> None:
    """Find out whether an OpenCL device can be trusted with neural networks.

    Exit status: 0 nothing new found, 1 findings, 2 bad usage or input, 3 no usable device,
    4 clproof's own failure.
    """


def main() -> None:
    # A CI job is cancelled with SIGTERM; the results so far are then written as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = commands.main(prog_name="clproof", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = Exit.USAGE
    except click.Abort:
        status = Exit.INTERRUPTED
    except (DeviceError, InputError, ModelError) as error:
        click.echo(f"clproof: {printable(str(error))}", err=True)
        status = Exit.NO_DEVICE if isinstance(error, DeviceError) else Exit.USAGE
    except Exception:
        click.echo(f"{printable(traceback.format_exc())}clproof itself failed.", err=True)
        status = Exit.OWN_FAILURE
    sys.exit(int(status))
