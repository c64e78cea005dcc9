"""What is installed is what is in the checkout."""

from importlib.resources import files
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "package", ["conformance", "engine", "harness", "kernels", "reference", "regressions"]
)
def test_every_file_is_installed(package):
    """tox runs this against the wheel, from which a package left out of the list is missing."""
    paths = [p for p in (ROOT / package).rglob("*") if p.is_file() and p.suffix != ".pyc"]
    names = [path.relative_to(ROOT / package).as_posix() for path in paths]
    assert "py.typed" in names
    assert [name for name in names if not (files(f"clproof.{package}") / name).is_file()] == []
