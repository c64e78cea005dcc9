"""The memory behind a tensor, its regions and their host views."""

import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from clproof.engine.memory.pool import BufferPool
from clproof.engine.opencl.handles import Buffer, Map
from clproof.engine.support import forks
from clproof.engine.support.errors import DriverError, TensorError
from clproof.reference.shapes import Array


class Backing:
    """A device buffer that knows where its newest bytes are. Callers hold the pool's lock.

    The host reaches the bytes through one map, which all views share. Where mapping fails, or a
    wrapped array is not aligned for the device, it works on a mirror that is copied on demand.
    With `room`, the buffer has at least that many bytes, and can serve a larger tensor later.
    """

    def __init__(
        self, pool: BufferPool, size: int, wrapped: Array | None = None, room: int = 0
    ) -> None:
        forks.require_own_drivers()
        self.pool, self._driver, self._size, self._wrapped = pool, pool.driver, size, wrapped
        self._holders = self._views = 0
        self._map: Map | None = None
        self._mirror: Array | None = None
        self._mirror_is_current, self._device_is_current = False, True
        alignment = self._driver.device.base_alignment
        self._pooled = wrapped is None or not size or wrapped.ctypes.data % alignment != 0
        self._buffer = (
            pool.take(max(size, room))
            if self._pooled
            else self._driver.create_buffer(size, wrapped)
        )
        if self._pooled and wrapped is not None:
            self._mirror, self._mirror_is_current, self._device_is_current = wrapped, True, False

    def hold(self) -> None:
        self._holders += 1

    def let_go(self) -> None:
        """Never raises: it runs in finalisers, and while another error is on its way up."""
        if forks.inherited():
            return
        with self.pool.lock:
            self._holders -= 1
            if not self._holders:
                self._free()

    def open_view(self, writable: bool) -> Array:
        """The bytes, which stay valid until the matching `close_view`."""
        # Counted first, so that a view which the collector ends meanwhile cannot undo the map.
        self._views += 1
        self.hold()
        try:
            data = self._on_host()
        except BaseException:
            self.close_view()
            raise
        if writable and data is self._mirror:
            self._device_is_current = False
        return data

    def close_view(self) -> None:
        if forks.inherited():
            return
        with self.pool.lock:
            self._views -= 1
            if not self._views:
                # If this fails the map stands, and the next use of the device tries again.
                with suppress(DriverError):
                    self._unmap()
            self.let_go()

    def require_unviewed(self) -> None:
        if self._views:
            raise TensorError(
                "the device cannot use a tensor while the host has a view of its memory; "
                "delete every view, and every array made from one, first"
            )

    def on_device(self, writes: bool) -> Buffer:
        if self._views or self._map:
            self.require_unviewed()
            self._unmap()
        if not self._device_is_current and self._mirror is not None and self._size:
            self._driver.write(self._buffer, self._mirror)
        self._device_is_current = True
        self._mirror_is_current &= not writes
        return self._buffer

    def _on_host(self) -> Array:
        if self._map:
            return self._map.data
        if not self._size:
            return np.empty(0, np.uint8)
        if self._mirror is None:
            try:
                self._map = self._driver.map(self._buffer, ["READ", "WRITE"], 0, self._size)
                return self._map.data
            except DriverError as first:
                try:
                    self._mirror = self._read_into(np.empty(self._size, np.uint8))
                except DriverError as second:
                    first.add_note(f"Reading instead failed too: {second}")
                    raise first from None
        return self._mirror if self._mirror_is_current else self._read_into(self._mirror)

    def _read_into(self, mirror: Array) -> Array:
        self._driver.read(self._buffer, mirror)
        self._mirror_is_current = True
        return mirror

    def _unmap(self) -> None:
        if self._map:
            self._driver.unmap(self._map)
            self._map = None

    def _free(self) -> None:
        if self._wrapped is not None and (error := _twice(self._write_back)):
            message = f"a wrapped array may not hold its tensor's last values: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        if self._map and _twice(self._unmap) and self._map:
            self._driver.release(self._map)
        if self._pooled and not self._map:
            self.pool.give_back(self._buffer)
        else:
            # The caller may free a wrapped array as soon as this returns.
            _twice(self._driver.finish)
            self._driver.release(self._buffer)

    def _write_back(self) -> None:
        assert self._wrapped is not None
        if not self._pooled and self._mirror is not None:
            # The driver owns a host pointer's bytes, so the mirror's go in through the buffer.
            self.on_device(writes=False)
            self._driver.finish()
        data = self._on_host()
        if data.ctypes.data != self._wrapped.ctypes.data:
            self._wrapped[:] = data


def _twice(step: Callable[[], None]) -> DriverError | None:
    """Clean-up gets a second try, and gives the first error instead of raising it."""
    try:
        step()
    except DriverError as first:
        try:
            step()
        except DriverError:
            return first
    return None
