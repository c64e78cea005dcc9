"""A launch as the reducer holds it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clproof.harness.search.kernels.profile import Profile
from clproof.harness.search.kernels.tidying import tidied
from clproof.reference.language.interpreter import Run, interpreted
from clproof.reference.language.launch import Launch
from clproof.reference.language.memory import Memory
from clproof.reference.language.parsing import parsed, whole_number
from clproof.reference.language.printing import printed
from clproof.reference.language.syntax import Node, functions, only_reached
from clproof.reference.language.types import INT
from clproof.reference.language.values import Value
from clproof.reference.math.allowed import Claims
from clproof.reference.math.options import Options
from clproof.reference.shapes import Array

# A launch that takes longer still gives the samples that excerpts are made of.
_SECONDS_TO_FOLLOW = 10.0
_SPARE_SECONDS = 2.0


class Wrong(NamedTuple):
    """An element of a buffer or an image."""

    memory: Memory
    position: int
    got: np.generic


@dataclass(eq=False)
class Candidate:
    """Only one that is `tidy` loses its dead code at each step: a crash may need some."""

    launch: Launch
    claims: Claims
    tidy: bool = True
    sample: str = ""
    """In an excerpt, the variable that tells which part of each buffer is a work-item's."""
    near: float = 0.0
    """About how far into a large launch the fault shows."""
    seconds: float = _SECONDS_TO_FOLLOW
    """For the interpreter. A cut may have left a loop without an end."""
    wrong: Wrong | None = None
    """Set once it has been tried, if a result shows the fault."""

    def but(self, launch: Launch, sample: str = "") -> "Candidate":
        seconds = min(self.seconds, _SPARE_SECONDS + 2 * self.run.seconds)
        return Candidate(launch, self.claims, self.tidy, sample, seconds=seconds)

    def with_program(self, program: Node) -> "Candidate":
        """Of which no more runs than of its own."""
        seconds = _SPARE_SECONDS / 4 + 2 * self.run.seconds
        return replace(self.but(replace(self.launch, program=program)), seconds=seconds)

    def settled(self) -> "Candidate | None":
        """Read from its own text, so that what is interpreted is what a driver gets."""
        launch, program = self.launch, self.launch.program
        kernels = [launch.kernel] if launch.size else [x.text for x in program.parts if x.is_kernel]
        if not kernels or kernels[0] not in functions(program):
            return None
        if self.tidy:
            program = tidied(only_reached(program, kernels), kernels)
        launch = replace(launch, program=parsed(printed(program)), kernel=kernels[0])
        return replace(self, launch=launch, wrong=None)

    @cached_property
    def text(self) -> str:
        return printed(self.launch.program)

    @cached_property
    def key(self) -> object:
        launch = self.launch
        data = (hashlib.sha256(each.data.tobytes()).digest() for each in launch.memories)
        return self.text, launch.options, launch.size, launch.group, *data

    @cached_property
    def size(self) -> tuple[int, ...]:
        launch = self.launch
        data = sum(each.data.size for each in launch.memories)
        code = launch.program.size + sum(each.kind == "name" for each in launch.program)
        numbers = [whole_number(x.text) or 0 for x in launch.program if x.kind == "number"]
        counts = (x.data.view(np.int32).clip(0).sum() for x in launch.memories if self.counts(x))
        magnitude = sum(numbers) + int(sum(counts))
        return code, launch.items, data, len(launch.options), magnitude, len(self.text)

    def counts(self, memory: Memory) -> bool:
        """Whether it is one int, such as a length."""
        return memory.data.size == INT.size and self.launch.scalar_of(memory).name in (
            "int",
            "uint",
        )

    @cached_property
    def run(self) -> Run:
        return interpreted(self.launch, self._claims, self.seconds, near=self.near)

    @cached_property
    def profile(self) -> Profile:
        profile = Profile(self.focus)
        interpreted(self.launch, self._claims, _SECONDS_TO_FOLLOW, profile, self.near)
        return profile

    @cached_property
    def focus(self) -> int:
        """The work-item that writes the wrong element, if that is known."""
        if not self.wrong or not (allocation := self.run.memories.get(self.wrong.memory)):
            return 0
        return max(int(allocation.writers[self.wrong.position * self.wrong.got.itemsize]) - 1, 0)

    def allowed(self, memory: Memory) -> Value:
        """After a launch that has no flaw."""
        with np.errstate(all="ignore"):
            return self.run.memories[memory].whole(self.launch.scalar_of(memory))

    def first_wrong(self, results: Mapping[Memory, Array]) -> Wrong | None:
        for memory, data in results.items():
            allowed = self.allowed(memory)
            got = data[: allowed.type.size].view(allowed.type.dtype)[: allowed.type.width]
            if (places := np.flatnonzero(~allowed.admits(got[None]))).size:
                return Wrong(memory, int(places[0]), got[places[0]])
        return None

    @property
    def _claims(self) -> Claims:
        return replace(self.claims, options=Options.among(self.launch.options))
