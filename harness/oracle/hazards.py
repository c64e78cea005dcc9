"""Find where halves harm a model, by experiments on the reference."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clproof.harness.oracle.drift import HALF_MAX, peak
from clproof.harness.oracle.halves import (
    Halves,
    Outputs,
    Site,
    Trial,
    Watcher,
    as_halves,
    with_digits_of_halves,
)
from clproof.harness.oracle.symptoms import FIRST_DIGIT, Expected, Symptom
from clproof.harness.results.model_check import HazardKind
from clproof.reference import ModelError
from clproof.reference.errors import NoRoomError
from clproof.reference.graph import Node
from clproof.reference.shapes import Array

_HALF = np.finfo(np.float16)
GUARDS = ("Add", "Clip", "Max", "Sum")
"""The ops by which a model keeps a value away from zero."""
_SUBTRACTING = (
    *("Add", "Sub", "Sum", "Mean", "CumSum", "ReduceMean", "ReduceSum", "Mod"),
    *("AveragePool", "GlobalAveragePool", "Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"),
    *("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization"),
    *("MeanVarianceNormalization", "LogSoftmax", "Softmax", "Log", "DFT", "STFT"),
)
_PROBED = 4096
_MAX_NAME = 120


class Cause(NamedTuple):
    kind: HazardKind
    node: Node
    text: str


def named(node: Node) -> str:
    """A fused node of a .tflite model has the names of all that it was made of."""
    name, half = node.name, _MAX_NAME // 2
    return f"{node.op} {name if len(name) <= _MAX_NAME else f'{name[:half]}...{name[-half:]}'!r}"


@dataclass
class Origins:
    """Watches a run for the nodes that first make NaN or infinity."""

    in_halves: set[Node] = field(default_factory=set)
    """The nodes whose results are halves by the model's own types."""
    _of: dict[tuple[str, str], Node] = field(default_factory=dict)

    def __call__(self, node: Node, inputs: Mapping[str, Array], outputs: Outputs) -> None:
        for name, y in outputs.items():
            if y.dtype == np.float16:
                self.in_halves.add(node)
            if y.dtype.kind == "f" and not np.isfinite(y).all():
                for what in not_finite(y):
                    inherited = (self._of.get((x, what)) for x in node.inputs)
                    self._of.setdefault((name, what), next(filter(None, inherited), node))

    def of(self, name: str, what: str) -> Node | None:
        """A body hands its results on under other names: then it is the first of all."""
        first = next((node for (_, own), node in self._of.items() if own == what), None)
        return self._of.get((name, what), first)


def not_finite(y: Array) -> list[str]:
    return ["NaN"] * bool(np.isnan(y).any()) + ["infinity"] * bool(np.isinf(y).any())


class Survey:
    """Watches a run in floats for what halves cannot hold, and notes which nodes ran."""

    def __init__(self, halves: Halves) -> None:
        self.ran: set[Node] = set()
        self.beyond: dict[Site, Cause] = {}
        """Only where a value first leaves the range, and not where it is handed on."""
        self.origins = Origins()
        self._halves, self._sites = halves, set(halves.sites)
        self._too_large: set[str] = set()
        self._seen: set[Site] = set()

    def __call__(self, node: Node, inputs: Mapping[str, Array], outputs: Outputs) -> None:
        self.ran.add(node)
        self.origins(node, inputs, outputs)
        read = {name: inputs[name] for name in node.inputs if name}
        for name, x in (read | outputs).items():
            site, constant = Site(node, name), name in self._halves.graph.constants
            fresh = constant or name in outputs or name in self._halves.graph.inputs
            if site not in self._sites or x.dtype != np.float32 or not fresh or site in self._seen:
                continue
            if constant:
                self._seen.add(site)
            if peak(x) > HALF_MAX:
                if self._too_large.isdisjoint(node.inputs):
                    self.beyond.setdefault(site, _overflow(self._halves, site, x))
                self._too_large.add(name)
            elif constant and node.op in GUARDS and x.size == 1 and vanishes(x):
                self.beyond[site] = _underflow(self._halves, site, x)


