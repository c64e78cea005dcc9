"""Cases on disk: `case.json`, with its arrays in `arrays.npz` and its calls in trace files."""

import hashlib
import inspect
import io
import operator
import pkgutil
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from clproof.engine.opencl.trace_file import read_steps, to_bytes
from clproof.engine.support.text_files import decoded
from clproof.harness import cases as case_modules
from clproof.harness.core.calls import Calls
from clproof.harness.core.case import Case
from clproof.harness.core.errors import InputError
from clproof.harness.core.wrapper import Wrapper, innermost
from clproof.reference.shapes import Array

FORMAT = 3
CASE_FILE = "case.json"
ARRAY_FILE = "arrays.npz"
_TRACE_FILE = re.compile(r"calls\d+\.trace")
_MAX_MODIFIERS = 8
# In format 1, these were an op or a graph with one more field: by kind, that case's and the field.
_FLAT_IN_FORMAT_1 = {
    "variant": ("op", "variant"),
    "variant-graph": ("graph", "variant"),
    "limited": ("op", "limits"),
}
_SIMULATED_IN_FORMAT_1 = ("op", "in-images", "graph")


class _Header(msgspec.Struct):
    format: int


class _Saved(_Header):
    cases: list[Any]
    """They run in order, in one process; the last is the one that fails."""


@cache
def any_kind() -> Any:
    kinds = {
        kind
        for module in pkgutil.walk_packages(case_modules.__path__, f"{case_modules.__name__}.")
        for kind in vars(import_module(module.name)).values()
        if inspect.isclass(kind) and Case in getattr(kind, "__mro__", ())[1:]
    }
    return reduce(operator.or_, kinds - {Wrapper})


def _read(stored: Any, find: Callable[[type, str], Array | Calls], depth: int = 0) -> Case:
    if depth > _MAX_MODIFIERS:
        raise msgspec.ValidationError(f"a case has more than {_MAX_MODIFIERS} modifiers")
    stored = _in_format_2(msgspec.convert(stored, dict[str, Any]))
    # A field's type cannot name every kind, so what a modifier holds is read by itself.
    outer = msgspec.json.encode(stored | {"case": {}} if "case" in stored else stored)
    case = msgspec.json.decode(outer, type=any_kind(), dec_hook=find)
    if isinstance(case, Wrapper):
        return case.around(_read(stored["case"], find, depth + 1))
    try:
        case.validate()
    except ValueError as error:
        raise msgspec.ValidationError(str(error)) from None
    return case


def _in_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    if "case" in stored or (kind := str(stored.get("kind"))) not in _FLAT_IN_FORMAT_1:
        return stored
    inner, field = _FLAT_IN_FORMAT_1[kind]
    own = {field: stored.pop(field)} if field in stored else {}
    return {"kind": kind.removesuffix("-graph"), "case": stored | {"kind": inner}, **own}


def _earliest_format(case: Case) -> int:
    """So that an older clproof opens all that it can, and refuses the rest by name."""
    if any(isinstance(value, Calls) for value in msgspec.structs.astuple(innermost(case))):
        return 3
    if not isinstance(case, Wrapper):
        return 1
    outer, inner = case.__struct_config__.tag, case.case.__struct_config__.tag
    return 1 if outer == "simulated" and inner in _SIMULATED_IN_FORMAT_1 else 2


def case_files(cases: Sequence[Case]) -> dict[str, bytes]:
    arrays: dict[str, Any] = {}
    files: dict[str, bytes] = {}

    def named(value: Array | Calls) -> str:
        if isinstance(value, Calls):
            files[name := f"calls{len(files)}.trace"] = to_bytes(value.steps)
        else:
            arrays[name := f"array{len(arrays)}"] = value
        return name

    saved = _Saved(max(map(_earliest_format, cases), default=1), list(cases))
    text = msgspec.json.encode(saved, enc_hook=named)
    files[CASE_FILE] = msgspec.json.format(text, indent=1) + b"\n"
    if arrays:
        np.savez_compressed(archive := io.BytesIO(), **arrays)
        files[ARRAY_FILE] = archive.getvalue()
    return files


def load_cases(folder: Path) -> list[Case]:
    path = folder / CASE_FILE

    def find(kind: type, name: str) -> Array | Calls:
        if inspect.isclass(kind) and issubclass(kind, Calls):
            if not _TRACE_FILE.fullmatch(name):
                raise ValueError(f"{name[:40]!r} is no name for a trace's file")
            return kind(read_steps(folder / name, kind.check))
        try:
            with np.load(folder / ARRAY_FILE, allow_pickle=False) as archive:
                return archive[name]
        except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error):
            raise ValueError(f"{folder / ARRAY_FILE} is missing or damaged") from None

    try:
        text = decoded(path.read_bytes())
        found = msgspec.json.decode(text, type=_Header).format
        if found > FORMAT:
            raise InputError(
                f"{path} has format {found}, from a newer clproof; this one reads up to {FORMAT}"
            )
        cases = [_read(each, find) for each in msgspec.json.decode(text, type=_Saved).cases]
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}. Name one of the folders under findings/."
        ) from None
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a saved case: {error}") from None
    if not cases:
        raise InputError(f"{path} holds no case")
    return cases


def fingerprint(case: Case) -> tuple[bytes, int]:
    """A digest that tells cases apart, and the case's size in bytes."""
    data = msgspec.msgpack.encode(case, enc_hook=_contents)
    return hashlib.sha256(data).digest(), len(data)


def _contents(value: Array | Calls) -> object:
    if isinstance(value, Calls):
        return to_bytes(value.steps)
    return value.dtype.str, value.shape, value.tobytes()
