"""Write the pages that follow from the code: `python docs/generate.py`."""

import re
import runpy
from collections import Counter
from itertools import groupby
from pathlib import Path
from textwrap import fill

from clproof.conformance.strategies import STRATEGIES, variants
from clproof.engine.ops import LAUNCHERS
from clproof.harness.results.known import Defect, known_defects
from clproof.harness.triage.blame import of_defect
from clproof.reference.ops import OPS, control_flow, shape

_FAULTS = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "engine_faults.py"))
_SHORT_NAMES = {
    "Portable Computing Language": "PoCL",
    "Intel(R) OpenCL": "Intel's CPU runtime",
    "NVIDIA CUDA": "NVIDIA",
    "Oclgrind": "",
    "rusticl": "Rusticl",
}
_EFFECTS = {
    "wrong-result": "Wrong result",
    "crash": "Crash or hang",
    "refusal": "Valid call or kernel refused",
    "missing-check": "Missing check",
}
_INTRODUCTION = """\
# Known driver defects

<!-- Written by docs/generate.py from conformance/known/. -->

The suites found these {count} defects. On the drivers named, a run lists them and still exits 0;
`--baseline none` reports them as findings. PoCL 3.0-rc2 is the bundled driver. To try one on
another device: `clproof replay conformance/known/NAME --device SEL`.

| Effect | In real drivers | Only in Oclgrind, a simulator |
|---|---|---|
{rows}

A missing check lets an invalid call through, so it does no harm to a valid program. A defect of
several drivers counts once above, and for each of them here:

| Driver | {effects} |
|---|---|---|---|---|
{by_driver}

A generated kernel's failure is put down to a defect only [on evidence](suites/compiler-defects.md).
[Uses and severity](uses.md) explains those two lines of an entry.
"""
_HEADLINE = (
    "- In real drivers the suites have found [{harmful} defects](docs/defects.md) that give a "
    "wrong result ({wrong}) or crash ({crash}), {refusal} that refuse valid work, and {missing} "
    "missing checks of invalid calls. Another {simulated} are only in Oclgrind, a simulator."
)


def _counts(simulated: bool) -> Counter[str | None]:
    return Counter(
        defect.effect
        for defect in known_defects()
        if all(driver.platform == "Oclgrind" for driver in defect.drivers) == simulated
    )


def _drivers(defect: Defect) -> list[str]:
    names = (
        f"{_SHORT_NAMES.get(driver.platform, driver.platform)} {version}".strip()
        for driver in defect.drivers
        for version in driver.versions
    )
    return list(dict.fromkeys(names))


def _rows_by_driver() -> str:
    counts = Counter((name, each.effect) for each in known_defects() for name in _drivers(each))
    return "\n".join(
        f"| {name} | {' | '.join(str(counts[name, effect]) for effect in _EFFECTS)} |"
        for name in sorted({name for name, _ in counts})
    )


def _entry(defect: Defect) -> str:
    items = {
        "Name": f"`{defect.name}`",
        "Severity": defect.severity.capitalize(),
        "Makes unsafe": ", ".join(of_defect(defect)),
        "Drivers": ", ".join(_drivers(defect)),
        "Rule": defect.rule,
        "Smallest case": defect.smallest,
        "Way round": defect.workaround
        and f"{defect.workaround[0].upper()}{defect.workaround[1:]}.",
    }
    lines = (
        fill(f"- **{label}:** {text}", 100, subsequent_indent="  ", break_on_hyphens=False)
        for label, text in items.items()
        if text
    )
    return f"### {defect.title}\n\n" + "\n".join(lines).replace(" * ", " \\* ") + "\n"


def defects_page() -> str:
    defects = sorted(known_defects(), key=lambda defect: (defect.suite, defect.name))
    real, simulated = _counts(simulated=False), _counts(simulated=True)
    rows = (f"| {words} | {real[key]} | {simulated[key]} |" for key, words in _EFFECTS.items())
    parts = [
        _INTRODUCTION.format(
            count=len(defects),
            rows="\n".join(rows),
            effects=" | ".join(_EFFECTS.values()),
            by_driver=_rows_by_driver(),
        )
    ]
    for suite, found in groupby(defects, key=lambda defect: defect.suite):
        parts += [f"## The {suite} suite\n", *map(_entry, found)]
    return "\n".join(parts)


