"""Ctrl-C and SIGTERM end a command, wherever they strike."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_AGAIN_SECONDS = 0.05


@contextmanager
def heeding_signals() -> Iterator[None]:
    """A CI job is cancelled with SIGTERM; the results so far are then written as after Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    before, sys.unraisablehook = sys.unraisablehook, _unraisable
    try:
        yield
    finally:
        sys.unraisablehook = before


def _unraisable(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops what a finaliser or a callback of its collector raises. hypothesis has such a
    callback, so that is where a signal lands that comes during a collection."""
    if lost.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(lost)
        return
    to_main = (threading.get_ident(), signal.SIGTERM)
    again = threading.Timer(_AGAIN_SECONDS, signal.pthread_kill, to_main)
    again.daemon = True
    again.start()
