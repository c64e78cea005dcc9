"""results.jsonl, which is appended as trials end, and survivors.toml."""

import tomllib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec

from clproof.harness.core.errors import InputError

FORMAT = 1
Stage: TypeAlias = Literal["quick", "smoke", "nightly", "peers"]
Verdict: TypeAlias = Literal["killed", "survived", "out-of-time", "not-counted"]
EQUIVALENT = ("same", "allowed")
# A mutant's name starts with its file's path. These are the paths in results of release 0.1.0.
_MOVED = {
    "engine/driver.py": "engine/opencl/driver.py",
    "engine/products.py": "engine/launch/gemm.py",
    **{
        f"engine/{n}.py": f"engine/launch/{n}.py"
        for n in ("geometry", "images", "pointwise", "views")
    },
}


def present_name(mutant: str) -> str:
    file, colon, rest = mutant.partition(":")
    return _MOVED.get(file, file) + colon + rest


class Trial(msgspec.Struct, kw_only=True):
    verdict: Verdict
    finding: str = ""
    test: str = ""
    case: str = ""
    cases: int = 0
    caught: dict[str, bool] = {}
    """For each of the peers' rules that had a case, whether it caught the mutant."""


class Result(msgspec.Struct):
    format: int
    mutant: str
    stage: Stage
    device: str
    seed: int
    source: str
    """A digest of the file that was mutated."""
    basis: str
    """A digest of the engine, and of the quick cases that reached the mutant."""
    seconds: float
    trial: Trial


class Reason(msgspec.Struct, forbid_unknown_fields=True):
    kind: Literal["same", "allowed", "race", "stray", "bad-input", "other-device", "gap"]
    why: str


class _Survivors(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    mutants: dict[str, Reason] = {}


class Results:
    def __init__(self, path: Path) -> None:
        self._path, self._results = path, defaultdict[tuple[str, Stage], list[Result]](list)
        for line in path.read_bytes().splitlines() if path.exists() else ():
            # A run that is killed may leave half a line, which only costs that trial.
            with suppress(msgspec.DecodeError):
                if (result := msgspec.json.decode(line, type=Result)).format == FORMAT:
                    self._note(result)

    def of(self, mutant: str, stage: Stage) -> list[Result]:
        """The latest first."""
        return self._results[mutant, stage][::-1]

    def add(self, result: Result) -> None:
        with self._path.open("a+b") as file:
            torn = file.tell() and file.seek(-1, 2) and file.read() != b"\n"
            file.write(b"\n" * bool(torn) + msgspec.json.encode(result) + b"\n")
        self._note(result)

    def _note(self, result: Result) -> None:
        result.mutant = present_name(result.mutant)
        self._results[result.mutant, result.stage].append(result)


def read_reasons(path: Path) -> dict[str, Reason]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        reasons = msgspec.convert(tomllib.loads(text), _Survivors).mutants
        return {present_name(name): reason for name, reason in reasons.items()}
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from None
