"""`clproof replay`."""

from pathlib import Path

import click
from click.core import ParameterSource

from clproof.harness.commands.options import (
    as_device_option,
    device_option,
    engine_option,
    timeout_option,
    via_option,
)
from clproof.harness.core.errors import Exit


@click.command()
@click.argument(
    "folders",
    metavar="RESULTS_DIR|FINDING_DIR...",
    nargs=-1,
    required=True,
    type=click.Path(path_type=Path),
)
@device_option
@via_option
@as_device_option
@engine_option
@timeout_option
@click.option(
    "--cause",
    "causes",
    metavar="NAME",
    multiple=True,
    help="Only the cause of this name, or with a finding of it. It may hold *, and be repeated.",
)
@click.option(
    "--bisect",
    is_flag=True,
    help="For `git bisect run`: status 0 if no finding shows, 1 if any does, 125 if the driver "
    "cannot be tested, and 255 for any other trouble. Known defects count only if named.",
)
@click.option(
    "--triage",
    "out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="If one finding fails, also find out whose fault that is, and write repro.c into DIR.",
)
def replay(
    folders: tuple[Path, ...],
    device: str,
    via: str,
    as_device: str,
    engine: str | None,
    timeout: float,
    causes: tuple[str, ...],
    bisect: bool,
    out: Path | None,
) -> Exit:
    """Run saved cases again: a finding's, or a whole run's, to learn which causes are fixed.

    Each runs on its own engine by default. Status 1 if any fails.
    """
    from clproof.harness.tasks.replay_sources import holds_several

    if len(folders) == 1 and not (causes or bisect or holds_several(folders[0])):
        from clproof.harness.tasks.replay import replay

        return replay(folders[0], device, timeout, as_device, out, engine, via)
    if out:
        raise click.UsageError("--triage takes one finding's folder, and not --bisect or --cause")
    from clproof.harness.tasks.replay_causes import Options, replay_causes

    given = click.get_current_context().get_parameter_source("timeout") != ParameterSource.DEFAULT
    options = Options(device, via, as_device, engine, timeout if given else None, bisect)
    return replay_causes(folders, causes, options)
