"""What the server of forks imports, so that no child that runs cases has to."""

from contextlib import suppress

import clproof.harness.repro.recording  # noqa: F401
from clproof.engine.devices.icd import pyopencls_loader
from clproof.engine.opencl.loader import library
from clproof.engine.support.errors import DeviceError
from clproof.harness.saved import any_kind

any_kind()
# That loader opens no driver until it is called. Another libOpenCL may be a driver itself.
if pyopencls_loader():
    with suppress(DeviceError):
        library()