class Examination:
    """One sample in floats and in halves. `limit` is the drift that is worth a search."""

    def __init__(self, trial: Trial, expected: Expected, limit: float = FIRST_DIGIT) -> None:
        self._trial, self._expected, self._limit = trial, expected, limit
        self._sites, self._origins = trial.halves.sites, Origins()
        self.outputs, self.symptoms = self._run(self._sites, self._origins)
        self._tried = {0: [], len(self._sites): self.symptoms}
        """The symptoms with so many of the first tensors rounded."""

    def cause(self, symptom: Symptom, progress: Callable[[], None] = lambda: None) -> Cause:
        """Tensors are rounded from the first on, up to the one with which the symptom comes."""
        halves, sites = self._trial.halves, self._sites

        def harm(count: int) -> float:
            if count not in self._tried:
                progress()
                self._tried[count] = self._run(sites[:count])[1]
            return _harm(symptom, self._tried[count])

        # Of harm that adds up along the model, this finds where half of it is done.
        enough = symptom.harm / 2
        count = bisect_left(range(len(sites)), True, 1, key=lambda n: harm(n) >= enough)
        site, before = sites[count - 1], list[Array]()

        def in_range(x: Array) -> Array:
            before.append(x.ravel())
            return with_digits_of_halves(x)

        left = _harm(symptom, self._run(sites[:count], special={site.name: in_range})[1])
        x = np.concatenate(before or [np.zeros(0, np.float32)])
        if left <= harm(count) / 2 and peak(x) > HALF_MAX:
            cause = _overflow(halves, site, x)
        elif left <= harm(count) / 2 and _tiny(x).any():
            cause = _underflow(halves, site, x)
        else:
            cause = self._loss_of_digits(sites[:count], x)
        if cause.kind == "rounding" and harm(count - 1) > harm(count) / 4:
            cause = cause._replace(text="small errors add up, and half of them lie before this")
        return cause._replace(text=cause.text + self._sequel(symptom, cause.node))

    def _sequel(self, symptom: Symptom, start: Node) -> str:
        if symptom.kind != "not finite":
            return ""
        for what in not_finite(self.outputs[symptom.output]):
            if (node := self._origins.of(symptom.output, what)) and node is not start:
                return f"; {named(node)} then gives {what}"
        return ""

    def _run(
        self,
        sites: Sequence[Site],
        watch: Watcher | None = None,
        special: Mapping[str, Callable[[Array], Array]] = {},
    ) -> tuple[Outputs, list[Symptom]]:
        try:
            outputs = self._trial.run(set(sites), watch, special)
        except NoRoomError:
            raise
        except ModelError as error:
            return {}, [Symptom("", "stops", f"the model stops: {error}", True)]
        return outputs, self._expected.symptoms(outputs, self._limit)

    def _loss_of_digits(self, sites: Sequence[Site], x: Array) -> Cause:
        """The node that most magnifies the error of what it reads is the one to name."""
        site, halves = sites[-1], self._trial.halves
        due, got = _Probes(), _Probes()
        self._run((), due)
        self._run(sites, got)
        gains = dict(_gains(halves.nodes[halves.nodes.index(site.node) :], got, due))
        largest = peak(x)
        with np.errstate(over="ignore"):
            apart = float(np.spacing(np.float16(min(largest, HALF_MAX / 2))))
        steps = f"reaches {largest:.4g}, where halves lie {apart:.2g} apart"
        worst = max(gains, key=gains.__getitem__, default=site.node)
        if gains.get(worst, 0) * FIRST_DIGIT < 1:
            return Cause("rounding", site.node, f"{_role(halves, site)} {steps}")
        whose = _role(halves, site, "its" if site.node is worst else "the")
        whose += "" if site.node is worst else f" of {named(site.node)}"
        gain = f"{gains[worst]:,.0f} times"
        if worst.op in _SUBTRACTING:
            text = f"values that are nearly equal cancel, and their error grows {gain}"
            return Cause("cancellation", worst, f"{text}; {whose} {steps}")
        text = f"{_role(halves, site)} {steps}; {named(worst)} magnifies the error {gain}"
        return Cause("rounding", site.node, text)


