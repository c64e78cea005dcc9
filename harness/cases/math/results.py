"""Judges the results of one call, and sorts the wrong ones into groups that can be told apart."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from clproof.harness.core.case import Fact, Facts, Judgement, Rule, Violation
from clproof.harness.core.element import Element
from clproof.harness.core.picture import picture
from clproof.harness.core.text import counted
from clproof.reference.arithmetic import is_denormal, ulp
from clproof.reference.math.allowed import TYPE_NAMES, Allowed, Builtin, Claims
from clproof.reference.math.call import Call
from clproof.reference.math.geometric import Geometric
from clproof.reference.shapes import Array, DType

_KINDS = ("normal", "zero", "denormal", "inf", "nan", "integer")
_OPERAND_NAMES = "xyz"
_ORDINARY = 2.0**10


@dataclass(frozen=True)
class Results:
    """What one form of a built-in gave at one width. `spell` writes the call of one vector.

    `passes_cts` takes a wrong element's operands, result and ideal, as in `reference.math.cts`.
    """

    builtin: Builtin
    width: int
    operands: Array
    got: Array
    allowed: Allowed
    spell: Callable[[Array], str]
    facts: Facts
    passes_cts: Callable[[Array, float, float], str]
    room: int = 0
    """How many elements each vector takes in memory, if not `width`."""

    def judge(self, claims: Claims, judgement: Judgement) -> None:
        undefined = int(np.count_nonzero(self._each(self.allowed.undefined)))
        judgement.judged += self.got.size - undefined
        judgement.unjudged += undefined
        with np.errstate(all="ignore"):
            got = self.got.astype(np.float64) if self.got.dtype.kind == "f" else self.got
            admitted = self.allowed.admits(got)
            judgement.share = max(judgement.share, self._share(got))
            if not admitted.all():
                judgement.violations += self._violations(np.flatnonzero(~admitted), claims)

    def advice(self) -> str:
        """For a function that has no limit: its worst result, if that is far off."""
        with np.errstate(all="ignore"):
            got = self.got.astype(np.float64) if self.got.dtype.kind == "f" else self.got
            # Nobody expects much of such a function at the ends of the range.
            sizes = np.abs(np.vstack([self.operands.astype(np.float64), self.allowed.ideal]))
            ordinary = ((sizes > 1 / _ORDINARY) & (sizes < _ORDINARY)).all(axis=0)
            if not (far := np.flatnonzero(ordinary & ~self.allowed.admits(got))).size:
                return ""
            at = far[self._ulps(far).argmax()]
        return f"{self._gave(at)}, for {self.allowed.ideal[at]:.7g}"

    def _each(self, mask: Array | bool) -> Array:
        return np.broadcast_to(mask, self.got.shape)

    def _share(self, got: Array) -> float:
        span, ideal = self.allowed.spans[0], self.allowed.ideal
        inside = (span.low < span.high) & (span.low <= got) & (got <= span.high)
        if not inside.any():
            return 0.0
        share = (got - ideal) / (np.where(got < ideal, span.low, span.high) - ideal)
        finite = inside & np.isfinite(share) & ~self._each(self.allowed.undefined)
        return float(share.max(where=finite, initial=0.0))

    def _violations(self, wrong: Array, claims: Claims) -> Iterator[Violation]:
        """One for each mix of kinds and signs, so that a known defect hides no other fault."""
        ideal = self.allowed.ideal[wrong].astype(self.got.dtype)
        sides = [*self.operands[:, wrong], self.got[wrong], ideal]
        keys = self._each(self.allowed.edge)[wrong].astype(np.int64)
        for values in sides:
            keys = (keys * len(_KINDS) + _kinds(values)) * 2 + np.signbit(values)
        names = [*_OPERAND_NAMES[: len(self.operands)], "got", "due"]
        magnitudes = np.abs(self.operands.astype(np.float64))
        # A lane can be spoilt by what another one holds.
        peaks = np.fmax.reduce(magnitudes[0].reshape(-1, self.width), axis=1)
        if mixes_lanes := isinstance(self.builtin, Geometric):
            # Overflow and underflow are different faults.
            vectors = _vector_kinds(self.operands, self.width)[wrong // self.width]
            keys = (keys * len(_KINDS) + vectors) * 2 + (peaks[wrong // self.width] > 1)
        mask = np.isin(np.arange(self.got.size), wrong)
        where = picture(mask.reshape(-1, self.width) if self.width > 1 else mask)
        near = self.allowed.nearly_admits(self.got)
        for key, first in zip(*np.unique(keys, return_index=True), strict=True):
            group = wrong[keys == key]
            errors = self._ulps(group)
            facts: dict[str, Fact] = {**self.facts, "ulps": float(errors.max())}
            facts["least_peak"] = float(peaks[group // self.width].min())
            facts["most_peak"] = float(peaks[group // self.width].max())
            dues = np.abs(self.allowed.ideal[group].astype(np.float64))
            facts |= {"least_due": float(dues.min()), "most_due": float(dues.max())}
            if mixes_lanes:
                facts["vector"] = _KINDS[vectors[first]]
            for name, values in zip(names, sides, strict=True):
                facts[name] = _KINDS[_kinds(values[first : first + 1])[0]]
                facts[f"{name}_negative"] = bool(np.signbit(values[first]))
            for name, values in zip(_OPERAND_NAMES, magnitudes[:, group], strict=False):
                facts |= {f"least_{name}": float(values.min()), f"most_{name}": float(values.max())}
            edge = bool(self._each(self.allowed.edge)[group[0]])
            statement = self.builtin.rule(claims, edge) + claims.options.remark
            rule = Rule("edge-case" if edge else "wrong-value", statement)
            detail = self._detail(worst := group[errors.argmax()], group.size)
            vector, lane = divmod(worst, self.width)
            element = Element.of(self.got[worst], vector * (self.room or self.width) + lane)
            slight = bool(near[group].all())
            yield Violation(rule, detail, facts=facts, wrong=where, element=element, slight=slight)

    def _ulps(self, at: Array) -> Array:
        """The error, which is infinite where only one side is a finite number."""
        got, ideal = self.got[at].astype(np.float64), self.allowed.ideal[at].astype(np.float64)
        unit = ulp(ideal, self.got.dtype) if self.got.dtype.kind == "f" else 1.0
        return np.nan_to_num(np.abs(got - ideal) / unit, nan=np.inf, posinf=np.inf)

    def _gave(self, at: int) -> str:
        vector, lane = divmod(at, self.width)
        call = self.spell(self.operands[:, vector * self.width :][:, : self.width])
        whole = self.width == 1 or (isinstance(self.builtin, Call) and self.builtin.reduces)
        return f"{call} gave {_digits(self.got[at])}" + f" in lane {lane}" * (not whole)

    def _detail(self, at: int, alike: int) -> str:
        lines = [f"{self._gave(at)}; allowed: {self._choices(at)}"]
        span, error = self.allowed.spans[0], self._ulps(np.array([at]))[0]
        if span.low[at] < span.high[at] and np.isfinite(error):
            lines.append(
                f"The exact result is {self.allowed.ideal[at]:.12g}: {error:.4g} ULP away."
            )
        if why := self.passes_cts(
            self.operands[:, at], float(self.got[at]), float(self.allowed.ideal[at])
        ):
            lines.append(f"Khronos's conformance suite would not fail this result: {why}.")
        if alike > 1:
            lines.append(f"{counted(alike, 'result')} of this case are wrong in the same way.")
        return "\n".join(lines)

    def _choices(self, at: int) -> str:
        number = self.got.dtype.type
        choices = [
            " to ".join(dict.fromkeys(_digits(number(end[at])) for end in (span.low, span.high)))
            for span in self.allowed.spans
            if self._each(span.where)[at]
        ]
        return " or ".join(dict.fromkeys(choices))


def literal(values: Array) -> str:
    name, text = TYPE_NAMES[values.dtype], ", ".join(map(_digits, values))
    return f"({name}){text}" if values.size == 1 else f"({name}{values.size})({text})"


def family(dtype: DType) -> str:
    return TYPE_NAMES[dtype] if dtype.kind == "f" else "integer"


def _digits(number: np.generic) -> str:
    """Enough to tell a float from every other. A half is shown as the float that it equals."""
    return str(np.float32(number) if isinstance(number, np.float16) else number)


def _vector_kinds(operands: Array, width: int) -> Array:
    """NaN or infinite if a lane is, and zero if all are."""
    lanes = operands.reshape(len(operands), -1, width)
    return _kinds(np.abs(lanes).max(axis=(0, 2)))


def _kinds(values: Array) -> Array:
    if values.dtype.kind != "f":
        return np.full(values.shape, _KINDS.index("integer"))
    tests = [values == 0, is_denormal(values, values.dtype), np.isinf(values), np.isnan(values)]
    return np.select(tests, [1, 2, 3, 4], 0)