def readme() -> str:
    """Only its count of defects is written here."""
    real = _counts(simulated=False)
    headline = _HEADLINE.format(
        harmful=real["wrong-result"] + real["crash"],
        wrong=real["wrong-result"],
        crash=real["crash"],
        refusal=real["refusal"],
        missing=real["missing-check"],
        simulated=_counts(simulated=True).total(),
    )
    text = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    (old,) = re.findall(r"^- In real drivers .*(?:\n  .*)*", text, re.MULTILINE)
    return text.replace(old, fill(headline, 100, subsequent_indent="  "))


_OPS = """\
# Ops

<!-- Written by docs/generate.py. -->

These {count} ops run on the device, from opset 7 on. Each cell names the layouts in which the
op has a kernel. In `fp16-native`, *half* marks the ops that also compute in halves; the others
carry halves to and from float with the device's own type. The last column lists the first input's
types that the `ops` suite draws besides float and half.

| Op | fp32 | fp16 | fp16-native | Other types |
|---|---|---|---|---|
{rows}

{on_shapes} are answered when a plan is made.
[If, Loop and Scan](library.md#branches-and-loops) run their bodies on the device.
{rewritten} become ops of the table.
MatMulNBits is [one of onnxruntime's ops](models.md#onnxruntimes-ops), and the rest are ONNX's.

The data decides how much {counted} give. The device
counts it, the plan ends there, and the next one is made for that length. A random op with a `seed`
gives the same numbers in every run, and on every device to within rounding.

These have no kernel, and run on the host if `fallback` allows it:

- Doubles, integer MatMul and Gemm, integer interpolation, and an integer to the power of a float.
- Windows of more than three dimensions.
- DFT and STFT of more than 32,768 points, since their kernel sums directly.
- Det of more than 128 rows.

An op that ONNX or the model defines as a function, such as Attention, LinearAttention,
FlexAttention, RotaryEmbedding or HannWindow, is expanded into these ops. Any other is refused by
name, and one message names them all. Sequences, optional values and strings are not implemented.
"""


def _row(op: str) -> str:
    cells = [
        ", ".join(layout for each, layout in variants(op) if each == precision)
        for precision in ("fp32", "fp16", "fp16-native")
    ]
    cells[2] += " (*half*)" * bool(cells[2] and OPS[op].native)
    return f"| {' | '.join([op, *cells, ', '.join(STRATEGIES[op].other_types)])} |"


def _and(names) -> str:
    *others, last = sorted(names)
    return f"{', '.join(others)} and {last}"


def ops_page() -> str:
    return _OPS.format(
        count=len(LAUNCHERS),
        rows="\n".join(map(_row, sorted(LAUNCHERS))),
        on_shapes=_and(shape.OPS),
        rewritten=_and(OPS.keys() - {*LAUNCHERS, *shape.OPS, *control_flow.OPS}),
        counted=_and(name for name, op in OPS.items() if op.shaped_by_data),
    )


_ENGINE_FAULTS = """\
# Faults of other engines

<!-- Written by docs/generate.py from tests/peers/faults/. -->

The `ops` and `graphs` suites found these {count} faults [with `--engine`](engines.md). Each gives a
wrong result or crashes, where the engine could have refused the model.

```sh
./toxw -e engines           # installs these versions, and replays each on the bundled driver
./toxw -e engines -- DIR    # also saves each in DIR, as model.onnx with its inputs and due outputs
```

The cases are in ONNX's text syntax, with each input's values beside it. The rules restate the
operators' specification in onnx 1.24. ONNX's own evaluator gives the due result too, unless an
entry says otherwise; then onnxruntime does.
{sections}"""


def _fault(fault) -> str:
    lines = [f"### {fault.title}", "", fault.rule]
    if fault.evaluator:
        lines[-1] += f" ONNX's evaluator differs. {fault.evaluator}"
    results = [f"# due:   {_FAULTS['due'](fault)}", f"# gives: {fault.gives}"]
    return "\n".join(
        [*lines[:2], fill(lines[2], 100), "", "```", fault.text.strip(), *results, "```"]
    )


def engine_faults_page() -> str:
    faults = _FAULTS["faults"]()
    by_engine = groupby(faults, lambda fault: f"{fault.engine} {fault.version}")
    sections = ("\n\n".join([f"\n## {name}", *map(_fault, own)]) + "\n" for name, own in by_engine)
    return _ENGINE_FAULTS.format(count=len(faults), sections="".join(sections))


PAGES = {
    "engine-faults.md": engine_faults_page,
    "defects.md": defects_page,
    "ops.md": ops_page,
    "../README.md": readme,
}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (Path(__file__).parent / name).write_text(page(), encoding="utf-8")
