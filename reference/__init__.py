"""What every op means, in numpy, with the error that OpenCL allows it."""

from clproof.reference.errors import ModelError, UnsupportedError
from clproof.reference.evaluation import evaluate

__all__ = ["ModelError", "UnsupportedError", "evaluate"]
