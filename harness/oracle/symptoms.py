"""What has gone wrong with a model's outputs, in ways that its user would notice."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple

import numpy as np

from clproof.harness.oracle.drift import peak
from clproof.reference.graph import Graph, Node
from clproof.reference.quantisation import REARRANGING, of_output
from clproof.reference.shapes import Array, format_shape

FIRST_DIGIT = 0.1
"""Past this share of a value, not even its first digit is right."""
_HALF_STEP = float(np.finfo(np.float16).eps)
_PASSING_ON = (*REARRANGING, "Cast", "DequantizeLinear", "QuantizeLinear")
_CHOOSING = ("ArgMax", "ArgMin", "TopK", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_SOFTMAXES = ("LogSoftmax", "Softmax")


@dataclass(frozen=True)
class Symptom:
    """`harm` is a count or a size, to compare with that of the same symptom in another run."""

    output: str
    kind: Literal["stops", "not finite", "shape", "constant", "top class", "whole numbers", "drift"]
    text: str
    grave: bool
    harm: float = 1.0


class _Size(NamedTuple):
    peak: float = 0.0
    rms: float = 0.0
    spread: float = 0.0

    @classmethod
    def of(cls, x: Array) -> "_Size":
        x = x[np.isfinite(x)]
        return cls(peak(x), _rms(x), float(np.ptp(x))) if x.size else cls()


class Expected:
    """The outputs that are due for one sample.

    Those of an edge input may be next to nothing. They are then measured by the `ordinary`
    sample's, so that the loss of what hardly differs from zero is no harm.
    """

    def __init__(
        self, graph: Graph, due: Mapping[str, Array], ordinary: "Expected | None" = None
    ) -> None:
        self._graph, self._ordinary = graph, ordinary
        self._makers = {name: node for node in graph.nodes for name in node.outputs}
        # On an edge input, choices are all but tied, and none is the right one.
        self._due = {
            name: y for name, y in due.items() if not (ordinary and self._is_choice(name, y))
        }
        self._sizes = {name: _Size.of(self._real(name, y)) for name, y in due.items()}

    def drifts(self, got: Mapping[str, Array]) -> dict[str, float]:
        """For each output, the largest difference over the largest value that is due."""
        drifts = {}
        for name in self._due.keys() & got.keys():
            y, due = self._real(name, got[name]), self._real(name, self._due[name])
            worst = peak(_errors(y, due)) if y.shape == due.shape else inf
            lost = y.shape == due.shape and _lost(y, due).any()
            drifts[name] = inf if lost else worst / (self._size(name).peak or 1.0)
        return {name: drifts[name] for name in self._due if name in drifts}

    def symptoms(self, got: Mapping[str, Array], limit: float = FIRST_DIGIT) -> list[Symptom]:
        """The grave ones first. A drift past `limit` is a symptom, if not a grave one."""
        found = [s for name in self._due if name in got for s in self._of(name, got[name], limit)]
        return sorted(found, key=lambda symptom: not symptom.grave)

    def constant_outputs(self) -> list[str]:
        return [
            name
            for name, y in self._due.items()
            if y.size > 1 and y.dtype.kind == "f" and (y == y.flat[0]).all()
        ]

    def _of(self, name: str, got: Array, limit: float) -> Iterator[Symptom]:
        due, maker = self._due[name], self._maker(name)
        if got.shape != due.shape:
            shapes = f"is {format_shape(got.shape)}, not {format_shape(due.shape)}"
            yield Symptom(name, "shape", shapes, False)
            return
        if self._is_choice(name, due):
            if changed := int((got != due).sum()):
                what = "top class" if maker and maker.op == "ArgMax" else "value"
                text = f"has another {what} {_places(changed, due.size)}"
                yield Symptom(name, "whole numbers", text, False, changed)
            return
        got, due = self._real(name, got), self._real(name, due)
        if (lost := _lost(got, due)).any():
            nan, endless = np.isnan(got[lost]).any(), np.isinf(got[lost]).any()
            what = " and ".join(["NaN"] * int(nan) + ["infinity"] * int(endless))
            text = f"has {what or 'lost an infinity'} {_places(int(lost.sum()), due.size)}"
            yield Symptom(name, "not finite", text, True)
            return
        # A probability has a scale of its own: a detector that sees nothing gives next to 0.
        unit = 1.0 if maker and maker.op in ("HardSigmoid", "Sigmoid") else 0.0
        size, least = self._size(name), self._least(name)
        varies = self._sizes[name].spread > max(_HALF_STEP * unit, FIRST_DIGIT * least.spread)
        if varies and not _Size.of(got).spread:
            yield Symptom(name, "constant", f"is constant, at {got[np.isfinite(got)][0]:.4g}", True)
        yield from self._top_class(name, got, due)
        errors = _errors(got, due)
        worst, typical = peak(errors), _rms(errors) / (size.rms or inf)
        noticed = worst > FIRST_DIGIT * max(size.peak, unit)
        grave = typical > FIRST_DIGIT and worst > FIRST_DIGIT * unit
        drift = worst / (size.peak or 1.0)
        if grave or noticed or (limit < FIRST_DIGIT and drift > limit):
            where = "" if grave or not noticed else " in a few places"
            yield Symptom(name, "drift", f"drifts by {drift:.2g}{where}", grave, _rms(errors))

    def _top_class(self, name: str, got: Array, due: Array) -> Iterator[Symptom]:
        if (axis := self._axis_of_classes(name)) is None or not due.size:
            return
        if (maker := self._maker(name)) and maker.op == "LogSoftmax":
            due = np.exp(due)
        got, due = (np.moveaxis(x, axis, -1).reshape(-1, x.shape[axis]) for x in (got, due))
        due = np.where(np.isfinite(due), due, np.nan)
        usable = ~np.isnan(due).all(1)
        got, due = np.nan_to_num(got[usable], nan=-inf), due[usable]
        now, top = got.argmax(1), np.nanmax(due, 1, initial=-inf)
        lead = top - due[np.arange(len(due)), now]
        if maker and maker.op in (*_SOFTMAXES, "Sigmoid"):
            clear = lead > FIRST_DIGIT
        else:
            spread = top - np.nanmin(due, 1, initial=inf)
            clear = lead > FIRST_DIGIT * np.maximum(spread, self._least(name).spread)
        changed = clear if clear.any() or self._ordinary else lead > 0
        if changed.any():
            row = int(changed.argmax())
            text = f"changes its top class from {np.nanargmax(due[row])} to {now[row]}"
            if len(due) > 1:
                text = f"changes its top class {_places(int(changed.sum()), len(due))}"
            text += "" if clear.any() else ", between classes that nearly tie"
            yield Symptom(name, "top class", text, bool(clear.any()), int(changed.sum()))

    def _axis_of_classes(self, name: str) -> int | None:
        """Of a softmax, of a last dense layer, or of one vector for each item of a batch."""
        shape, maker = self._due[name].shape, self._maker(name)
        long = [axis for axis, length in enumerate(shape) if length > 1]
        if not long:
            return None
        if maker and maker.op in _SOFTMAXES and name in maker.outputs:
            axis = maker.attributes["axis"] % len(shape)
            return axis if axis in long else None
        makers = (
            [maker, *map(self._maker, maker.inputs if maker.op == "Add" else ())] if maker else []
        )
        dense = any(each and each.op in ("Gemm", "MatMul", *_SOFTMAXES) for each in makers)
        beside_batch = [axis for axis in long if axis or len(shape) == 1]
        return beside_batch[-1] if beside_batch and (dense or len(beside_batch) == 1) else None

    def _is_choice(self, name: str, y: Array) -> bool:
        """Narrow whole numbers from arithmetic are pixels or sound, which may be off by one."""
        maker = self._maker(name)
        amounts = y.dtype.kind in "iu" and y.itemsize <= 2 and maker and maker.op not in _CHOOSING
        return y.dtype.kind != "f" and not amounts and not of_output(self._graph, name)

    def _maker(self, name: str) -> Node | None:
        while (node := self._makers.get(name)) and node.op in _PASSING_ON:
            name = node.inputs[0]
        return node

    def _real(self, name: str, y: Array) -> Array:
        steps = of_output(self._graph, name) if y.dtype.kind in "iu" else None
        return (steps.real(y) if steps else y).astype(np.float64)

    def _least(self, name: str) -> _Size:
        return self._ordinary._sizes[name] if self._ordinary else _Size()

    def _size(self, name: str) -> _Size:
        return _Size(*map(max, self._sizes[name], self._least(name)))


def _lost(got: Array, due: Array) -> Array:
    same = (got == due) | (np.isnan(got) & np.isnan(due))
    return np.asarray(~same & ~(np.isfinite(got) & np.isfinite(due)))


def _errors(got: Array, due: Array) -> Array:
    both = np.isfinite(got) & np.isfinite(due)
    return got[both] - due[both]


def _rms(x: Array) -> float:
    largest = peak(x)
    return largest and largest * float(np.sqrt(np.mean(np.square(x / largest))))


def _places(count: int, total: int) -> str:
    return "throughout" if count == total else f"in {count:,} of {total:,} places"
