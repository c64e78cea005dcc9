"""Let a CPU device's kernels work on large arrays where they are, for the length of one run."""

from math import prod

import numpy as np

from clproof.engine.opencl.driver import Driver
from clproof.engine.opencl.handles import Buffer
from clproof.engine.opencl.surroundings import address_of
from clproof.reference.shapes import Array, DType, Shape

# Less is copied sooner than a buffer is made and released.
MIN_BYTES = 1 << 19


class HostArrays:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._alignment = driver, driver.device.base_alignment
        self._wrapped: list[tuple[Buffer, Array, int]] = []

    def suit(self, size: int) -> bool:
        return size >= MIN_BYTES and self._driver.is_direct and self._driver.device.kind == "cpu"

    def empty(self, shape: Shape, dtype: DType) -> Array:
        """Aligned, so that it can be wrapped now, and again when it is fed to the next run."""
        size = prod(shape) * dtype.itemsize
        room = np.empty(size + self._alignment, np.uint8)
        return room[-address_of(room) % self._alignment :][:size].view(dtype).reshape(shape)

    def wrap(self, array: Array, access: str) -> Buffer | None:
        """`array` is contiguous. OpenCL leaves undefined what buffers do that overlap."""
        start = address_of(array)
        if start % self._alignment or any(
            at < start + array.nbytes and start < at + other.nbytes
            for _, other, at in self._wrapped
        ):
            return None
        buffer = self._driver.create_buffer(array.nbytes, array, [access, "USE_HOST_PTR"])
        self._wrapped.append((buffer, array, start))
        return buffer

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        if self._wrapped:
            self._driver.finish()
        while self._wrapped:
            self._driver.release(self._wrapped.pop()[0])
