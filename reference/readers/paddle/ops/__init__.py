"""The converters, by family. Importing a family registers its ops."""

from importlib import import_module
from pkgutil import iter_modules

from clproof.reference.readers.paddle.converter import PIR_OPS, PROGRAM_DESC_OPS

for _family in iter_modules(__path__):
    import_module(f"{__name__}.{_family.name}")

__all__ = ["PIR_OPS", "PROGRAM_DESC_OPS"]
