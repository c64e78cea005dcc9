"""The simplest helper of short_helpers.h that holds a result against what is allowed."""

from dataclasses import dataclass

import numpy as np

from clproof.engine.opencl.trace import Step, Value
from clproof.reference.shapes import Array

_PERIODS = (1, 2, 4)
_FEW = 8


@dataclass(frozen=True)
class Check:
    family: str
    what: str
    type: str
    arguments: dict[str, Value]
    """Those that follow `what`, by their names. Constant data has the elements' own type."""

    @property
    def helper(self) -> str:
        return f"{self.family}_{self.type}"

    def elements(self, array: str) -> int:
        """How many of this argument's are read."""
        numbers = {name: n for name, n in self.arguments.items() if isinstance(n, int)}
        if array == "got":
            return numbers.get("first", 0) + numbers["count"]
        return numbers.get("period", numbers["count"] + numbers.get("more", 0))


def dtype_of(type: str) -> np.dtype[np.generic]:
    return np.dtype(f"<{type[0]}{int(type[1:]) // 8}")


def typed(data: Array, type: str) -> Array:
    dtype = dtype_of(type)
    return np.frombuffer(data.tobytes(), dtype, data.nbytes // dtype.itemsize)


def check_of(step: Step) -> Check | None:
    if step.name not in ("expect_equal", "expect_within"):
        return None
    given = {
        name: typed(value, step["type"])
        if name != "places" and isinstance(value, np.ndarray)
        else value
        for name, value in zip(step.function.parameters, step.arguments, strict=True)
    }

    def check(family: str, names: str, **changed: Value) -> Check:
        arguments = {name: (given | changed)[name] for name in names.split()}
        return Check(family, step["what"], step["type"], arguments)

    if step.name == "expect_equal":
        due, period = given["due"], step["period"]
        if isinstance(due, np.ndarray) and period > _FEW:
            period = _period(due[:period])
            due = due[:period]
        if step["first"] or period < step["count"]:
            return check("expect_run", "got first count due period", due=due, period=period)
        return check("expect", "got due count", due=due)
    low, high = given["low"], given["high"]
    if isinstance(low, np.ndarray) and isinstance(high, np.ndarray) and not step["more"]:
        if low.tobytes() == high.tobytes() and not np.isnan(low).any():
            return check("expect", "got due count", due=low)
        if low.dtype.kind != "f" or _compare_plainly(low, high):
            return check("expect_within", "got low high count")
    return check("expect_among", "got low high count more places")


def _period(due: Array) -> int:
    bits = due.view(f"u{due.itemsize}")
    periods = (n for n in _PERIODS if not due.size % n and np.array_equal(bits[n:], bits[:-n]))
    return next(periods, due.size)


def _compare_plainly(low: Array, high: Array) -> bool:
    """Whether C's operators will do, which know no NaN and no sign of a zero."""
    signed = ((low == 0) & ~np.signbit(low)) | ((high == 0) & np.signbit(high))
    return not (signed | np.isnan(low)).any()
