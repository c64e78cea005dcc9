"""Ask a driver, through any transport, and read its answers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np

from clproof.engine.devices.device import Device, Listing
from clproof.engine.devices.language import CORE_IN_2, Language, Version, version_in
from clproof.engine.opencl.calls import CALLS
from clproof.engine.opencl.constants import (
    CHANNEL_ORDER,
    CHANNEL_TYPE,
    DRIVER_INFO,
    FP_CONFIG,
    MEMORY_FLAGS,
    MEMORY_TYPE,
    PROGRAM_INFO,
)
from clproof.engine.opencl.handles import CONTEXT, DEVICE, HANDLE_SIZE, Cell, Handle, Program
from clproof.engine.opencl.parameters import Number
from clproof.engine.opencl.transport import Call, Transport
from clproof.engine.support.errors import DriverError
from clproof.reference.arithmetic import Arithmetic
from clproof.reference.shapes import Array

_TEXTS = ("NAME", "VENDOR", "PROFILE", "EXTENSIONS", "VERSION", "LOG", "BUILT_IN_KERNELS")
_LISTS = ("MAX_WORK_ITEM_SIZES", "BINARY_SIZES", "SUB_GROUP_SIZES_INTEL")
_NAMED_VERSIONS = ("OPENCL_C_ALL_VERSIONS", "OPENCL_C_FEATURES")
_NAME_VERSION = np.dtype([("version", "u4"), ("name", "S64")])


def info(transport: Transport, of: str, key: str, *about: Handle | int) -> Any:
    """A number, text or list from clGet`of`Info. `key` is its name without the prefix."""
    call = f"clGet{of}Info"
    keys = CALLS[call].parameters["key"]
    assert isinstance(keys, Number)
    assert keys.names
    # The one key of clGetDeviceInfo that has another prefix.
    asked = *about, DRIVER_INFO["VERSION"] if key == "DRIVER_VERSION" else keys.names[key]
    # A number of any width fits, on a little-endian host.
    size = Cell(8)
    if key.endswith((*_TEXTS, *_LISTS, *_NAMED_VERSIONS)):
        _ask(transport, call, *asked, 0, None, size)
    answer = np.zeros(size.value, np.uint8)
    if size.value:
        _ask(transport, call, *asked, size.value, answer, None)
    return decoded(key, answer, transport.pointer_size)


def decoded(key: str, answer: Array, pointer_size: int) -> Any:
    if key == "EXTENSIONS_WITH_VERSION":
        return dict(_named_versions(answer))
    if key.endswith(_TEXTS):
        return answer.tobytes().partition(b"\0")[0].decode(errors="replace")
    if key in _LISTS:
        return answer.view(f"u{pointer_size}").tolist()
    if key in _NAMED_VERSIONS:
        return [(name, version[:2]) for name, version in _named_versions(answer)]
    return int.from_bytes(answer.tobytes(), "little")


def _named_versions(answer: Array) -> Iterator[tuple[str, tuple[int, int, int]]]:
    whole = np.frombuffer(answer, _NAME_VERSION, answer.size // _NAME_VERSION.itemsize)
    for packed, name in whole.tolist():
        version = packed >> 22, packed >> 12 & 1023, packed & 4095
        yield name.partition(b"\0")[0].decode(errors="replace"), version


def encode_into(answer: Array, value: Any, pointer_size: int) -> None:
    """The reverse of `decoded`, for a value that is no longer than the one that was there."""
    if isinstance(value, list):
        answer.view(f"u{pointer_size}")[:] = value
        return
    text = isinstance(value, str)
    data = value.encode() if text else value.to_bytes(answer.size, "little")
    answer[:] = np.frombuffer(data.ljust(answer.size, b"\0")[: answer.size], np.uint8)


def binary_of(transport: Transport, program: Program) -> bytes:
    (size,) = info(transport, "Program", "BINARY_SIZES", program)
    binary, key = np.zeros(size, np.uint8), PROGRAM_INFO["BINARIES"]
    _ask(transport, "clGetProgramInfo", program, key, HANDLE_SIZE, (binary,), None)
    return binary.tobytes()


def image_formats(transport: Transport, kind: str, access: str) -> set[tuple[str, str]]:
    call = "clGetSupportedImageFormats"
    asked = CONTEXT, MEMORY_FLAGS[access], MEMORY_TYPE[f"IMAGE{kind}"]
    _ask(transport, call, *asked, 0, None, count := Cell())
    found = np.zeros((count.value, 2), np.uint32)
    if count.value:
        _ask(transport, call, *asked, count.value, found, None)
    return {(CHANNEL_ORDER.name(order), CHANNEL_TYPE.name(type)) for order, type in found.tolist()}


def describe(transport: Transport, listing: Listing) -> Device:
    def ask(key: str) -> Any:
        return info(transport, "Device", key, DEVICE)

    def arithmetic(key: str, half: bool) -> Arithmetic:
        return Arithmetic(
            denormals=bool(ask(key) & FP_CONFIG["DENORM"]),
            rounds_to_nearest=bool(ask(key) & FP_CONFIG["ROUND_TO_NEAREST"]),
            embedded=ask("PROFILE") == "EMBEDDED_PROFILE",
            half=half,
        )

    def image_alignments() -> tuple[int, int]:
        if "cl_khr_image2d_from_buffer" in extensions or version_in(listing.version)[0] == 2:
            with suppress(DriverError):
                return ask("IMAGE_PITCH_ALIGNMENT"), ask("IMAGE_BASE_ADDRESS_ALIGNMENT")
        return 0, 0

    def vector_width() -> int:
        with suppress(DriverError):
            return ask("NATIVE_VECTOR_WIDTH_FLOAT")
        return 1

    extensions = tuple(ask("EXTENSIONS").split())
    return Device(
        **{field.name: getattr(listing, field.name) for field in fields(Listing)},
        arithmetic=arithmetic("SINGLE_FP_CONFIG", half=False),
        extensions=extensions,
        compute_units=ask("MAX_COMPUTE_UNITS"),
        max_group_size=min(ask("MAX_WORK_GROUP_SIZE"), ask("MAX_WORK_ITEM_SIZES")[0]),
        max_allocation=ask("MAX_MEM_ALLOC_SIZE"),
        global_memory=ask("GLOBAL_MEM_SIZE"),
        local_memory=ask("LOCAL_MEM_SIZE"),
        base_alignment=ask("MEM_BASE_ADDR_ALIGN") // 8,
        images=bool(ask("IMAGE_SUPPORT")),
        max_image_size=(ask("IMAGE2D_MAX_WIDTH"), ask("IMAGE2D_MAX_HEIGHT")),
        half_arithmetic=arithmetic("HALF_FP_CONFIG", True) if "cl_khr_fp16" in extensions else None,
        language=_language(transport, version_in(listing.version), extensions),
        image_alignments=image_alignments(),
        vector_width=vector_width(),
    )


def _language(transport: Transport, api: Version, extensions: tuple[str, ...]) -> Language:
    def ask(key: str, otherwise: Any) -> Any:
        # A driver that fails one of these must still open, for the rest of the tests.
        with suppress(DriverError):
            return info(transport, "Device", key, DEVICE)
        return otherwise

    compatible = min(version_in(ask("OPENCL_C_VERSION", "")), (2, 0))
    versions = {each for each in ((1, 0), (1, 1), (1, 2), (2, 0)) if each <= compatible}
    has_2 = (2, 0) in versions
    features, non_uniform = CORE_IN_2 if has_2 else (), has_2
    if api >= (3, 0):
        versions = {version for _, version in ask("OPENCL_C_ALL_VERSIONS", ())} or versions
        features = tuple(dict(ask("OPENCL_C_FEATURES", ())))
        non_uniform = bool(ask("NON_UNIFORM_WORK_GROUP_SUPPORT", False))
    has_il = api >= (2, 1) or "cl_khr_il_program" in extensions
    il_versions = tuple(ask("IL_VERSION", "").split()) if has_il else ()
    return Language(api, tuple(sorted(versions)), features, il_versions, non_uniform)


def _ask(transport: Transport, name: str, *arguments: Any) -> None:
    transport.make(call := Call.of(name, *arguments))
    # A transport may know the answer from before.
    if call.status is None:
        transport.settle()
