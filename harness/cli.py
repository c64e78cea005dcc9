"""The command line. It imports the rest late, as that cannot be imported on every system."""

import io
import pkgutil
import sys
import traceback
import warnings
from contextlib import suppress
from difflib import get_close_matches
from importlib import import_module

import click

from clproof.harness import commands as package
from clproof.harness.core.errors import Exit, InputError, explanation
from clproof.harness.core.interrupts import heeding_signals
from clproof.harness.core.text import printable

_HELP = """Find out whether an OpenCL device can be trusted with neural networks.

Exit status: 0 nothing new found, 1 findings, 2 bad usage or input, 3 no usable device,
4 clproof's own failure.
"""
_FOR_GIT = {Exit.CLEAN: 0, Exit.FINDINGS: 1, Exit.NO_DEVICE: 125, Exit.INTERRUPTED: 130}
_STOP_BISECTING = 255


def main() -> None:
    if sys.platform == "win32":
        _complain("clproof: Windows is not supported; use Linux, as under WSL 2.")
        sys.exit(int(Exit.USAGE))
    warnings.showwarning = lambda message, *_, **__: _complain(f"clproof: warning: {message}")
    with heeding_signals():
        sys.exit(_for_git() if _bisects(sys.argv[1:]) else int(_status()))


def _bisects(words: list[str]) -> bool:
    """It goes by the words, since a command line that click refuses must not mislead git either."""
    flags = [word.partition("=")[0] for word in words if word.startswith("-")]
    another_command = words and words[0] in _names() - {"replay"}
    return not another_command and bool(get_close_matches("--bisect", flags, 1, 0.75))


def _for_git() -> int:
    """`git bisect run` takes 0 for good, 125 for skip and the rest for bad, but stops above 127."""
    # click and rich end a broken pipe with status 1, and Python a failed last flush with 120.
    with suppress(BaseException):
        try:
            own = _status()
        except Exception:
            traceback.print_exc()
            raise
        sys.stdout.flush()
        # The 0 of --help is no verdict.
        return _FOR_GIT.get(own, _STOP_BISECTING) if isinstance(own, Exit) else _STOP_BISECTING
    sys.stdout = sys.stderr = io.StringIO()
    return _STOP_BISECTING


def _status() -> int:
    from clproof.engine.support.errors import DeviceError
    from clproof.reference import ModelError

    try:
        return _commands().main(prog_name="clproof", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return Exit.USAGE
    except click.Abort:
        return Exit.INTERRUPTED
    except (DeviceError, InputError, ModelError) as error:
        _complain(f"clproof: {error}")
        return Exit.NO_DEVICE if isinstance(error, DeviceError) else Exit.USAGE
    except Exception as error:
        if cause := explanation(error):
            _complain(f"clproof: {cause}")
            return Exit.USAGE
        _complain(f"{traceback.format_exc()}clproof itself failed.")
        return Exit.OWN_FAILURE


def _names() -> set[str]:
    return {module.name for module in pkgutil.iter_modules(package.__path__)} - {"options"}


def _commands() -> click.Command:
    names = _names()
    group = click.Group(
        commands=[getattr(import_module(f"{package.__name__}.{name}"), name) for name in names],
        context_settings={"help_option_names": ["-h", "--help"]},
        help=_HELP,
    )
    return click.version_option(package_name="clproof")(group)


def _complain(text: str) -> None:
    click.echo(printable(text), err=True)
