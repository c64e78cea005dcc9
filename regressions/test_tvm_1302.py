"""A convolution fused with Relu wanted more local memory than a GTX 750 Ti has.

Source: https://github.com/apache/tvm/issues/1302
Kind (model-labelled): device_limit

Cause (suspected, model-labelled): nothing held the kernel's schedule against the device's limit.

Replay: such a pair under the least local memory that OpenCL's full profile allows, and a kernel
that uses all that the device claims.
"""

from clproof.harness.cases.device import DeviceCase
from clproof.harness.cases.runtime.workload import Chain
from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


def test_tvm_1302(prover: Prover) -> None:
    chain = Chain("a convolution and Relu", (1, 8, 10, 10))
    chain.add("Conv", chain.signs(64, 8, 3, 3))
    chain.add("Relu")
    small = scenario("imitated", chain.workload(), variant="minimal")
    prover.check([small, DeviceCase("local_memory")])
