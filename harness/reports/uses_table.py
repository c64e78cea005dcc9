"""The table of uses, for the screen."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from clproof.harness.core.text import counted, cut
from clproof.harness.results.causes import Cause
from clproof.harness.results.uses import Use, of_no_use

Row: TypeAlias = tuple[str, str]
"""A line and its style."""

_STYLES = {"safe": "green", "unsafe": "red", "untested": "yellow"}
_MAX_TITLE = 100


def use_rows(uses: Sequence[Use], causes: Sequence[Cause], tag: str) -> Iterator[Row]:
    """Of one model of device. A run that tested no use in full gets no table."""
    on = tag.replace("@", " on ")
    if not any(use.tests for use in uses):
        yield from _in_brief(uses, f"Uses{on}:")
        return
    yield f"Uses{on or ' of this device'}:", "bold"
    width = max(len(use.name) for use in uses) + 2
    for use in uses:
        first, *further = _because_of(use.causes) if use.causes else [grounds(use)]
        yield f"  {use.name:<{width}}{use.status:<10}{first}", _STYLES[use.status]
        yield from ((" " * (width + 12) + line, "") for line in further)
    if others := of_no_use(causes):
        first, *further = _because_of(others)
        yield f"  {'whatever the use':<{width + 10}}{first}", "red"
        yield from ((" " * (width + 12) + line, "") for line in further)


def grounds(use: Use) -> str:
    """Of a use that is not unsafe."""
    tests = counted(use.tests, "test") * (use.status == "safe")
    return "; ".join(filter(None, [tests, use.remark]))


def why_untested(uses: Sequence[Use]) -> str:
    """The reason that most of them share."""
    remarks = Counter(use.remark for use in uses if use.status == "untested")
    return max(remarks, key=remarks.__getitem__, default="")


def _in_brief(uses: Sequence[Use], heading: str) -> Iterator[Row]:
    alike = defaultdict[str, list[Use]](list)
    for use in uses:
        if use.causes:
            alike[use.causes[0].name].append(use)
    why = (remark := why_untested(uses)) and f" ({remark})"
    if not alike:
        yield f"{heading} all untested{why}", ""
        return
    unsafe = ", ".join(use.name for use in uses if use.causes)
    yield f"{heading} unsafe: {unsafe}" + f". The rest are untested{why}" * bool(why), "bold"
    for own in alike.values():
        cause = own[0].causes[0]
        way = f"; way round: {cause.workaround}" * bool(cause.workaround)
        if more := len({other.name for use in own for other in use.causes[1:]}):
            way += f"; {counted(more, 'more cause')}"
        yield f"  {', '.join(use.name for use in own)}: {cause.name}{way}", ""


def _because_of(causes: Sequence[Cause]) -> Iterator[str]:
    worst, *others = causes
    yield cut(worst.title, _MAX_TITLE)
    yield f"{worst.name}, {worst.severity}" + f"; {counted(len(others), 'more cause')}" * bool(
        others
    )
    if worst.workaround:
        yield f"way round{' the first' * bool(others)}: {worst.workaround}"
