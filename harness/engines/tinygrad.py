"""tinygrad's ONNX runner, on its CL device."""

import ctypes
import os
import tempfile
from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import onnx

from clproof.harness.engines import Answer, Engine, Target
from clproof.reference.shapes import Array


class Tinygrad(Engine):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        # It reads these when it is imported. Without a cache, no old binary decides a finding.
        os.environ.update(DEV="CL", OPENCL_PATH=target.loader, CACHELEVEL="0")
        self._tinygrad, self.version = import_module("tinygrad"), version("tinygrad")
        self._runner = import_module("tinygrad.nn.onnx").OnnxRunner
        runtime = import_module("tinygrad.runtime.ops_cl")
        # By itself it would take the first GPU.
        kind = runtime.cl.cl_device_id
        runtime.CLDevice.device_ids = (kind * 1)(ctypes.cast(target.handle, kind))
        self._tinygrad.Device["CL"].synchronize()

    def run(self, model: onnx.ModelProto, feeds: Mapping[str, Array], halves: bool) -> Answer:
        with tempfile.TemporaryDirectory(prefix="clproof-") as folder:
            onnx.save(model, path := Path(folder, "model.onnx"))
            outputs = self._runner(path)(dict(feeds))
            return Answer({name: y.numpy() for name, y in outputs.items()})

    def run_without_opencl(
        self, model: onnx.ModelProto, feeds: Mapping[str, Array], halves: bool
    ) -> Answer:
        """Its PYTHON device interprets the kernels."""
        with self._tinygrad.Context(DEV="PYTHON"):
            return self.run(model, feeds, halves)
