"""Notes, in the child, what a case meets: kernels, lines of launchers, and faults of the seam."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias
from unittest.mock import patch

from clproof.engine.launch.runtime import Runtime
from clproof.engine.opencl.driver import Driver
from clproof.engine.opencl.handles import Kernel
from mutants import seam
from mutants.mutant import launcher_files

Tag: TypeAlias = tuple[Any, ...]
"""A kind of target, then a file, kernel and options; a file and line; or a fault's name."""
SIMULATED: Tag = ("simulator",)
_met: set[Tag] = set()


def recorded(work: Callable[[], Any], runtime: Runtime) -> tuple[Any, frozenset[Tag]]:
    files, plain = launcher_files(), runtime.programs.kernel
    _watch_seam()
    _met.clear()

    def kernel(file: str, name: str, options: str) -> Kernel:
        _met.add(("kernel", file, name, options))
        return plain(file, name, options)

    def trace(frame: Any, event: str, argument: object) -> Any:
        if file := files.get(frame.f_code.co_filename):
            _met.add(("launcher", file, frame.f_lineno))
            return trace
        return None

    with patch.object(runtime.programs, "kernel", kernel):
        sys.settrace(trace)
        try:
            return work(), frozenset(_met)
        finally:
            sys.settrace(None)


@cache
def _watch_seam() -> None:
    for method in {fault.method for fault in seam.faults().values()}:
        own = [(("seam", n), f) for n, f in seam.faults().items() if f.method == method]

        def watch(call: seam.Call, given: seam.Arguments, own: Any = own) -> Any:
            _met.update([tag for tag, fault in own if tag not in _met and fault.touches(given)])
            return call(given)

        setattr(Driver, method, seam.around(method, watch))
