"""Writing in a folder that may also hold a user's files: only clproof's own are ever replaced."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import msgspec

from clproof.engine.support.cache import write_whole
from clproof.harness.core.errors import HarnessError, InputError

MANIFEST_FILE = ".clproof-files"
FORMAT = 1
_HEADER = f"clproof files {FORMAT}\n".encode()


@contextmanager
def writing_to(path: Path | str) -> Iterator[None]:
    """A full or read-only disk is the user's to mend, and no failure of clproof's."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror or error}") from None


def plain_files(root: Path, folder: str) -> list[str]:
    """The files under `root / folder` that are reached through no link, named from `root`."""
    if _behind_a_link(root, folder):
        return []
    paths = (Path(parent, name) for parent, _, names in os.walk(root / folder) for name in names)
    return sorted(path.relative_to(root).as_posix() for path in paths if is_plain(path))


def is_plain(path: Path) -> bool:
    return not path.is_symlink() and path.is_file()


class OwnedFiles:
    """The files in a folder that clproof wrote, and that nobody has changed since.

    A manifest there lists their digests. Each is listed before it is written, so that a kill
    disowns nothing, and is renamed into place, so that a hard link keeps the old content.
    Names are relative to the folder. `flag` is the option that chose it.
    """

    def __init__(self, path: Path, flag: str) -> None:
        self.path, self._flag = path, flag
        self._manifest = path / MANIFEST_FILE
        self._digests: dict[str, set[str]] = defaultdict(set)
        self._rewritten = False
        with writing_to(path):
            self.listed = os.path.lexists(self._manifest)
            if self.listed:
                self._read_manifest()

    def adopt(self, name: str) -> None:
        """Take a file for clproof's own on other evidence than the manifest's."""
        if digest := self._digest(name):
            self._digests[name].add(digest)

    def owns(self, name: str) -> bool:
        return name in self._digests and self._digest(name) in self._digests[name]

    def under(self, folder: str) -> list[str]:
        return [name for name in self._digests if name.startswith(f"{folder}/")]

    def matching(self, pattern: str) -> list[str]:
        return [name for name in self._digests if re.fullmatch(pattern, name)]

    def obstacle(self, name: str) -> Path | None:
        """What belongs to someone else, and lies where the file `name` or a folder of it would."""
        for folder in reversed(PurePosixPath(name).parents[:-1]):
            path = self.path / folder
            if path.is_symlink() or (path.exists() and not path.is_dir()):
                return path
        path = self.path / name
        return path if os.path.lexists(path) and not self.owns(name) else None

    def require(self, names: Iterable[str]) -> None:
        """Refuse, unless all of these may be written."""
        with writing_to(self.path):
            for path in filter(None, map(self.obstacle, names)):
                raise self.refusal(path)

    def refusal(self, path: Path) -> InputError:
        what = "is a link" if path.is_symlink() else "is not clproof's, or has been changed"
        return InputError(
            f"{path} {what}, and was left as it is; move it, or pass another {self._flag}"
        )

    def write(self, files: Mapping[str, bytes]) -> None:
        if stray := next((name for name in files if not _is_inside(name)), None):
            raise HarnessError(f"the file {stray} lies outside {self.path}")
        self.require(files)
        with writing_to(self.path):
            for name, content in files.items():
                self._list(name, hashlib.sha256(content).hexdigest())
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                write_whole(self.path / name, content)

    def remove(self, names: Iterable[str]) -> None:
        """Those that are clproof's own, with the folders that this leaves empty."""
        with writing_to(self.path):
            for name in filter(self.owns, names):
                (self.path / name).unlink()
                del self._digests[name]
                with suppress(OSError):
                    for folder in PurePosixPath(name).parents[:-2]:
                        (self.path / folder).rmdir()

    def _digest(self, name: str) -> str | None:
        if _behind_a_link(self.path, name) or not (self.path / name).is_file():
            return None
        with suppress(PermissionError), (self.path / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def _read_manifest(self) -> None:
        content = self._manifest.read_bytes() if is_plain(self._manifest) else b""
        if not content.startswith(_HEADER):
            raise self.refusal(self._manifest)
        for line in content.splitlines()[1:]:
            # A kill may have cut the last line short.
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                name, digest = msgspec.json.decode(line, type=tuple[str, str])
                if _is_inside(name):
                    self._digests[name].add(digest)

    def _list(self, name: str, digest: str) -> None:
        if not self._rewritten:
            # Once for each command: this drops what is stale, and leaves a hard link behind.
            rows = [(n, d) for n in self._digests if (d := self._digest(n)) in self._digests[n]]
            self.path.mkdir(parents=True, exist_ok=True)
            write_whole(self._manifest, _HEADER + msgspec.json.Encoder().encode_lines(rows))
            self._rewritten = True
        with self._manifest.open("ab") as file:
            file.write(msgspec.json.encode((name, digest)) + b"\n")
        self._digests[name].add(digest)


def _is_inside(name: str) -> bool:
    return "\0" not in name and not {"", ".", ".."} & set(name.split("/"))


def _behind_a_link(root: Path, name: str) -> bool:
    parts = name.split("/")
    return any(root.joinpath(*parts[: n + 1]).is_symlink() for n in range(len(parts)))
