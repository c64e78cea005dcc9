"""`clproof run`."""

import os
import sys
from typing import Any

import click

from clproof.harness.commands.options import as_device_option, device_option, timeout_option
from clproof.harness.errors import Exit
from clproof.harness.settings import DEFAULT_OUT, PROFILES, Settings
from clproof.harness.suites import suite_paths

# Each worker has a context of its own, and a small board's memory goes quickly.
_MOST_WORKERS_UNASKED = 4


def _workers(context: click.Context, option: click.Parameter, value: str | None) -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if value is None:
        return min(cores, _MOST_WORKERS_UNASKED)
    if value != "auto" and not value.isdecimal():
        raise click.BadParameter(f"{value!r} is neither a number of workers nor auto")
    return cores if value == "auto" else int(value)


@click.command()
@device_option
@as_device_option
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
@timeout_option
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
