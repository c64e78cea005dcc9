"""The command line."""

import math
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Any

import click

from clproof.engine.device import DEVICE_VARIABLE
from clproof.engine.errors import DeviceError
from clproof.engine.imitation import SHIPPED
from clproof.harness.errors import Exit, InputError
from clproof.harness.settings import DEFAULT_OUT, DEFAULT_TIMEOUT, PROFILES, Settings
from clproof.harness.suites import suite_paths
from clproof.harness.text import printable

# Each worker has a context of its own, and a small board's memory goes quickly.
_MOST_WORKERS_UNASKED = 4


def _finite(context: click.Context, option: click.Parameter, value: float) -> float:
    if not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a number of seconds")
    return value


def _workers(context: click.Context, option: click.Parameter, value: str | None) -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if value is None:
        return min(cores, _MOST_WORKERS_UNASKED)
    if value != "auto" and not value.isdecimal():
        raise click.BadParameter(f"{value!r} is neither a number of workers nor auto")
    return cores if value == "auto" else int(value)


_device = click.option(
    "--device",
    metavar="SEL",
    default="",
    envvar=DEVICE_VARIABLE,
    show_envvar=True,
    help="gpu, cpu, embedded, an index from `clproof doctor`, or part of a device's or platform's "
    "name. Default: a GPU, else a system driver, else the embedded one.",
)
_as_device = click.option(
    "--as-device",
    metavar="NAME|CLINFO_FILE",
    default="",
    help=f"Keep to another device's limits: {', '.join(SHIPPED)}, or one in clinfo's output.",
)
_timeout = click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0, min_open=True),
    callback=_finite,
    default=DEFAULT_TIMEOUT,
    show_default=True,
    help="One case that takes longer, with its builds, is a hang.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="clproof")
def commands() -> None:
    """Find out whether an OpenCL device can be trusted with neural networks.

    Exit status: 0 nothing new found, 1 findings, 2 bad usage or input, 3 no usable device,
    4 clproof's own failure.
    """


@commands.command()
@_device
@_as_device
@click.option(
    "--suite",
    "suites",
    multiple=True,
    type=click.Choice(list(suite_paths())),
    help="Run only this suite; may be repeated.",
)
@click.option(
    "-k", "keyword", metavar="EXPR", default="", help="Run only tests that match, as in pytest."
)
@click.option("--profile", type=click.Choice(list(PROFILES)), default="quick", show_default=True)
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Default: a new one.")
@click.option(
    "-n",
    "workers",
    metavar="N",
    callback=_workers,
    help=f"Worker processes, or auto. Default: one a core, up to {_MOST_WORKERS_UNASKED}.",
)
@click.option(
    "--out", metavar="DIR", default=DEFAULT_OUT, show_default=True, help="For the results."
)
@_timeout
@click.option(
    "--baseline",
    "defects",
    type=click.Choice(["none"]),
    callback=lambda context, option, value: () if value else None,
    help="With none, the driver's known defects are reported as findings.",
)
@click.argument("extra", metavar="[-- PYTEST_ARGS]", nargs=-1)
def run(
    suites: tuple[str, ...], keyword: str, workers: int, extra: tuple[str, ...], **options: Any
) -> Exit:
    """Test a device, and write results.jsonl, junit.xml and a folder for each finding."""
    from clproof.harness.running import run_suites

    settings = Settings(**{name: value for name, value in options.items() if value is not None})
    return run_suites(settings, suites, keyword, workers, extra)


@commands.command()
@click.argument("folder", metavar="FINDING_DIR", type=click.Path(path_type=Path))
@_device
@_as_device
@_timeout
def replay(folder: Path, device: str, as_device: str, timeout: float) -> Exit:
    """Run a finding's saved case again. The status is 1 if it fails."""
    from clproof.harness.replay import replay

    return replay(folder, device, timeout, as_device)


@commands.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def doctor(as_json: bool) -> Exit:
    """List the devices, and try a kernel on each."""
    from clproof.harness.doctor import doctor

    return doctor(as_json)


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
    except (DeviceError, InputError) as error:
        click.echo(f"clproof: {printable(str(error))}", err=True)
        status = Exit.NO_DEVICE if isinstance(error, DeviceError) else Exit.USAGE
    except Exception:
        click.echo(f"{printable(traceback.format_exc())}clproof itself failed.", err=True)
        status = Exit.OWN_FAILURE
    sys.exit(int(status))
