"""The allowed results of the engine's tensors, as a trace states them and as a picture."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from clproof.engine.memory.pixels import unpacked
from clproof.engine.opencl.trace import Ref, Step
from clproof.engine.opencl.tracer import Tracer
from clproof.engine.planning.allowance import Allowance
from clproof.engine.planning.stage import Snapshot
from clproof.harness.core.picture import picture
from clproof.harness.oracle.expectations import expect_allowed, expectation
from clproof.reference.arithmetic import IMAGE_MEMORY, Memory
from clproof.reference.interval import Interval, Values
from clproof.reference.math.allowed import Allowed, Span, exactly
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array, DType
from clproof.reference.undeclared import Due


def where_wrong(got: Array, due: Values, storage: DType, memory: Memory) -> list[str]:
    with np.errstate(all="ignore"):
        return picture(~_allowed(due, storage, memory).admits(got))


def expect_outputs(
    tracer: Tracer, outputs: Sequence[Array], dues: Sequence[Values], memory: Memory
) -> None:
    """An output may have been converted since it was read, so it is known by its values."""
    reads = tracer.reads
    for number, (got, due) in enumerate(zip(outputs, dues, strict=True)):
        for place, (tensor, read) in enumerate(reads):
            floats = got.dtype.kind == "f"
            alike = tensor.shape == got.shape and (tensor.dtype.kind == "f") == floats
            if alike and np.array_equal(tensor.astype(got.dtype), got, equal_nan=floats):
                _expect(tracer, f"y{number}", tensor, read, due, memory)
                del reads[place]
                break


def expectation_of(name: str, address: Ref, got: Array, due: Due) -> Step:
    """For another engine's output."""
    allowed = _allowed(due.values, due.dtype, Memory())
    allowed = replace(allowed, undefined=allowed.undefined | due.anything)
    return expectation(name, address, got.view(np.uint8) if got.dtype == bool else got, allowed)


def expect_steps(tracer: Tracer, snapshots: Sequence[Snapshot], allowance: Allowance) -> None:
    """Each step is judged on what it read here, so another driver is given those values too."""
    reads, computed = {id(tensor): read for tensor, read in tracer.reads}, set[str]()
    for snapshot in snapshots:
        placement, inputs = snapshot.placement, snapshot.inputs
        if placement.where == "host":
            continue
        for name, tensor in inputs.items():
            if name in computed and id(tensor) in reads:
                tracer.pin(reads[id(tensor)])
        computed.update(snapshot.outputs)
        if placement.nodes:
            dues = allowance.results(placement.nodes, inputs, placement.via_images)
        else:
            arithmetic = allowance.device.arithmetic
            dues = {name: Interval.load(x, arithmetic, IMAGE_MEMORY) for name, x in inputs.items()}
        memory = allowance.memory(image=placement.where == "image")
        for name, due in dues.items():
            tensor = snapshot.outputs[name]
            counted = any(OPS[node.op].shaped_by_data for node in placement.nodes)
            if id(tensor) in reads and (counted or tensor.shape == np.shape(due)):
                _expect(
                    tracer, f"{placement}, output {name}", tensor, reads[id(tensor)], due, memory
                )


def _expect(
    tracer: Tracer, what: str, tensor: Array, read: Array, due: Values, memory: Memory
) -> None:
    places = None
    if read.ndim != tensor.ndim:
        places, what = unpacked(np.arange(read.size), tensor.shape), f"{what} in its image"
    elif read is not tensor:
        # Its length was counted on the device, and it lies at the start of its buffer.
        places = np.arange(prod(np.shape(due)))
    read = read.view(np.uint8) if read.dtype == bool else read
    expect_allowed(tracer, what, read, _allowed(due, tensor.dtype, memory), places)


def _allowed(due: Values, storage: DType, memory: Memory) -> Allowed:
    if not isinstance(due, Interval):
        return Allowed(due := np.asarray(due), [exactly(due, signed=False)])
    with np.errstate(all="ignore"):
        stored = due.stored(storage, memory) if storage.kind == "f" else due
    spans = [Span(stored.low, stored.high, where=~np.isnan(stored.low))]
    if storage.kind == "f":
        spans.append(exactly(np.full(due.shape, np.nan), where=stored.nan))
    return Allowed(due.ideal, spans, undefined=storage.kind != "f" and np.isnan(stored.low))
