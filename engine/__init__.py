"""Runs ONNX models on an OpenCL device."""

from clproof.engine.errors import DeviceError, DriverError
from clproof.engine.session import Session

__all__ = ["DeviceError", "DriverError", "Session"]
