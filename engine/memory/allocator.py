"""Device memory for plans."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from clproof.engine.memory.pixels import image_format, image_size, unpacked
from clproof.engine.memory.pool import BufferPool
from clproof.engine.opencl.driver import Driver
from clproof.engine.opencl.handles import Buffer, Image, Rectangle
from clproof.reference.shapes import Array, DType, Shape

WHOLE_IMAGE = Rectangle((0, 0))


@dataclass(eq=False)
class Slot:
    """Memory that a plan needs. Kernels fill it, unless it names a `feed` or holds `data`."""

    label: str
    shape: Shape
    storage: DType
    feed: str | None = None
    data: Array | None = None
    renew: Callable[[], Array] | None = None
    """Gives other `data` for each run."""
    shared: bool = False
    """Whether it holds a constant of the model, of which every plan uses one copy."""
    alarm: str = ""
    """What is wrong with the data if a kernel sets this slot, which holds one zero."""
    image: bool = False
    """Only kernels fill an image."""

    @property
    def nbytes(self) -> int:
        elements = 4 * prod(image_size(self.shape)) if self.image else prod(self.shape)
        return elements * self.storage.itemsize

    @property
    def scratch(self) -> bool:
        return self.feed is None and self.data is None


class Allocator:
    """Gives each slot a buffer from `pool`, which tensors share. Images are not pooled."""

    reuses = True
    """Whether a plan may put several slots in one buffer, when their lives do not overlap."""

    def __init__(self, driver: Driver, *, exact: bool = False) -> None:
        self.driver, self.pool = driver, BufferPool(driver, exact=exact)

    def allocate(self, slot: Slot) -> Buffer:
        return self.pool.take(slot.nbytes)

    def allocate_image(self, slot: Slot) -> Image:
        return self.driver.create_image(image_size(slot.shape), image_format(slot.storage))

    def read_pixels(self, image: Image, slot: Slot) -> Array:
        pixels = np.empty(slot.nbytes // slot.storage.itemsize, slot.storage)
        self.driver.read_image(image, pixels, image_size(slot.shape), WHOLE_IMAGE)
        return pixels

    def tensor_in(self, pixels: Array, slot: Slot) -> Array:
        tensor = unpacked(pixels, slot.shape)
        if self.driver.tracer:
            self.driver.tracer.unpacked(pixels, tensor)
        return tensor

    def write(self, buffer: Buffer, data: Array) -> None:
        if data.size:
            self.driver.transfer(buffer, data, reads=False)

    def read(self, buffer: Buffer, into: Array) -> None:
        if into.size:
            self.driver.transfer(buffer, into, reads=True)

    def release(self, memory: Buffer | Image) -> None:
        if isinstance(memory, Buffer):
            self.pool.give_back(memory)
        else:
            self.driver.release(memory)
