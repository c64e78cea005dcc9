"""Faults in the plainest calls, which several suites meet. transfers.c plants them."""

from faults import Fault


def _of_call(name, call):
    tests = f"test_memory.py and test_call and {call} and not Rect and not ToImage"
    return Fault(name, tests, f"memory-clEnqueue{call}-*", "bundled")


FAULTS = [
    _of_call("write-misses-last-word", "WriteBuffer"),
    _of_call("read-flips-last-byte", "ReadBuffer"),
    _of_call("copy-misses-last-word", "CopyBuffer"),
    _of_call("fill-misses-odd-word", "FillBuffer"),
    _of_call("map-flips-last-byte", "MapBuffer"),
    _of_call("image-write-misses-last-row", "WriteImage"),
    _of_call("image-read-starts-at-even-row", "ReadImage"),
    Fault(
        "copied-host-memory-loses-its-tail",
        "test_memory.py and test_call and ReadBufferRect",
        "memory-clCreateBuffer-*",
        "bundled",
    ),
    Fault(
        "sub-buffer-forgets-its-origin",
        "test_generated and Softmax-fp32-buffer",
        "ops-*",
        "bundled",
    ),
    Fault("vector-argument-loses-a-bit", "test_arguments and vectors", "device-*", "bundled"),
    Fault(
        "launched-kernel-keeps-a-number",
        "test_lifetime.py and two_threads",
        "lifetime-*",
        "bundled",
    ),
    _of_call("third-group-of-four-is-lost", "NDRangeKernel"),
]