class _Probes(dict[str, Array]):
    """Some elements of each tensor that a run makes."""

    def __call__(self, node: Node, inputs: Mapping[str, Array], outputs: Outputs) -> None:
        for name, y in outputs.items():
            if y.dtype.kind == "f" and y.size:
                places = np.random.default_rng(0).integers(y.size, size=_PROBED)
                self[name] = y.flat[places if y.size > _PROBED else slice(None)].astype(float)


def _gains(nodes: Sequence[Node], got: _Probes, due: _Probes) -> Iterator[tuple[Node, float]]:
    errors = {}
    for name in got.keys() & due.keys():
        if got[name].shape == due[name].shape:
            both = np.isfinite(got[name]) & np.isfinite(due[name])
            y, right = got[name][both], due[name][both]
            size = max(np.linalg.norm(right), np.linalg.norm(y - right))
            errors[name] = float(np.linalg.norm(y - right) / size) if size else 0.0
    for node in nodes:
        brought = max(float(_HALF.eps) / 4, *(errors.get(name, 0.0) for name in node.inputs), 0)
        yield node, max(errors.get(name, 0.0) for name in node.outputs) / brought


def _harm(wanted: Symptom, symptoms: Sequence[Symptom]) -> float:
    """A run that goes worse than that has the symptom too."""
    for symptom in symptoms:
        if (symptom.output, symptom.kind) == (wanted.output, wanted.kind):
            return (
                symptom.harm if symptom.grave or symptom.kind == "drift" or not wanted.grave else 0
            )
    worse = any(
        s.kind == "stops" or (s.output, s.kind) == (wanted.output, "not finite") for s in symptoms
    )
    return wanted.harm * worse


def _role(halves: Halves, site: Site, article: str = "its") -> str:
    if site.name in site.node.outputs:
        return f"{article} result"
    role = "constant" if site.name in halves.graph.constants else "input"
    return f"{article} {role} {site.name.partition(chr(0))[2] or site.name!r}"


def vanishes(x: Array) -> bool:
    return bool(x.any() and not as_halves(x).any())


def out_of_range(halves: Halves, site: Site, x: Array) -> Cause | None:
    """If any value is too large, or a fair share are too small."""
    if peak(x) > HALF_MAX:
        return _overflow(halves, site, x)
    many = _tiny(x).sum() > FIRST_DIGIT * np.count_nonzero(x)
    return _underflow(halves, site, x) if many else None


def _overflow(halves: Halves, site: Site, x: Array) -> Cause:
    text = f"{_role(halves, site)} reaches {peak(x):.3g}, and halves end at {HALF_MAX:,.0f}"
    return Cause("overflow", site.node, text)


def _tiny(x: Array) -> Array:
    return np.asarray((x != 0) & (np.abs(x) < _HALF.smallest_normal))


def _underflow(halves: Halves, site: Site, x: Array) -> Cause:
    x, what = x.ravel(), _role(halves, site)
    vanish = _tiny(x) & (as_halves(x) == 0)
    lost = vanish if vanish.any() else _tiny(x)
    fate = "is 0 as a half" if vanish.any() else "has few digits as a half"
    size = float(np.median(np.abs(x[lost])))
    if x.size == 1:
        return Cause("underflow", site.node, f"{what} is {x.item():.3g}, which {fate}")
    share = "all" if lost.all() else f"{lost.sum():,} of {x.size:,}"
    return Cause("underflow", site.node, f"{what} has {share} values near {size:.1g}, which {fate}")
