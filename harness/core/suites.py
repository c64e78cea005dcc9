"""Where the suites are, and what their tests are called in reports."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from clproof.harness.core.errors import InputError

if TYPE_CHECKING:
    import pytest

REGRESSIONS = "regressions"
DRIVER_SUITES = ("compiler", "device", "math", "memory")
_MARKERS = {
    "heavy": "too much arithmetic for a simulator or a small board",
    "nightly": "left out of the quick profile",
    "simulated": "runs under Oclgrind, and not on the device",
    "own_engine": "left out under --engine",
}
_DOWNLOADS = "models"
"""The suite that runs only when it is named."""
_OF_THE_DRIVER = "tests the driver with clproof's own kernels and calls"
_NOT_FOR_OTHER_ENGINES = {
    **dict.fromkeys(DRIVER_SUITES, _OF_THE_DRIVER),
    "lifetime": "tests clproof's own tensors",
    "runtime": "tests clproof's own caches, tuner and choice of device",
}


def package_folder(package: str) -> Path:
    # Found by name, since the harness may not import the suites.
    spec = find_spec(f"clproof.{package}")
    assert spec is not None
    assert spec.origin
    return Path(spec.origin).parent


def suite_paths() -> dict[str, Path]:
    """Beside a suite's test_SUITE.py, further tests of it may lie in test_SUITE_*.py."""
    modules = sorted(package_folder("conformance").glob("test_*.py"))
    first = {suite: path for path in modules if path.stem == f"test_{(suite := suite_of(path))}"}
    return first | {REGRESSIONS: package_folder(REGRESSIONS)}


def suites_for_other_engines(named: Sequence[str]) -> tuple[str, ...]:
    for suite in named:
        if why := _NOT_FOR_OTHER_ENGINES.get(suite):
            raise InputError(f"the {suite} suite {why}, and runs no model; run it without --engine")
    usual = (suite for suite in suite_paths() if suite not in (_DOWNLOADS, *_NOT_FOR_OTHER_ENGINES))
    return tuple(named or usual)


def pytest_arguments(suites: Sequence[str], keyword: str) -> list[str]:
    paths = suite_paths()
    root = paths[REGRESSIONS].parent
    chosen = (paths[suite] for suite in suites or paths if suites or suite != _DOWNLOADS)
    return [
        *(str(each) for path in chosen for each in (path, *_further_files(path))),
        f"--config-file={Path(__file__).with_name('pytest.ini')}",
        f"--rootdir={root}",
        f"--confcutdir={root}",
        *(["-k", keyword] if keyword else []),
    ]


def _further_files(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{path.stem}_*.py"))


def declare_markers(config: "pytest.Config") -> None:
    for name, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def suite_of(path: PurePath) -> str:
    name = path.stem.removeprefix("test_")
    if path.parent.name == "conformance":
        return name.partition("_")[0]
    return REGRESSIONS if path.parent.name == REGRESSIONS else name


def report_name(path: PurePath, function: str) -> str:
    """The same in a checkout and in an install, which pytest's node ids are not."""
    return f"{suite_of(path)}/{function.removeprefix('test_')}"


def scope_of(test: str) -> str:
    """What starts the names of a test's findings.

    A regression case answers for its own report; generated tests pool their findings.
    """
    suite, _, function = test.partition("[")[0].partition("/")
    return function if suite == REGRESSIONS else suite
