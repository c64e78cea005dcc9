"""Build a repro.c, and run it on one driver."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
import numpy as np

from clproof.engine.devices.device import Listing
from clproof.engine.opencl.constants import status_name
from clproof.engine.support.child_process import ending
from clproof.engine.support.errors import DeviceError
from clproof.harness.core.element import Element
from clproof.harness.core.text import printable
from clproof.harness.repro.builds import Here, There

MAX_WRONG = 1 << 16
_KINDS: dict[int, Literal["passed", "failed", "unfit"]] = {0: "passed", 1: "failed", 3: "unfit"}
# What a shell gives for a program that cannot be started.
_NOT_STARTED = (126, 127)
_LONGEST_LINE = 200


@dataclass(frozen=True)
class Ran:
    """For a crash, `said` is the signal. Otherwise it is the program's own first complaint."""

    kind: Literal["passed", "failed", "crashed", "hung", "unfit"]
    said: str
    output: str
    wrong: Sequence[Element] = ()
    """The first `MAX_WRONG` elements that were not as allowed."""
    rule: str = ""
    """The name of the rule whose breach stopped it: for a failed `call`, the error."""
    call: str = ""
    lacks: bool = False
    """Whether the calls go beyond what the device claims."""
    checks: Sequence[int] = ()
    """Which of the expectations each of `wrong` has failed, from 1, and last `rule`'s, or 0."""

    def __str__(self) -> str:
        verbs = {"passed": "passes", "failed": "fails", "crashed": "crashes", "unfit": "cannot run"}
        return ": ".join(filter(None, [verbs.get(self.kind), self.said]))


class _Told(msgspec.Struct):
    """A line that notes.h writes, such as a wrong element, or why the program stops."""

    rule: str = ""
    call: str = ""
    code: int = 0
    check: int = 0
    lacks: bool = False
    type: Literal["", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"] = ""
    index: int = 0
    bits: int = 0
    opened: bool = False
    status: int | None = None
    """The exit status with which the program is about to stop."""
    said: Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{2})*\Z")] = ""
    """Its bytes, in hexadecimal."""

    def element(self) -> Element:
        return Element.of(np.frombuffer(self.bits.to_bytes(8, "little"), self.type)[0], self.index)


class Reproducer:
    """A repro.c, and a folder here that goes with it. It is built once for each machine."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files, self._held = files, ExitStack()
        self._builds: dict[str, Here | There] = {}
        temporary = tempfile.TemporaryDirectory(prefix="clproof-", ignore_cleanup_errors=True)
        self.folder = Path(self._held.enter_context(temporary))
        for name, content in files.items():
            (self.folder / name).write_bytes(content)

    def run(self, device: Listing, seconds: float, extra: Mapping[str, str] = {}) -> Ran:
        """On that device's machine, with its driver alone, and from an empty cache.

        If it cannot be built for that machine, that is a `BuildError`.
        """
        try:
            ended = self._built_for(device.via).run(device, seconds, extra)
        except OSError as error:
            return Ran("unfit", f"it does not start: {error.strerror}", "")
        # A link that breaks says nothing about the driver.
        except (DeviceError, subprocess.TimeoutExpired) as error:
            return Ran("unfit", shortened(str(error).partition("\n")[0]), "")
        return _ran(ended.status, ended.output, seconds, _read_log(ended.log))

    def _built_for(self, via: str) -> Here | There:
        if via not in self._builds:
            self._builds[via] = There(self._files, via, self._held) if via else Here(self.folder)
        return self._builds[via]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()


def _read_log(log: bytes) -> list[_Told]:
    told = []
    for line in log.splitlines():
        # A crash can cut a line short, and a driver can write over it.
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            told.append(msgspec.json.decode(line, type=_Told))
    return told


def _ran(status: int | None, output: str, seconds: float, told: Sequence[_Told]) -> Ran:
    broken = next((each for each in told if each.rule or each.call), _Told())
    error = status_name(broken.code) if broken.code else ""
    ran = partial(
        Ran,
        output=output,
        wrong=[each.element() for each in told if each.type],
        rule=broken.rule or error or "not-refused" * bool(broken.call),
        call=broken.call,
        lacks=any(each.lacks for each in told),
        checks=[*(each.check for each in told if each.type), broken.check],
    )
    if status is None:
        return ran("hung", f"no answer after {seconds:.0f} s")
    # A driver's compiler may end the process with any status.
    if status in _KINDS and told and told[-1].status == status:
        said = bytes.fromhex(told[-1].said).decode(errors="replace")
        if error and said == f"{broken.call} returned {broken.code}":
            said = f"{broken.call} returned {error}"
        return ran(_KINDS[status], shortened(said) if status else "")
    if status in _NOT_STARTED and not any(each.opened for each in told):
        return ran("unfit", shortened(output.strip().rpartition("\n")[2]))
    return ran("crashed", ending(status))


def shortened(line: str) -> str:
    return printable(line)[:_LONGEST_LINE]
