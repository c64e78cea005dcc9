"""What the record holds of a checked model, besides the device's findings."""

import sys
from typing import Literal, TypeAlias

import msgspec

UNBOUNDED = sys.float_info.max
"""Stands for an infinite drift, since JSON has no such number."""
WHOLE_MODEL = "the whole model"
"""The name of another engine's last step."""

Gravity: TypeAlias = Literal["fails", "doubtful", "harmless"]
HazardKind: TypeAlias = Literal["overflow", "underflow", "cancellation", "rounding", "own types"]


def storable(drift: float) -> float:
    return min(drift, UNBOUNDED)


def amount(drift: float, form: str = ".2g") -> str:
    return "inf" if drift >= UNBOUNDED else format(drift, form)


class Step(msgspec.Struct, frozen=True):
    """One launch of a node and of those fused into it, or one node on the host."""

    ops: tuple[str, ...]
    name: str
    where: str
    why: str = ""
    judged: int = 0
    unjudged: int = 0
    share: float = 0.0
    wrong: str = ""
    drift: float | None = None
    overflow: str = ""
    blank: bool = False
    """Whether it made nothing but NaN and infinity."""
    times: int = 1
    """How often a loop ran it. The rest is of its worst time."""

    def with_repeat(self, again: "Step") -> "Step":
        drifts = [drift for drift in (self.drift, again.drift) if drift is not None]
        return msgspec.structs.replace(
            self,
            judged=self.judged + again.judged,
            unjudged=self.unjudged + again.unjudged,
            share=max(self.share, again.share),
            wrong=self.wrong or again.wrong,
            drift=max(drifts, default=None),
            overflow=self.overflow or again.overflow,
            blank=self.blank and again.blank,
            times=self.times + 1,
        )


class Hazard(msgspec.Struct, frozen=True):
    """A place where halves do a model harm, or might on other inputs."""

    kind: HazardKind
    gravity: Gravity
    node: str
    """Where it starts."""
    cause: str
    sample: str
    effect: str = ""
    """What became of an output."""
    symptom: str = ""
    """The same in a word or two, such as `top class`."""
    fused_away: bool = False
    """Whether the device's own run in halves escaped it."""


class SampleRecord(msgspec.Struct):
    """Each drift is the largest of the outputs', and None where it was not measured."""

    name: str
    edge: bool = False
    drift: float | None = None
    """On the device."""
    half_drift: float | None = None
    """On the reference, with every tensor stored as halves."""
    from_original: float | None = None


class Layer(msgspec.Struct, frozen=True):
    """A node, and the original's that makes the same tensor. Without a drift, that is a guess."""

    node: str
    original: str
    drift: float | None


class Comparison(msgspec.Struct):
    """With `--against`."""

    original: str
    limit: float
    """The drift past which a layer has parted."""
    notes: list[str] = []
    sample: str = ""
    """The one on which the layers were compared."""
    layers: list[Layer] = []
    parting: Layer | None = None
    effects: list[str] = []


class ModelRecord(msgspec.Struct):
    path: str
    precision: str
    inputs: list[str] = []
    """Where each came from, and what was done to it."""
    made_up: bool = False
    given: bool = False
    """Both hold if only some of the inputs are made up."""
    samples: list[SampleRecord] = []
    shown: str = ""
    """The sample that `steps`, `places` and `drifts` are of: the one that went worst."""
    steps: list[Step] = []
    places: list[str] = []
    """Where the ops ran, and why."""
    drifts: dict[str, float] = {}
    """Of each output."""
    hazards: list[Hazard] = []
    gaps: list[str] = []
    """What was not judged or not exercised."""
    max_drift: float | None = None
    breach: str = ""
    """How `max_drift` was passed, if it was."""
    against: Comparison | None = None
