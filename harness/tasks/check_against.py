"""`clproof check --against`: a converted or quantised model beside its original."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from pathlib import Path

import numpy as np

from clproof.harness.core.errors import InputError
from clproof.harness.inputs.port import Port
from clproof.harness.inputs.request import quoted
from clproof.harness.inputs.samples import Feeds, Sample
from clproof.harness.oracle.counterparts import Layers, Pair, arrangements
from clproof.harness.oracle.drift import relative
from clproof.harness.oracle.halves import all_nodes
from clproof.harness.oracle.hazards import named
from clproof.harness.oracle.symptoms import Expected
from clproof.harness.results.model_check import Comparison, Layer, storable
from clproof.reference import ModelError
from clproof.reference.evaluation import run_graph
from clproof.reference.graph import Graph, InputType
from clproof.reference.loading import load
from clproof.reference.ops import OPS
from clproof.reference.quantisation import Quantisation, of_input, of_output
from clproof.reference.shapes import Array, Shape, format_shape

# About ten steps of a half, and of a byte.
_USUAL_LIMIT, _QUANTISED_LIMIT = 0.01, 0.05
_QUANTISING = ("DynamicQuantizeLinear", "QuantizeLinear", "QLinearConv", "QLinearMatMul")
_Arrays = Mapping[str, Array]


class Original:
    """It runs on the reference. Making one refuses a model that cannot take the same inputs."""

    def __init__(self, path: Path, graph: Graph, first: Feeds, max_drift: float | None) -> None:
        self._path, self._graph = path, graph
        quantised = any(node.op in _QUANTISING for node in all_nodes(graph.nodes))
        usual = _QUANTISED_LIMIT if quantised else _USUAL_LIMIT
        self._comparison = Comparison(str(path), usual if max_drift is None else max_drift)
        try:
            self._original = load(path)
        except ModelError as error:
            raise InputError(f"--against: {error}") from None
        nodes = all_nodes([*graph.nodes, *self._original.nodes])
        if random := next((node for node in nodes if OPS[node.op].varies), None):
            self._note(f"{named(random)} draws other numbers in each run, which is drift too")
        shapes = {name: x.shape for name, x in first.arrays.items()} | first.shapes
        self._sources = self._paired_inputs(shapes)
        self._worst: tuple[float, Sample] | None = None
        self._turned = False

    def add(self, sample: Sample, outputs: _Arrays) -> float | None:
        """The largest drift of the model's `outputs` from the original's."""
        if not outputs:
            return None
        try:
            theirs = run_graph(self._original, self._feeds(sample))
        except ModelError as error:
            raise InputError(f"{self._path} stops on {sample.name}: {error}") from None
        got, expected = self._paired_outputs(outputs, theirs), Expected(self._original, theirs)
        drift = max(expected.drifts(got).values())
        effects = [
            f"output {symptom.output!r} {symptom.text}"
            for symptom in expected.symptoms(got)
            if symptom.kind != "drift"
        ]
        if not self._worst or drift > self._worst[0]:
            self._worst = drift, sample
        self._comparison.effects += [f"on {sample.name}, {effect}" for effect in effects]
        return storable(drift)

    def compared(self) -> Comparison:
        """The layers are matched on the sample whose outputs drift most."""
        comparison = self._comparison
        if self._worst:
            sample = self._worst[1]
            try:
                theirs = self._feeds(sample)
                layers = Layers(self._graph, sample.feeds, self._original, theirs, comparison.limit)
            except ModelError as error:
                self._note(f"the layers were not compared: {error}")
                return comparison
            comparison.sample, comparison.layers = sample.name, list(map(_layer, layers.pairs))
            parting = layers.parting()
            # Without a counterpart, a node has parted only if the outputs have.
            if parting and (parting.drift is not None or self._worst[0] > comparison.limit):
                comparison.parting = _layer(parting)
        return comparison

    def _note(self, text: str) -> None:
        if text not in self._comparison.notes:
            self._comparison.notes.append(text)

    def _paired_inputs(self, shapes: Mapping[str, Shape]) -> dict[str, str]:
        """For each of the original's inputs, the model's: by name, or else the first that fits."""
        theirs = self._original.inputs

        def fits(their: str, own: str) -> bool:
            return _order(shapes[own], theirs[their]) is not None

        sources = _paired(list(theirs), list(self._graph.inputs), fits)
        for name, declared in theirs.items():
            shape = "of any shape" if declared.dims is None else format_shape(declared.dims)
            if name not in sources or not fits(name, sources[name]):
                own = ", ".join(f"{n!r} ({format_shape(s)})" for n, s in shapes.items()) or "none"
                raise InputError(
                    f"{self._path} needs an input {name!r} ({shape}), and none of the model's fits "
                    f"it: {own}"
                )
        return sources

    def _feeds(self, sample: Sample) -> dict[str, Array]:
        feeds = {}
        for name, source in self._sources.items():
            x, declared, steps = sample.feeds[source], self._original.inputs[name], list[str]()
            port = Port(name, declared, of_input(self._original, name))
            own = of_input(self._graph, source) if x.dtype.kind in "iu" else None
            if own and (declared.dtype.kind == "f" or port.quantisation not in (None, own)):
                x = own.real(x)
                steps.append(f"dequantised with {own}")
            if (order := _order(x.shape, declared)) is None:
                raise ModelError(f"its input {name!r} cannot be {format_shape(x.shape)}")
            if order != tuple(range(x.ndim)):
                x, self._turned = np.ascontiguousarray(x.transpose(order)), True
                steps.append(f"with its axes in the order {order}")
            feeds[name] = port.converted(x, steps)
            if steps or name != source:
                self._note(", ".join([f"the original's input {name!r} is {source!r}", *steps]))
        return feeds

    def _paired_outputs(self, ours: _Arrays, theirs: _Arrays) -> dict[str, Array]:
        """The model's outputs under the original's names, in its axis order and its units."""

        def nearest(their: str, own: str) -> tuple[float, Array]:
            y, due = ours[own], theirs[their]
            y = _in_units(y, of_output(self._graph, own), of_output(self._original, their))
            views = [view.reshape(due.shape) for view in arrangements(y, due.shape)]
            # Between models of one axis order, an output that is transposed is wrong.
            if y.shape == due.shape and not self._turned:
                views = views[:1]
            return min(((relative(v, due), v) for v in views), key=lambda p: p[0], default=(inf, y))

        sources = {name: name for name in theirs if name in ours}
        rest = [
            (nearest(their, own)[0], their, own)
            for their in theirs
            for own in ours
            if their not in ours and own not in theirs and ours[own].size == theirs[their].size
        ]
        for _, their, own in sorted(rest, key=lambda each: each[0]):
            if their not in sources and own not in sources.values():
                sources[their] = own
                self._note(f"the original's output {their!r} is {own!r}")
        if not sources:
            sizes = (
                ", ".join(f"{name!r} ({format_shape(y.shape)})" for name, y in outputs.items())
                for outputs in (ours, theirs)
            )
            raise InputError(
                "the models have no output in common: this one has {}, and the original {}".format(
                    *sizes
                )
            )
        lone = [
            *(n for n in theirs if n not in sources),
            *(n for n in ours if n not in sources.values()),
        ]
        if lone:
            self._note(f"not compared, as only one of the models has them: outputs {quoted(lone)}")
        return {their: nearest(their, own)[1] for their, own in sources.items()}


def _paired(
    theirs: Sequence[str], ours: Sequence[str], fits: Callable[[str, str], bool]
) -> dict[str, str]:
    """Converters wrap a name, as in "serving_default_ids:0", and may change the inputs' order."""
    sources = {name: name for name in theirs if name in ours}
    rules: list[Callable[[str, str], bool]] = [
        lambda their, own: (their in own or own in their) and fits(their, own),
        fits,
    ]
    for rule in rules:
        for their in sorted(theirs, key=len, reverse=True) if rule is rules[0] else theirs:
            free = (own for own in ours if own not in sources.values() and rule(their, own))
            if their not in sources and (own := next(free, None)):
                sources[their] = own
    return sources


def _order(shape: Shape, declared: InputType) -> tuple[int, ...] | None:
    """The axes as they are, or with the channels moved from last to first or back."""
    same, dims = tuple(range(len(shape))), declared.dims
    if dims is None or len(dims) != len(shape):
        return same if dims is None else None
    moved = [(*same[:n], same[-1], *same[n:-1]) for n in (1, 0) if len(shape) > n + 1]
    moved += [(*same[:n], *same[n + 1 :], n) for n in (1, 0) if len(shape) > n + 1]
    for order in (same, *moved):
        if all(isinstance(dim, str) or dim == shape[i] for dim, i in zip(dims, order, strict=True)):
            return order
    return None


def _in_units(y: Array, own: Quantisation | None, their: Quantisation | None) -> Array:
    real = own.real(y) if own else y
    return real / their.scale + their.zero if their else real


def _layer(pair: Pair) -> Layer:
    original = named(pair.original) if pair.original else ""
    return Layer(named(pair.node), original, None if pair.drift is None else storable(pair.drift))
