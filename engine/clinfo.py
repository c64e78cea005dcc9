"""Read a device's limits from the output of clinfo, as it is pasted into a bug report."""

import codecs
import re
from collections.abc import Iterator

from clproof.engine.device import Imitation

# Each query's labels in plain clinfo and in AMD's. With --raw, the label is the query's own name.
_LABELS = {
    "NAME": ("Device Name", "Name:"),
    "TYPE": ("Device Type",),
    "EXTENSIONS": ("Device Extensions", "Extensions:"),
    "HALF_FP_CONFIG": ("Half-precision Floating-point support",),
    "DOUBLE_FP_CONFIG": ("Double-precision Floating-point support",),
    "IMAGE_SUPPORT": ("Image support",),
    "MAX_COMPUTE_UNITS": ("Max compute units",),
    "MAX_WORK_GROUP_SIZE": ("Max work group size",),
    "MAX_WORK_ITEM_SIZES": ("Max work item sizes",),
    **{f"MAX_WORK_ITEMS_{axis}": (f"Max work items[{axis}]",) for axis in range(3)},
    "GLOBAL_MEM_SIZE": ("Global memory size",),
    "MAX_MEM_ALLOC_SIZE": ("Max memory allocation",),
    "LOCAL_MEM_SIZE": ("Local memory size",),
    "MAX_CONSTANT_BUFFER_SIZE": ("Max constant buffer size", "Constant buffer size"),
    "MAX_CONSTANT_ARGS": ("Max number of constant args",),
    "MAX_PARAMETER_SIZE": ("Max size of kernel argument",),
    "MEM_BASE_ADDR_ALIGN": ("Alignment of base address", "Alignment (bits) of base address"),
    "IMAGE_PITCH_ALIGNMENT": ("Pitch alignment for 2D image buffers",),
    "IMAGE2D_MAX": ("Max 2D image size",),
    "IMAGE3D_MAX": ("Max 3D image size",),
    **{
        f"IMAGE{rank}D_MAX_{side.upper()}": (f"Max image {rank}D {side}",)
        for rank in (2, 3)
        for side in ("width", "height", "depth")[:rank]
    },
}
_TEXTS = ("NAME", "TYPE", "EXTENSIONS", "HALF_FP_CONFIG", "DOUBLE_FP_CONFIG", "IMAGE_SUPPORT")
_QUERIES = {label: q for q, labels in _LABELS.items() for label in (*labels, f"CL_DEVICE_{q}")}
# A label starts its line, but for a quote's marks, a log's time or --raw's tag.
_LINE = re.compile(
    rf"(?:^|[>\]|`*]|\dZ? ) ?({'|'.join(map(re.escape, _QUERIES))})(?:(?<=:)|:| |$) ?(.*)"
)
_NUMBERS = re.compile(r"(\d+(?:[x ]\d+)*)(?: \(| bits| pixels| ?[`|*]*$)")
_EXTENSIONS = re.compile(r"[> ]*(cl\w*_\w+ ?)+")
_ESCAPE = re.compile(r"\x1b\[[\d;]*m")
_REQUIRED = ("MAX_WORK_GROUP_SIZE", "LOCAL_MEM_SIZE")

_Fields = dict[str, str]


def read(data: bytes, file: str, part: str = "") -> Imitation:
    """The device that `part` names or numbers; without it, the only one or the only GPU."""
    # PowerShell redirects output as UTF-16.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    found = _devices(data.decode("utf-16" if wide else "utf-8-sig", "replace"))
    devices = [fields for fields in found if not fields.keys() <= {*_TEXTS}]
    if not devices:
        raise ValueError(f"{file} describes no device; it should hold the output of clinfo")
    names = [fields.get("NAME", "an unnamed device") for fields in devices]
    if part.isdecimal() and len(part) <= 2:
        chosen = [i for i in range(len(devices)) if i == int(part)]
    elif part:
        chosen = [i for i, name in enumerate(names) if part.casefold() in name.casefold()]
    else:
        gpus = [i for i, fields in enumerate(devices) if _is_gpu(fields.get("TYPE", ""))]
        chosen = gpus or list(range(len(devices)))
    imitations = {_imitation(devices[i], names[i], file) for i in chosen}
    if len(imitations) != 1:
        listed = "".join(f"\n  {index}: {name}" for index, name in enumerate(names))
        raise ValueError(f"name one of the devices in {file}, as in {file}:0{listed}")
    return imitations.pop()


def _is_gpu(kinds: str) -> bool:
    return "GPU" in kinds and "CPU" not in kinds


def _devices(text: str) -> Iterator[_Fields]:
    """A label that comes again starts the next device."""
    fields: _Fields = {}
    last = ""
    for line in (" ".join(line.split()) for line in _ESCAPE.sub("", text).splitlines()):
        if match := _LINE.search(line):
            query, value = _QUERIES[match[1]], match[2]
            # A number's label without a number is prose, or clinfo's note of a failed query.
            if value.startswith("with Version") or not (query in _TEXTS or value[:1].isdigit()):
                continue
            if query in fields:
                yield fields
                fields = {}
            fields[query], last = value, query
        elif last == "EXTENSIONS" and _EXTENSIONS.fullmatch(line):
            fields[last] += f" {line}"
        elif line:
            last = ""
    yield fields


def _imitation(fields: _Fields, name: str, file: str) -> Imitation:
    limits: dict[str, tuple[int, ...]] = {}
    for query, value in fields.items():
        if query in _TEXTS:
            continue
        if not (match := _NUMBERS.match(value)):
            raise ValueError(f"in {file}, {_LABELS[query][0]!r} is {value!r}: not clinfo's number")
        numbers = tuple(map(int, re.findall(r"\d+", match[1])))
        if query in ("IMAGE2D_MAX", "IMAGE3D_MAX"):
            sides = zip(("WIDTH", "HEIGHT", "DEPTH"), numbers, strict=False)
            limits |= {f"{query}_{side}": (length,) for side, length in sides}
        elif query.startswith("MAX_WORK_ITEM"):
            limits["MAX_WORK_ITEM_SIZES"] = limits.get("MAX_WORK_ITEM_SIZES", ()) + numbers
        elif len(numbers) > 1:
            raise ValueError(f"in {file}, {_LABELS[query][0]!r} is {value!r}: not one number")
        elif numbers[0]:
            limits[query] = numbers
    if missing := [_LABELS[query][0] for query in _REQUIRED if query not in limits]:
        raise ValueError(f"{file} lacks the {missing[0]!r} of {name}; paste all of clinfo's output")
    lacks = ["IMAGES"] * bool(re.match("No|CL_FALSE", fields.get("IMAGE_SUPPORT", "")))
    for extension, query in (("cl_khr_fp16", "HALF"), ("cl_khr_fp64", "DOUBLE")):
        texts = [fields[key] for key in ("EXTENSIONS", f"{query}_FP_CONFIG") if key in fields]
        if texts and not any(extension in text or "CL_FP_" in text for text in texts):
            lacks.append(extension)
    return Imitation(name, "", tuple(sorted(limits.items())), tuple(lacks))
