"""An op family is a module of the same name in each package that knows about ops."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from typing import Any


def by_family(package: str, table: str) -> Iterator[tuple[str, str, Any]]:
    """The family, the op and the entry, for each entry of the modules' tables of that name."""
    for module in pkgutil.iter_modules(import_module(package).__path__):
        if not module.ispkg:
            entries = getattr(import_module(f"{package}.{module.name}"), table, {})
            yield from ((module.name, op, entry) for op, entry in entries.items())
