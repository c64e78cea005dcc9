"""Where clproof keeps what it can make again."""

import hashlib
import os
import shutil
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from clproof.engine.support.errors import DeviceError

CACHE_VARIABLE = "CLPROOF_CACHE_DIR"
_MAX_BYTES = 256 << 20
_MIN_FREE_BYTES = 64 << 20
_BUILD_BYTES = 4 << 20
_IN_MEMORY = "/dev/shm"
_PARTIAL = ".partial"
_PARTIAL_SECONDS = 3600
_unwritable: set[Path] = set()


def cache_dir() -> Path:
    return anchored(os.environ.get(CACHE_VARIABLE) or user_cache_path("clproof"))


def anchored(folder: str | os.PathLike[str]) -> Path:
    # No shell has expanded a ~ that comes from a program, or from a CI job's settings.
    return Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111


def require_scratch() -> None:
    """Where the disk is full or read-only, temporary files go to memory."""
    for folder in (None, _IN_MEMORY):
        with suppress(OSError), tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"x")
            if not is_full(folder or tempfile.gettempdir()):
                tempfile.tempdir = folder or tempfile.tempdir
                return
    raise DeviceError(
        "drivers cannot be used, since no folder for temporary files can be written\n"
        "  Remedy: Name a writable folder in TMPDIR, on a disk that is not full."
    )


def is_full(folder: str) -> bool:
    """Whether a driver's compiler may fail for want of room there."""
    with suppress(OSError):
        usage = shutil.disk_usage(folder)
        # Some file systems state no size, and a read-only one has nothing free.
        return usage.total > 0 and usage.free < _BUILD_BYTES and os.access(folder, os.W_OK)
    return False


class Store:
    """One file for each key, which holds what was put there or counts as absent.

    A file is a line with the format, a checksum of its name and the data, and the data. It is
    written whole under another name and then renamed, so processes need no lock to share a store.
    """

    def __init__(self, root: Path, kind: str, format: int, max_bytes: int = _MAX_BYTES) -> None:
        self.root, self.folder = root, root / kind
        self._header = f"clproof {kind} {format}\n".encode()
        self._suffix, self._max_bytes = f".{kind}", max_bytes

    @property
    def writable(self) -> bool:
        """Until a write has failed."""
        return self.root not in _unwritable

    def get(self, key: str) -> bytes | None:
        if (data := self._read(path := self._path(key))) is not None:
            with suppress(OSError):
                os.utime(path)
        return data

    def contents(self) -> list[bytes | None]:
        """What each file holds: None if it is damaged, or of another format."""
        return [self._read(path) for path in sorted(self.folder.glob(f"*{self._suffix}"))]

    def put(self, key: str, data: bytes) -> None:
        self.put_all({key: data})

    def put_all(self, entries: Mapping[str, bytes]) -> None:
        if not self.writable:
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            for key, data in entries.items():
                write_whole(path := self._path(key), self._sealed(path, data))
        except OSError as error:
            _unwritable.add(self.root)
            warnings.warn(unwritable(self.root, error), RuntimeWarning, stacklevel=2)
        else:
            self._trim()

    def _path(self, key: str) -> Path:
        # With the format in the name, two releases that share a folder leave each other alone.
        return self.folder / (
            hashlib.sha256(self._header + key.encode()).hexdigest() + self._suffix
        )

    def _read(self, path: Path) -> bytes | None:
        with suppress(OSError):
            content = path.read_bytes()
            data = content[len(self._sealed(path, b"")) :]
            if content == self._sealed(path, data):
                return data
        return None

    def _sealed(self, path: Path, data: bytes) -> bytes:
        return self._header + hashlib.sha256(path.name.encode() + data).digest() + data

    def _trim(self) -> None:
        """Drop the files that were used longest ago, and what killed writers left."""
        entries, total = [], 0
        for path in self.folder.glob(f"*{self._suffix}*"):
            # Another process may be trimming too.
            with suppress(OSError):
                status = path.stat()
                if path.suffix == self._suffix:
                    entries.append((status.st_mtime, status.st_size, path))
                elif path.suffix == _PARTIAL and time.time() - status.st_mtime > _PARTIAL_SECONDS:
                    path.unlink()
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self._max_bytes:
                with suppress(OSError):
                    path.unlink()


