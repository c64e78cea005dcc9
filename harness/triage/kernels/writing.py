"""A reduced launch as kernel.cl, as a trace, and as a text by which causes are compared."""

import textwrap
from collections.abc import Iterator

import numpy as np

from clproof.engine.devices.device import Device
from clproof.engine.opencl.needs import with_needs
from clproof.engine.opencl.trace import Step
from clproof.harness.core.text import one_line
from clproof.harness.oracle.expectations import expectation
from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.triage.kernels.snapshots import recipe_of, snapshot_of
from clproof.reference.language import syntax
from clproof.reference.language.launch import Launch
from clproof.reference.language.memory import Memory
from clproof.reference.language.printing import WIDTH, printed
from clproof.reference.language.syntax import Node
from clproof.reference.language.values import Value
from clproof.reference.math.allowed import Allowed, Span, exactly
from clproof.reference.math.sampler import Sampler
from clproof.reference.shapes import Array

KERNEL_FILE = "kernel.cl"
_MAX_SHOWN = 4
_MAX_LINES_OF_INPUTS = 4


def kernel_file(candidate: Candidate, symptom: str) -> str:
    """`symptom` is what the driver does, unless it gives a wrong result."""
    launch = candidate.launch
    options = f"the options {launch.options}" if launch.options else "no options"
    lines = _filled(f"Build with {options}." + _geometry(launch))
    if inputs := list(_inputs(launch)):
        lines += _filled(f"Inputs: {'; '.join(inputs)}.", _MAX_LINES_OF_INPUTS)
    lines += _filled(due_and_got(candidate, symptom), 2)
    return "".join(f"// {line}\n" for line in lines) + candidate.text


def _filled(text: str, most: int | None = None) -> list[str]:
    # A backslash at a line's end would draw the next line into the comment.
    text = one_line(text).replace("\\", "/").replace("??", "? ?")
    return textwrap.wrap(
        text, WIDTH - 3, max_lines=most, placeholder=" ... (see repro.c)", break_on_hyphens=False
    )


def _geometry(launch: Launch) -> str:
    sides = {"global size": launch.size, "local size": launch.group, "offset": launch.offset}
    told = [f"{what} {'x'.join(map(str, each))}" for what, each in sides.items() if each]
    return f" Launch with {', '.join(told)}." if launch.size else ""


def _inputs(launch: Launch) -> Iterator[str]:
    for parameter in launch.function.parameters if launch.size else ():
        yield f"{parameter.text} = {_argument(launch, parameter)}"


def _argument(launch: Launch, parameter: Node) -> str:
    given = launch.arguments[parameter.text]
    if isinstance(given, bytes):
        return _listed(np.frombuffer(given, parameter.type.dtype)).strip(
            "{}" * (parameter.type.lanes == 1)
        )
    if not isinstance(given, Memory):
        return str(given) if isinstance(given, Sampler) else f"{given} bytes" if given else "NULL"
    type = launch.scalar_of(given)
    numbers = _listed(given.data[: given.data.size // type.size * type.size].view(type.dtype))
    if pixels := given.pixels:
        return f"{pixels.width}x{pixels.height} {'RGBA'[: pixels.channels]} {type} image {numbers}"
    return numbers


def _listed(numbers: Array) -> str:
    if numbers.size > _MAX_SHOWN and len({each.tobytes() for each in numbers}) == 1:
        return f"{{{_said(numbers[0])} x {numbers.size}}}"
    more = f", ... of {numbers.size}" * (numbers.size > _MAX_SHOWN)
    return f"{{{', '.join(map(_said, numbers[:_MAX_SHOWN]))}{more}}}"


def _said(number: np.generic) -> str:
    """A half in as many digits as a float, which is how it would be written in a test."""
    return str(np.float32(number) if isinstance(number, np.float16) else number)


def due_and_got(candidate: Candidate, symptom: str) -> str:
    if not candidate.wrong:
        return f"Due: success. Got: the driver {symptom}"
    (memory, at, got), launch = candidate.wrong, candidate.launch
    allowed = candidate.allowed(memory).moved(lambda x: x[0, at : at + 1])
    due = " to ".join(dict.fromkeys(_said(end[0]) for end in _inner_ends(allowed)))
    due += " or NaN" * bool(allowed.type.is_float and allowed.parts[3][0] and due != "nan")
    parameter = launch.memories[memory]
    if pixels := memory.pixels:
        pixel, lane = divmod(at, pixels.channels)
        y, x = divmod(pixel, pixels.width)
        place = f"channel {lane} of pixel ({x}, {y}) of {parameter.text}"
    elif (element := parameter.type.element).is_number:
        position, lane = divmod(at, element.size // got.itemsize)
        place = f"{parameter.text}[{position}]" + f".s{lane:x}" * (element.width > 1)
    else:
        place = f"element {at} of {parameter.text}, as {launch.scalar_of(memory)}"
    return f"Due in {place}: {due}. Got: {_said(got)}."


def _inner_ends(allowed: Value) -> tuple[Array, Array]:
    """The least and the most that memory can hold within it."""
    low, high = allowed.ends()
    if allowed.type.is_float:
        with np.errstate(all="ignore"):
            low = np.where(low < allowed.parts[1], np.nextafter(low, high), low)
            high = np.where(high > allowed.parts[2], np.nextafter(high, low), high)
    return low, high


def trace_of(candidate: Candidate, device: Device) -> list[Step]:
    """It expects what is allowed of the memory in which a result is wrong."""
    launch = candidate.launch
    if not launch.size:
        return with_needs(recipe_of(candidate.text, launch.options).steps, device)
    script = snapshot_of(launch).script()
    if wrong := candidate.wrong:
        value = candidate.allowed(wrong.memory).moved(lambda x: x[0])
        address = script.results[list(launch.memories).index(wrong.memory)]
        label, like = launch.memories[wrong.memory].text, value.ideal.astype(wrong.got.dtype)
        script.steps.append(expectation(label, address, like, _as_allowed(value)))
    return with_needs(script.steps, device)


def _as_allowed(value: Value) -> Allowed:
    if not value.type.is_float:
        return Allowed(value.ideal, [exactly(value.ideal)], undefined=value.vague)
    ideal, low, high, nan = value.parts
    numbers = Span(low, high, signed=~value.vague, where=~np.isnan(low))
    return Allowed(ideal, [numbers, exactly(np.full(ideal.shape, np.nan), where=nan)])


def normal_text(candidate: Candidate) -> str:
    """Empty if it only copies, since faults of many kinds come to that."""
    launch, program = candidate.launch, candidate.launch.program
    moves = ("program", "pragma", "function", "block", "declare", "name", "number", "index")
    if all(each.kind in moves or each.text in ("=", "get_global_id") for each in program):
        return ""
    declared = dict.fromkeys(x.text for x in program if x.kind in ("declare", "function"))
    names = {text: f"v{at}" for at, text in enumerate(declared)}
    options = f"// {one_line(launch.options)}\n" if launch.options else ""
    return options + printed(syntax.renamed(program, names))
