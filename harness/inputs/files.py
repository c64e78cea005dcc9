"""Which files hold samples, and which reader each takes."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clproof.harness.core.errors import InputError
from clproof.harness.inputs.arrays import read_npy, read_npz
from clproof.harness.inputs.port import Port
from clproof.harness.inputs.request import Preprocessing
from clproof.reference import ModelError
from clproof.reference.shapes import Array

_SUFFIXES = {
    "array": "npy",
    "archive": "npz",
    "picture": "avif bmp gif jfif jpe jpeg jpg pbm pgm png pnm ppm tif tiff webp",
    "sound": "aif aifc aiff au caf flac mp3 oga ogg opus wav wave",
    "other picture": "heic heif jxl svg",
    "other sound": "3gp aac amr m4a wma",
}
_KINDS = {f".{suffix}": kind for kind, own in _SUFFIXES.items() for suffix in own.split()}
_LITTER = ("__macosx", "desktop.ini", "thumbs.db")
_READ = "clproof reads .npy and .npz files, pictures and sound"


def kind_of(path: Path) -> str:
    return _KINDS.get(path.suffix.lower(), "")


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The samples, also of folders within, and the other files that are not hidden."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = filter(_is_shown, folders)
        found += [Path(parent, name) for name in filter(_is_shown, names)]
    found.sort(key=_in_counting_order)
    if not (samples := [path for path in found if kind_of(path)]):
        raise InputError(f"{folder} holds no samples: {_READ}")
    return samples, [path for path in found if not kind_of(path)]


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _LITTER


def _in_counting_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path).casefold()), str(path)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Errors name the file."""
    try:
        if not path.stat().st_size:
            raise InputError("it is empty")
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (InputError, ModelError) as error:
        raise InputError(f"{path}: {error}") from None


def read_input(path: Path, port: Port, stated: Preprocessing) -> tuple[Array, str]:
    """The input, and what was done to make it."""
    steps: list[str] = []
    with reading(path):
        array = _read(path, port, stated, steps)
        port.type.check(port.name, array)
    return array, "; ".join(steps)


def _read(path: Path, port: Port, stated: Preprocessing, steps: list[str]) -> Array:
    match kind_of(path):
        case "archive":
            return read_npz(path, port, steps)
        case "picture":
            try:
                from clproof.harness.inputs.pictures import read_picture
            except ModuleNotFoundError:
                raise InputError("pictures need Pillow: pip install 'clproof[images]'") from None
            return read_picture(path, port, stated, steps)
        case "sound":
            from clproof.harness.inputs.sound import read_sound

            return read_sound(path, port, stated, steps)
        case "other picture":
            raise InputError("this kind of picture cannot be read; save it as PNG or JPEG")
        case "other sound":
            raise InputError("this kind of sound cannot be read; save it as WAV or FLAC")
    with path.open("rb") as file:
        if not kind_of(path) and file.read(6) != b"\x93NUMPY":
            raise InputError(f"it is not a whole .npy file, and by its suffix no other: {_READ}")
    return read_npy(path, port, steps)
