"""Write docs/defects.md from the known defects' own files: `python docs/generate.py`."""

from itertools import groupby
from pathlib import Path
from textwrap import fill

from clproof.harness.known import Defect, known_defects

PAGE = Path(__file__).with_name("defects.md")
_SHORT_NAMES = {
    "Portable Computing Language": "PoCL",
    "Intel(R) OpenCL": "Intel's CPU runtime",
    "NVIDIA CUDA": "NVIDIA",
    "Oclgrind": "",
}
_INTRODUCTION = """\
# Known driver defects

<!-- Written by docs/generate.py from conformance/known/. -->

The suites found these {count} defects. On the drivers named, a run lists them and still exits 0;
`--baseline none` reports them as findings. PoCL 3.0-rc2 is the embedded driver. To try one on
another device: `clproof replay conformance/known/NAME --device SEL`.
"""


def _entry(defect: Defect) -> str:
    drivers = dict.fromkeys(
        f"{_SHORT_NAMES.get(driver.platform, driver.platform)} {version}".strip()
        for driver in defect.drivers
        for version in driver.versions
    )
    items = {
        "Name": f"`{defect.name}`",
        "Drivers": ", ".join(drivers),
        "Rule": defect.rule,
        "Smallest case": defect.smallest,
    }
    lines = (
        fill(f"- **{label}:** {text}", 100, subsequent_indent="  ", break_on_hyphens=False)
        for label, text in items.items()
    )
    return f"### {defect.title}\n\n" + "\n".join(lines).replace(" * ", " \\* ") + "\n"


def page() -> str:
    defects = sorted(known_defects(), key=lambda defect: (defect.suite, defect.name))
    parts = [_INTRODUCTION.format(count=len(defects))]
    for suite, found in groupby(defects, key=lambda defect: defect.suite):
        parts += [f"## The {suite} suite\n", *map(_entry, found)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
