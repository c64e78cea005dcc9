"""An array on the device, with host views: the counterpart of OpenCV's UMat."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from clproof.engine.memory.pool import BufferPool
from clproof.engine.opencl.handles import Buffer
from clproof.engine.support import forks
from clproof.engine.support.errors import TensorError
from clproof.engine.umat.backing import Backing
from clproof.reference.shapes import Array, DType, Shape, format_shape


class Tensor:
    """Its memory lives until the last tensor, region and view of it is gone, in any order."""

    def __init__(self, backing: Backing, offset: int, shape: Shape, dtype: DType) -> None:
        self.shape, self.dtype = shape, dtype
        self._backing, self._offset, self._pool = backing, offset, backing.pool
        with self._pool.lock:
            backing.hold()
        self._finaliser = weakref.finalize(self, backing.let_go)
        self._finaliser.atexit = False

    @classmethod
    def empty(cls, pool: BufferPool, shape: Shape, dtype: DTypeLike) -> Tensor:
        element = np.dtype(dtype)
        if element.kind not in "biuf":
            raise TensorError(f"a tensor holds booleans, integers or floats, not {element}")
        if min(shape, default=0) < 0:
            raise TensorError(f"a tensor cannot have the shape {list(shape)}")
        size = prod(map(int, shape)) * element.itemsize
        if size > (limit := pool.driver.device.max_allocation):
            raise TensorError(
                f"a tensor of {format_shape(shape)} takes {size:,} bytes; "
                f"the device's limit is {limit:,}"
            )
        return cls(Backing(pool, size), 0, shape, element)

    @classmethod
    def copy_of(cls, pool: BufferPool, array: Array) -> Tensor:
        tensor = cls.empty(pool, array.shape, array.dtype)
        try:
            with tensor.on_device(writes=True) as (buffer, _):
                if array.size:
                    pool.driver.write(buffer, np.ascontiguousarray(array))
        except BaseException:
            tensor.release()
            raise
        return tensor

    @classmethod
    def wrap(cls, pool: BufferPool, array: Array) -> Tensor:
        """Use `array` as the tensor's host memory.

        Reach it only through views from now on. It holds the newest values once all are gone.
        """
        if not (array.flags.c_contiguous and array.flags.writeable):
            raise TensorError("only a writable, C-contiguous array can be wrapped")
        data = array.reshape(-1).view(np.uint8)
        return cls(Backing(pool, array.nbytes, data), 0, array.shape, array.dtype)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def region(self, start: int, stop: int) -> Tensor:
        """The part from `start` to `stop` on the first axis. It shares this tensor's memory."""
        with self._alive():
            if not (self.shape and 0 <= start <= stop <= self.shape[0]):
                raise TensorError(f"{start}:{stop} is no region of {format_shape(self.shape)}")
            offset = self._offset + start * prod(self.shape[1:]) * self.dtype.itemsize
            return Tensor(self._backing, offset, (stop - start, *self.shape[1:]), self.dtype)

    def view(self, *, writable: bool = True) -> Array:
        """The tensor's memory as an array. The device may not use it while any view exists.

        A view ends when the array and every array made from it are gone, never sooner: numpy
        cannot take a pointer back, so no other rule keeps an array from touching freed memory.
        """
        with self._alive():
            owner = _ViewOwner(self._backing, self._offset, self.shape, self.dtype, writable)
        return np.asarray(owner)

    def numpy(self) -> Array:
        """A copy on the host."""
        # The lock is kept until the view has ended, so that no other thread is refused for it.
        with self._alive():
            return self.view(writable=False).copy()

    def require_usable(self, pool: BufferPool) -> None:
        """That the device of `pool` may use it now. The caller has that pool's lock."""
        if self._pool is not pool:
            raise TensorError(f"{self} belongs to another session; pass its numpy() instead")
        self._require_alive()
        self._backing.require_unviewed()

    @contextmanager
    def on_device(self, *, writes: bool) -> Iterator[tuple[Buffer, int]]:
        """The buffer and the byte offset, to enqueue work with before the block ends."""
        with self._alive():
            yield self.place(writes)

    def place(self, writes: bool) -> tuple[Buffer, int]:
        """As `on_device`, for a caller that has the pool's lock."""
        self._require_alive()
        return self._backing.on_device(writes), self._offset

    def fill(self, value: float) -> None:
        with self.on_device(writes=True) as (buffer, offset):
            if self.nbytes:
                self._pool.driver.fill(buffer, np.array([value], self.dtype), offset, self.nbytes)

    def copy_from(self, source: Tensor) -> None:
        """Copy on the device. Regions may overlap."""
        if not isinstance(source, Tensor) or source._pool is not self._pool:
            raise TensorError("the source of a copy must be a tensor of the same session")
        if (source.shape, source.dtype) != (self.shape, self.dtype):
            raise TensorError(f"cannot copy {source} into {self}")
        driver, size = self._pool.driver, self.nbytes
        with self._alive(), source._alive():
            # Before either side makes an OpenCL call, so that a refusal comes first.
            self._backing.require_unviewed()
            with source.on_device(writes=False) as (read, start):
                written = self._backing.on_device(writes=True)
                if read == written and abs(start - self._offset) < size:
                    # OpenCL refuses a copy that overlaps itself.
                    between = self._pool.take(size)
                    try:
                        driver.copy(read, between, size, start, 0)
                        driver.copy(between, written, size, 0, self._offset)
                    finally:
                        self._pool.give_back(between)
                elif size:
                    driver.copy(read, written, size, start, self._offset)

    def release(self) -> None:
        """Let go of the memory now rather than when collected. It never raises."""
        if not forks.inherited():
            with self._pool.lock:
                self._finaliser()

    def __repr__(self) -> str:
        return f"Tensor({format_shape(self.shape)} of {self.dtype})"

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TensorError(f"{self} is on a device; its numpy() is an array")

    def __reduce__(self) -> NoReturn:
        raise TensorError(f"{self} is on a device; pickle or copy its numpy() instead")

    @contextmanager
    def _alive(self) -> Iterator[None]:
        forks.require_own_drivers()
        with self._pool.lock:
            self._require_alive()
            yield

    def _require_alive(self) -> None:
        if not self._finaliser.alive:
            raise TensorError(f"{self} was released")


Value: TypeAlias = Array | Tensor


def as_array(value: Value) -> Array:
    return value.numpy() if isinstance(value, Tensor) else value


class _ViewOwner:
    """The base of a view, and of every array made from it. Its end is the view's end."""

    def __init__(
        self, backing: Backing, offset: int, shape: Shape, dtype: DType, writable: bool
    ) -> None:
        self._data = backing.open_view(writable)
        weakref.finalize(self, backing.close_view).atexit = False
        self.__array_interface__ = {
            "version": 3,
            "data": (self._data.ctypes.data + offset, not writable),
            "shape": shape,
            "typestr": dtype.str,
        }
