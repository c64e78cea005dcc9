"""Build programs, and keep their binaries for the next process."""

import platform
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from clproof.engine.cache import Store
from clproof.engine.device import Device
from clproof.engine.driver import Driver
from clproof.engine.errors import DriverError
from clproof.engine.handles import Kernel, Program
from clproof.kernels import source, without_other_kernels

FORMAT = 1


@dataclass
class Builds:
    """How many programs were built in each way, and how long that took."""

    from_source: int = 0
    from_cache: int = 0
    seconds: float = 0.0

    def __str__(self) -> str:
        return (
            f"programs: {self.from_source} built from source and {self.from_cache} from the "
            f"cache, in {self.seconds:.2f} s"
        )


class Programs:
    """Without a `cache` folder, every program goes through the driver's compiler."""

    def __init__(self, driver: Driver, cache: Path | None) -> None:
        self.builds = Builds()
        self._driver, self._store = driver, cache and Store(cache, "programs", FORMAT)
        self._one_by_one = bool(cache) and "PoCL" in driver.device.version
        self._built: dict[tuple[str, str, str], Program] = {}
        self._texts: dict[tuple[str, str], str] = {}

    def kernel(self, file: str, name: str, options: str) -> Kernel:
        if (text := self._texts.get((file, name))) is None:
            text = source(file)
            text = self._texts[file, name] = (
                without_other_kernels(text, name) if self._store else text
            )
        key = (text, options, name if self._one_by_one else "")
        if key not in self._built:
            started = time.monotonic()
            try:
                self._built[key] = self._program(text, name, options)
            finally:
                self.builds.seconds += time.monotonic() - started
        return self._driver.create_kernel(self._built[key], name)

    def _program(self, text: str, name: str, options: str) -> Program:
        prefix = source("alone").replace("THE_KERNEL", name) if self._one_by_one else ""
        key = ascii((prefix + text, options, _compiler(self._driver.device)))
        if self._store and (binary := self._store.get(key)):
            with suppress(DriverError):
                program = self._holding(name, binary, options)
                self.builds.from_cache += 1
                return program
        try:
            program = self._holding(name, prefix + text, options)
        except DriverError:
            if not prefix:
                raise
            program = self._holding(name, text, options)
        self.builds.from_source += 1
        if self._store and self._store.writable:
            # A driver that gives no binary only costs time.
            with suppress(DriverError):
                if binary := self._driver.binary(program):
                    self._store.put(key, binary)
        return program

    def _holding(self, name: str, code: str | bytes, options: str) -> Program:
        """Some drivers accept a binary that they cannot use, and only then lack its kernels."""
        program = self._driver.build(code, options)
        if self._store:
            try:
                self._driver.release(self._driver.create_kernel(program, name))
            except DriverError:
                self._driver.release(program)
                raise
        return program


@cache
def _compiler(device: Device) -> tuple[object, ...]:
    """All that a binary depends on, besides its source and options."""
    facts: list[object] = [device.platform, device.name, device.version, device.driver_version]
    facts.append(device.imitation.lacks if device.imitation else ())
    # A vendor who tests a driver builds it again without raising its version.
    with suppress(OSError):
        if (library := Path(device.library)).is_absolute():
            facts += [library.stat().st_size, library.stat().st_mtime_ns]
    # Machines that share a home folder can have different processors of one name.
    if device.kind == "cpu":
        facts.append(platform.machine())
        with suppress(OSError):
            cpu = Path("/proc/cpuinfo").read_text(errors="replace")
            facts += re.findall(r"^(?:flags|Features).*", cpu, re.MULTILINE)[:1]
    return tuple(facts)
