"""Lines that an earlier clproof stored, with the fields that they lack.

Release 0.1.0 had some facts only in its sentences. This is the one place that reads a sentence of
clproof's own, and its patterns must not follow today's wording.
"""

import re
from typing import Any

from clproof.harness.core.case import Signature
from clproof.harness.core.severity import severity_of
from clproof.harness.results.known import known_defects

_PACK_CASE = re.compile(r"case (\d{1,9}) of a pack")
_COMPLAINT = re.compile(
    r"^(?:.*: element \d+ is .*; allowed: |cl\w+ returned CL_|The map|The process).*", re.M
)
_RETURNED = re.compile(r"cl\w+ returned (CL_[\w-]+)")


def record_line(line: Any) -> Any:
    """Of results.jsonl. What is malformed stays so, for its reader to refuse."""
    match line:
        case {"record": "run", "profile": "pack", "id": str(id_)} if "pack" not in line:
            return line | {"pack": id_.partition(" ")[0]}
        case {"record": "test", "findings": list(findings)}:
            line = line | {"findings": [_with_severity(_finding(each)) for each in findings]}
            if isinstance(known := line.get("known"), dict):
                line["known"] = {name: _known(name, each) for name, each in known.items()}
    return line


def _with_severity(finding: Any) -> Any:
    """How far off a result was is not among its fields, so any counts as simply wrong."""
    match finding:
        case {"severity": _}:
            pass
        case {"subject": str(subject), "variant": str(variant), "rule": str(rule), "fatal": fatal}:
            signature = Signature(subject, variant, rule)
            return finding | {"severity": severity_of(signature, fatal=bool(fatal))}
    return finding


def _known(name: str, known: Any) -> Any:
    if not isinstance(known, dict) or "severity" in known:
        return known
    return next(
        (known | {"severity": d.severity} for d in known_defects() if d.name == name), known
    )


def _finding(finding: Any) -> Any:
    match finding:
        case {"shrinking": str(shrinking)} if "fixed_case" not in finding:
            numbered = _PACK_CASE.match(shrinking)
            return finding | {
                "fixed_case": shrinking == "a fixed case",
                "pack_case": int(numbered[1]) if numbered else 0,
            }
    return finding


def runner_line(line: Any) -> Any:
    """Of a pack's runner-results.jsonl."""
    match line:
        case {"outcome": "skipped", "output": str(output)} if "said" not in line:
            before = output.strip().removesuffix("NOT RUN").strip()
            return line | {"said": before.rpartition("\n")[2]}
        case {"outcome": "failed", "output": str(output)} if "said" not in line:
            found = _COMPLAINT.search(output.strip())
            said = found[0] if found else "a result is wrong"
            rule = returned[1] if (returned := _RETURNED.match(said)) else "wrong-value"
            return line | {"said": said, "rule": "not-refused" if rule == "CL_SUCCESS" else rule}
    return line
