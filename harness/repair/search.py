"""Find few nodes to keep in floats, so that the rest may run in halves."""

import heapq
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import inf
from typing import NamedTuple

from clproof.harness.oracle.halves import Trial
from clproof.harness.oracle.hazards import out_of_range
from clproof.harness.oracle.symptoms import Expected
from clproof.harness.repair.conversion import Conversion
from clproof.harness.results.model_check import amount
from clproof.reference import ModelError
from clproof.reference.errors import NoRoomError
from clproof.reference.graph import Node
from clproof.reference.shapes import Array


@dataclass(frozen=True, eq=False)
class Subject:
    """A sample, and what the model is to give for it."""

    name: str
    trial: Trial
    expected: Expected


class Miss(NamedTuple):
    """How far a run is from what is due. Grave harm is infinitely far, however small its drift."""

    drift: float
    text: str

    @classmethod
    def of(cls, expected: Expected, outputs: Mapping[str, Array]) -> "Miss":
        for symptom in expected.symptoms(outputs):
            if symptom.kind in ("shape", "whole numbers") or (
                symptom.grave and symptom.kind != "drift"
            ):
                return cls(inf, f"output {symptom.output!r} {symptom.text}")
        drifts = expected.drifts(outputs).items()
        name, drift = max(drifts, key=lambda item: item[1], default=("", 0.0))
        return cls(drift, f"output {name!r} drifts by {amount(drift)}")


class Search:
    """`progress` is told of each run on the reference."""

    def __init__(
        self,
        conversion: Conversion,
        subjects: Sequence[Subject],
        candidates: Sequence[Node],
        progress: Callable[[int], None],
    ) -> None:
        self._conversion, self._subjects = conversion, list(subjects)
        self._candidates, self._progress = candidates, progress
        self._mended = {
            name: partial(lambda value, x: value, mend.value)
            for name, mend in conversion.mends.items()
        }
        self._kept: dict[Node, None] = {}
        self._ranges: dict[tuple[Node, Subject], str] = {}

    def kept_in_floats(self, limit: float) -> dict[Node, str]:
        """Each with its reason. No one of them could go into halves as well."""
        while failure := self._failure(self._in_halves(), limit):
            self._bring_within(failure[0], limit)
        needed: dict[Node, tuple[Subject, Miss]] = {}
        while len(needed) < len(self._kept):
            for node in sorted(self._kept, key=self._weight)[::-1]:
                if node in needed:
                    continue
                if failure := self._failure([*self._in_halves(), node], limit):
                    needed[node] = failure
                else:
                    # Errors can cancel, so the others may no longer be needed.
                    del self._kept[node]
                    needed = {}
        return {node: self._reason(node, *failure) for node, failure in needed.items()}

    def worst(self) -> float:
        return max(self._miss(subject, self._in_halves()).drift for subject in self._subjects)

    def _in_halves(self) -> list[Node]:
        return [node for node in self._candidates if node not in self._kept]

    def _weight(self, node: Node) -> int:
        return sum(x.size for _, x in self._conversion.weights_of(node))

    def _bring_within(self, subject: Subject, limit: float) -> None:
        """The stretch of nodes that does most harm by itself is halved, down to a single node."""
        nodes, order = self._in_halves(), count()
        stretches = [(-inf, len(nodes), next(order), nodes)]
        while stretches:
            *_, stretch = heapq.heappop(stretches)
            if len(stretch) > 1:
                for part in (stretch[: len(stretch) // 2], stretch[len(stretch) // 2 :]):
                    harm = self._miss(subject, part).drift
                    heapq.heappush(stretches, (-harm, len(part), next(order), part))
                continue
            self._kept |= dict.fromkeys(stretch)
            hopeless = stretches and stretches[0][0] == -inf
            if not hopeless and self._miss(subject, self._in_halves()).drift <= limit:
                return

    def _failure(self, in_halves: Collection[Node], limit: float) -> tuple[Subject, Miss] | None:
        """A sample that has failed is tried first from then on."""
        for subject in self._subjects if in_halves else ():
            if (miss := self._miss(subject, in_halves)).drift > limit:
                self._subjects.remove(subject)
                self._subjects.insert(0, subject)
                return subject, miss
        return None

    def _miss(self, subject: Subject, in_halves: Collection[Node]) -> Miss:
        self._progress(len(self._kept))
        sites = {site for node in in_halves for site in self._conversion.sites[node]}
        try:
            return Miss.of(subject.expected, subject.trial.run(sites, special=self._mended))
        except NoRoomError:
            raise
        except ModelError as error:
            return Miss(inf, f"the model stops: {error}")

    def _reason(self, node: Node, subject: Subject, miss: Miss) -> str:
        if (key := (node, subject)) not in self._ranges:
            self._ranges |= self._out_of_range(subject)
        cause = self._ranges.get(key) or "halves have too few digits"
        return f"{cause}. In halves, on {subject.name}, {miss.text}"

    def _out_of_range(self, subject: Subject) -> dict[tuple[Node, Subject], str]:
        found = {(node, subject): "" for node in self._kept}

        def watch(node: Node, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
            for site in self._conversion.sites[node] if node in self._kept else ():
                x = outputs[site.name] if site.name in outputs else inputs[site.name]
                if not found[node, subject] and (
                    cause := out_of_range(subject.trial.halves, site, x)
                ):
                    found[node, subject] = f"{cause.kind}: {cause.text}"

        subject.trial.run((), watch)
        return found
