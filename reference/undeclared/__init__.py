"""What an engine that declares no algorithm may compute. docs/engines.md has the derivations."""

from clproof.reference.undeclared.graphs import Due, dues

__all__ = ["Due", "dues"]
