import pytest

from clproof.harness.plugin import install


def pytest_configure(config: pytest.Config) -> None:
    install(config)
