"""`report.html`: one file, with no script, that asks the network for nothing."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from clproof.harness.core.text import counted, printable
from clproof.harness.reports import model_verdicts, wording
from clproof.harness.reports.model_steps import sections
from clproof.harness.reports.uses_table import grounds, why_untested
from clproof.harness.reports.watched import watch_fields
from clproof.harness.results.baseline import absences
from clproof.harness.results.causes import causes
from clproof.harness.results.record import FINGERPRINT_TEST, Drift, Results, TestRecord
from clproof.harness.results.uses import of_no_use, uses

_PRECISIONS = ("fp32", "fp16", "fp16-native")
_LAYOUTS = ("buffer", "image")
_OP_TEST = re.compile(
    rf"ops/(?:generated|large)\[(.+)-({'|'.join(_PRECISIONS)})(?:-({'|'.join(_LAYOUTS)}))?\]"
)
_OPS_IN_A_BLOCK = 15
_SHADES_FROM = (0.0, 0.1, 0.25, 0.5, 0.75)
_DRIFT_EXPONENTS = range(-8, 2)


@dataclass(frozen=True)
class Cell:
    text: str = ""
    style: str = ""
    title: str = ""
    link: str = ""


@dataclass(frozen=True)
class OpMap:
    columns: dict[str, list[str]]
    """The layouts of each precision."""
    blocks: list[list[tuple[str, list[Cell]]]]


def render_page(results: Results) -> str:
    found = causes(results)
    return _template().render(
        results=results,
        devices=results.by_device(),
        causes=found,
        uses=uses(results),
        of_no_use=of_no_use(found),
    )


def op_map(results: Results, tag: str) -> OpMap:
    tests: dict[tuple[str, str, str], list[TestRecord]] = defaultdict(list)
    for test in results.tests:
        if match := _OP_TEST.fullmatch(test.name):
            tests[match[1], match[2], match[3] or "buffer"].append(test)
    used = {key[1:] for key in tests}
    columns = {p: own for p in _PRECISIONS if (own := [x for x in _LAYOUTS if (p, x) in used])}
    rows = [
        (op, [_cell(tests[op, p, x], results, tag) for p in columns for x in columns[p]])
        for op in sorted({key[0] for key in tests})
    ]
    starts = range(0, len(rows), _OPS_IN_A_BLOCK)
    return OpMap(columns, [rows[start : start + _OPS_IN_A_BLOCK] for start in starts])


def _cell(tests: Sequence[TestRecord], results: Results, tag: str) -> Cell:
    title = "\n".join(
        f"{test.name}: {test.status}, {counted(test.cases, 'case')}" for test in tests
    )
    if found := [(results.standing(f, test), f.name) for test in tests for f in test.findings]:
        standing, name = min(found, key=lambda pair: pair[0] != "new")
        return Cell("✕", "new" if standing == "new" else "excused", title, name + tag)
    if any(test.status in ("failed", "broken", "no-device", "no-engine") for test in tests):
        return Cell("!", "trouble", title)
    if met := [name for test in tests for name, known in test.known.items() if known.seen]:
        return Cell("✕", "excused", title, f"cause-{met[0]}{tag}")
    if not (shares := [test.share for test in tests if test.status == "passed"]):
        return Cell("·" * bool(tests), "unrun", title)
    share = max(shares)
    shade = sum(share > least for least in _SHADES_FROM)
    return Cell("<1" if 0 < share < 0.01 else f"{100 * share:.0f}", f"shade{shade}", title)


def _stretches(rows: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """The column, row and length of each stretch of wrong elements."""
    for y, row in enumerate(rows):
        for stretch in re.finditer("#+", row):
            yield stretch.start(), y, len(stretch[0])


def _height(drift: Drift) -> float:
    """From 0 to 1, on the chart's logarithmic scale."""
    least, most = _DRIFT_EXPONENTS[0], _DRIFT_EXPONENTS[-1]
    exponent = math.log10(max(drift.relative, 10.0**least))
    return 1.0 if drift.overflows else min(1.0, (exponent - least) / (most - least))


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.from_string(
        (files("clproof.harness.reports") / "page.html").read_text(encoding="utf-8"),
        globals={
            "wording": wording,
            "verdicts": model_verdicts,
            "sections": sections,
            "grounds": grounds,
            "why_untested": why_untested,
            "watch_fields": watch_fields,
            "counted": counted,
            "absences": absences,
            "op_map": op_map,
            "stretches": _stretches,
            "height": _height,
            "exponents": _DRIFT_EXPONENTS,
            "fingerprint_test": FINGERPRINT_TEST,
        },
    )
