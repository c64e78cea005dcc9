"""A script of commands and events, held to the model of their order."""

from collections.abc import Iterable, Iterator

from clproof.engine.devices.device import Device
from clproof.engine.opencl.command_buffers import (
    EXTENSION,
    OLDEST,
    REPLAYS_PENDING,
    is_known,
    version_of,
)
from clproof.engine.opencl.constants import QUEUE_PROPERTIES
from clproof.engine.opencl.driver import Driver
from clproof.engine.support.errors import DeviceLimitError
from clproof.harness.cases.order.facts import facts_of
from clproof.harness.cases.order.listing import call_name, listing
from clproof.harness.cases.order.reduction import PASSES, settled
from clproof.harness.cases.order.runner import observe
from clproof.harness.cases.order.triggers import TRIGGERS
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Facts, Judgement, Place, Reduction, Rig
from clproof.harness.core.demand import Demand
from clproof.harness.core.outcome import NO_CRASH
from clproof.reference.order.model import buffers_of, followed
from clproof.reference.order.script import Invalid, Script

_SUPPORTS_PROPERTIES = (0, 9, 6)
_OUT_OF_ORDER_CAPABILITY = 1 << 3
_OUT_OF_ORDER, _PROFILING = QUEUE_PROPERTIES.values.values()


class OrderCase(Case, tag="order", frozen=True):
    verdict = "driver"
    survival = NO_CRASH
    shrunk_by_hypothesis = False

    script: Script

    def __post_init__(self) -> None:
        followed(self.script)

    def demand(self) -> Demand:
        arrays = len(buffers_of(self.script)) + len(self.script.actions)
        return Demand(3 * arrays * 4 * self.script.words)

    def execute(self, rig: Rig) -> Judgement:
        self._require(rig.runtime.driver)
        return observe(rig, self.script)

    def judge(self, observed: Judgement, device: Device) -> Judgement:
        return observed

    def describe(self) -> str:
        return listing(self.script)

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return self._place(breadcrumbs.step, breadcrumbs.call or "none")

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        return facts_of(self.script, breadcrumbs.step)

    def hazards(self) -> Iterator[tuple[Place, Facts]]:
        for step, action in enumerate(self.script.actions):
            yield self._place(step, call_name(action)), facts_of(self.script, step)

    def reduction(self) -> Reduction[Script]:
        return Reduction(self.script, PASSES, OrderCase, settled)

    def without(self, trigger: str) -> Case:
        if trigger not in TRIGGERS:
            return super().without(trigger)
        return OrderCase(TRIGGERS[trigger](self.script))

    def triggers(self) -> Iterable[str]:
        return TRIGGERS

    def portable(self) -> Case | None:
        return self

    def _place(self, step: int, call: str) -> Place:
        action = dict(enumerate(self.script.actions)).get(step)
        return call, action.mistake if isinstance(action, Invalid) else "valid"

    def _require(self, driver: Driver) -> None:
        queues = self.script.queues
        if any(queue.out_of_order for queue in queues):
            _need(driver.query("QUEUE_PROPERTIES") & _OUT_OF_ORDER, "has no out-of-order queues")
        if any(queue.properties != "bits" for queue in queues):
            _need(driver.device.language.api >= (2, 0), "is older than OpenCL 2.0")
        oldest = REPLAYS_PENDING if followed(self.script).replays_pending else OLDEST
        for recording in self.script.recordings:
            properties = QUEUE_PROPERTIES.joined(queues[recording.queue].flags)
            _require_command_buffers(driver, properties, oldest)


def _require_command_buffers(driver: Driver, properties: int, oldest: tuple[int, int, int]) -> None:
    """As need_command_buffers in helpers.h."""
    device = driver.device
    _need(device.has(EXTENSION), f"lacks {EXTENSION}")
    version = version_of(driver)
    _need(version, f"does not tell its version of {EXTENSION}, on which the calls depend")
    has = f"has version {'.'.join(map(str, version))} of {EXTENSION}"
    _need(is_known(version), f"{has}, whose calls clproof does not know")
    _need(version >= oldest, f"{has}, in which a pending command buffer cannot be enqueued")
    if version >= _SUPPORTS_PROPERTIES:
        taken = driver.query("COMMAND_BUFFER_SUPPORTED_QUEUE_PROPERTIES_KHR")
    else:
        capable = driver.query("COMMAND_BUFFER_CAPABILITIES_KHR") & _OUT_OF_ORDER_CAPABILITY
        taken = _PROFILING | _OUT_OF_ORDER * bool(capable)
    required = driver.query("COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR")
    fits = not (required & ~properties or properties & ~taken)
    _need(fits, "takes no command buffers on such a queue")
    if driver.tracer:
        packed = oldest[0] << 22 | oldest[1] << 12 | oldest[2]
        driver.tracer.step("need_command_buffers", properties, packed)


def _need(holds: object, otherwise: str) -> None:
    if not holds:
        raise DeviceLimitError(f"the device {otherwise}")