def write_whole(path: Path, content: bytes, mode: int | None = None) -> None:
    """A reader sees the old file or the new one, even if this process is killed."""
    partial = path.with_name(f"{path.name}.{os.urandom(8).hex()}{_PARTIAL}")
    try:
        partial.write_bytes(content)
        if mode is not None:
            partial.chmod(mode)
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def unwritable(root: Path, error: OSError) -> str:
    return (
        f"the cache in {root} cannot be written ({error.strerror}), which only costs time; "
        f"{CACHE_VARIABLE} moves it"
    )


@contextmanager
def driver_cache(*, cold: bool = False) -> Iterator[Path]:
    """A folder for PoCL's own cache, in which a damaged file or a second process can crash it.

    So each folder has one user at a time, and is emptied unless it is just as the last one left it.
    """
    with ExitStack() as stack:
        folder = None
        if not cold:
            # An unwritable cache only costs time.
            with suppress(OSError):
                folder = _claim(cache_dir() / "pocl", stack)
        if folder is None:
            require_scratch()
            # Not a TemporaryDirectory, which a forked child would remove when it exits.
            folder = Path(tempfile.mkdtemp(prefix="clproof-"))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def share_driver_caches(users: int) -> None:
    """Give the folders of the next `users` all that any of them holds, without the least used.

    PoCL never rewrites a program or a library, so the folders can have those files in common.
    """
    with suppress(OSError), ExitStack() as stack:
        claimed = (_claim(cache_dir() / "pocl", stack) for _ in range(users))
        folders = list(filter(None, claimed))
        files: dict[Path, dict[Path, Path]] = defaultdict(dict)
        used: dict[Path, float] = defaultdict(float)
        for folder in folders:
            for program in folder.glob("*/*/"):
                name = program.relative_to(folder)
                for path in filter(Path.is_file, program.rglob("*")):
                    used[name] = max(used[name], path.stat().st_mtime)
                    if path.suffix in (".bc", ".so"):
                        files[name][path.relative_to(folder)] = path
        # The other half is for the programs that a run generates.
        room = _MAX_BYTES // 2
        for name in sorted(used, key=used.__getitem__, reverse=True):
            room -= sum(path.stat().st_size for path in files[name].values())
            for folder in folders:
                if room < 0:
                    shutil.rmtree(folder / name, ignore_errors=True)
                else:
                    _link_missing(files[name], folder)


def _link_missing(files: Mapping[Path, Path], folder: Path) -> None:
    for name, source in files.items():
        if not (path := folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.hardlink_to(source)


def _claim(parent: Path, stack: ExitStack) -> Path | None:
    parent.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(parent).free < _MIN_FREE_BYTES:
        return None
    for number in count():
        with suppress(Timeout):
            stack.enter_context(FileLock(parent / f"{number}.lock", timeout=0, thread_local=False))
            break
    folder, seal = parent / str(number), parent / f"{number}.seal"
    folder.mkdir(exist_ok=True)
    if not seal.exists() or seal.read_bytes() != _state(folder):
        shutil.rmtree(folder)
        folder.mkdir()
    seal.unlink(missing_ok=True)
    stack.callback(_seal, folder, seal, os.getpid())
    return folder


def _seal(folder: Path, seal: Path, owner: int) -> None:
    with suppress(OSError):
        if os.getpid() == owner and (state := _state(folder)):
            seal.write_bytes(state)


def _state(folder: Path) -> bytes | None:
    """A digest of every file's name, size and time; None if they have outgrown the limit."""
    files = [
        (path, (status := os.lstat(path)).st_size, status.st_mtime_ns)
        for parent, _, names in os.walk(folder)
        for path in (f"{parent}/{name}" for name in names)
    ]
    too_large = sum(size for _, size, _ in files) > _MAX_BYTES
    return None if too_large else hashlib.sha256(ascii(sorted(files)).encode()).digest()
