"""How far a run strays from the model in its own types, which the reference computes beside it."""

from collections.abc import Iterable, Mapping
from math import inf

import numpy as np

from clproof.engine.planning.stage import Snapshot
from clproof.harness.oracle.stepwise import Ledger
from clproof.reference import ModelError
from clproof.reference.graph import Graph
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array

HALF_MAX = float(np.finfo(np.float16).max)


class Shadow:
    def __init__(self, graph: Graph, feeds: Mapping[str, Array]) -> None:
        self._ledger = Ledger(graph, feeds)
        self._constant = self._ledger.values.keys() - feeds.keys()

    def step(self, snapshot: Snapshot) -> tuple[float | None, str]:
        """The drift, if it can be told, and what of this step is too large for a half."""
        nodes, values = snapshot.placement.nodes, self._ledger.values
        if not nodes:
            return None, ""
        if not self._follow(snapshot):
            values |= {
                name: y.astype(np.float32) if y.dtype == np.float16 else y
                for name, y in snapshot.outputs.items()
            }
            self._ledger.done(nodes)
            return None, ""
        drifts = [relative(y, values[name]) for name, y in snapshot.outputs.items()]
        overflow = self._overflow(snapshot) if snapshot.placement.where != "host" else ""
        self._ledger.done(nodes)
        return max(drifts, default=None), overflow

    def with_the_same_draws(self, names: Iterable[str]) -> dict[str, Array]:
        """The outputs, if the model draws random numbers, which no other run would repeat."""
        ledger = self._ledger
        varies = any(OPS[node.op].varies for node in ledger.nodes)
        return {name: ledger.values[name] for name in names if varies}

    def _follow(self, snapshot: Snapshot) -> bool:
        """Random numbers, and shapes that were computed from rounded values, are taken over."""
        values = self._ledger.values
        try:
            for node in snapshot.placement.nodes:
                if OPS[node.op].varies:
                    return False
                self._ledger.run(node, snapshot.placement)
        except (KeyError, ModelError):
            return False
        return all(values[name].shape == y.shape for name, y in snapshot.outputs.items())

    def _overflow(self, snapshot: Snapshot) -> str:
        nodes, stored = snapshot.placement.nodes, []
        for node in nodes:
            kept_wide = (*OPS[node.op].wide, *OPS[node.op].static)
            narrow = (name for i, name in enumerate(node.inputs) if i not in kept_wide)
            stored += [
                (f"its constant {name!r}", name) for name in narrow if name in self._constant
            ]
        if snapshot.placement.half_epilogue:
            stored += [(f"the result of {node}", node.outputs[0]) for node in nodes[:-1]]
        wide = OPS[nodes[-1].op].wide_outputs
        stored += [
            ("its result", y) for i, y in enumerate(nodes[-1].outputs) if y and i not in wide
        ]
        for what, name in stored:
            array = self._ledger.values[name]
            if array.dtype.kind == "f" and (largest := peak(array)) > HALF_MAX:
                return f"{what} reaches {largest:.3g}"
        return ""


def peak(array: Array) -> float:
    return float(np.abs(array).max(initial=0, where=np.isfinite(array)))


def relative(got: Array, due: Array) -> float:
    """The largest difference, over the largest magnitude that is due."""
    got, due = got.astype(np.float64), due.astype(np.float64)
    with np.errstate(invalid="ignore"):
        differs = (got != due) & ~(np.isnan(got) & np.isnan(due))
        worst = float(np.abs(got - due).max(initial=0, where=differs))
    return inf if np.isnan(worst) else worst / (peak(due) or 1.0)
