"""Buffers for plans and tensors, kept for reuse."""

import threading

from clproof.engine.opencl.driver import Driver
from clproof.engine.opencl.handles import Buffer
from clproof.engine.support import forks
from clproof.engine.support.errors import OUT_OF_MEMORY, DriverError

_FINEST_GRAIN, _COARSEST_GRAIN = 4096, 1 << 20
_MAX_IDLE_BYTES = 64 << 20


class BufferPool:
    """With `exact`, buffers have no slack and are never reused, so that a stray access can show.

    A buffer may be reused while work on it is still queued, since the queue is in order.
    """

    def __init__(self, driver: Driver, *, exact: bool = False) -> None:
        self.driver, self.exact = driver, exact
        self.lock = threading.RLock()
        """Guards the tensors too. Re-entrant, as the collector can end a view at any time."""
        # By size. The size that has been wanted least lately comes first.
        self._idle: dict[int, list[Buffer]] = {}
        self._idle_bytes, self._max_idle_bytes = 0, _MAX_IDLE_BYTES
        self._closed = False

    def take(self, size: int) -> Buffer:
        # OpenCL has no empty buffer.
        size, limit = max(int(size), 1), self.driver.device.max_allocation
        wanted = size if self.exact else max(size, min(_rounded(size), limit))
        with self.lock:
            if buffer := self._pop(wanted):
                return buffer
            for fitting in sorted(x for x in list(self._idle) if wanted <= x <= 2 * wanted):
                if buffer := self._pop(fitting):
                    return buffer
            try:
                return self.driver.create_buffer(wanted)
            except DriverError as error:
                if error.status not in OUT_OF_MEMORY or not self._idle:
                    raise
            self._trim(0)
            return self.driver.create_buffer(wanted)

    def give_back(self, buffer: Buffer) -> None:
        with self.lock:
            if self.exact or self._closed or buffer.size > self._max_idle_bytes:
                self.driver.release(buffer)
                return
            self._idle_bytes += buffer.size
            self._keep(buffer.size, [*self._idle.pop(buffer.size, ()), buffer])
            self._trim(self._max_idle_bytes)

    def expect(self, size: int) -> None:
        """The next run will want tensors of about `size` bytes in all, with room to grow."""
        self._max_idle_bytes = max(_MAX_IDLE_BYTES, 2 * size)

    def close(self) -> None:
        """Free the idle buffers, and until `reopen` each one that is given back."""
        if forks.inherited():
            return
        with self.lock:
            self._closed = True
            self._trim(0)

    def reopen(self) -> None:
        self._closed = False

    def _trim(self, most: int) -> None:
        for size in list(self._idle) if self._idle_bytes > most else ():
            while self._idle_bytes > most and (buffer := self._pop(size)):
                self.driver.release(buffer)

    def _pop(self, size: int) -> Buffer | None:
        # Out of the table first, since the collector may give a buffer back at any point.
        if not (alike := self._idle.pop(size, None)):
            return None
        self._idle_bytes -= size
        self._keep(size, alike[:-1])
        return alike[-1]

    def _keep(self, size: int, buffers: list[Buffer]) -> None:
        if buffers:
            self._idle.setdefault(size, []).extend(buffers)


def _rounded(size: int) -> int:
    """The grain grows with the size, so that a tensor which grows a little fits its last buffer."""
    grain = min(max(1 << size.bit_length() >> 5, _FINEST_GRAIN), _COARSEST_GRAIN)
    return -(-size // grain) * grain
