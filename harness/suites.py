"""Where the suites are, and what their tests are called in reports."""

from importlib.util import find_spec
from pathlib import Path, PurePath

REGRESSIONS = "regressions"


def package_folder(package: str) -> Path:
    # Found by name, since the harness may not import the suites.
    spec = find_spec(f"clproof.{package}")
    assert spec is not None
    assert spec.origin
    return Path(spec.origin).parent


def suite_paths() -> dict[str, Path]:
    modules = sorted(package_folder("conformance").glob("test_*.py"))
    return {suite_of(path): path for path in modules} | {REGRESSIONS: package_folder(REGRESSIONS)}


def suite_of(path: PurePath) -> str:
    return REGRESSIONS if path.parent.name == REGRESSIONS else path.stem.removeprefix("test_")


def report_name(path: PurePath, function: str) -> str:
    """The same in a checkout and in an install, which pytest's node ids are not."""
    return f"{suite_of(path)}/{function.removeprefix('test_')}"
