"""`summary.json`: the answer of a run, for scripts."""

import json

import msgspec

from clproof.harness.reports import wording
from clproof.harness.reports.model_verdicts import checked, device_line, model_line, model_status
from clproof.harness.results.causes import Cause, causes
from clproof.harness.results.model_check import ModelRecord
from clproof.harness.results.record import Results, TestRecord
from clproof.harness.results.uses import Use, uses

FORMAT = 1


def render_summary(results: Results) -> bytes:
    summary = {
        "format": FORMAT,
        "clproof": results.run.clproof,
        "outcome": wording.outcome(results),
        "complete": results.complete,
        "devices": [_device(tag, own) for tag, own in results.by_device().items()],
        "uses": list(map(_use, uses(results))),
        "causes": list(map(_cause, causes(results))),
        "models": [_model(results, *each) for each in checked(results)],
    }
    # In ASCII, so that a driver's text cannot act on a terminal that shows the file.
    return f"{json.dumps(summary, indent=1)}\n".encode()


def _device(tag: str, results: Results) -> dict[str, object]:
    device = results.run.device
    return {
        "tag": tag,
        "name": device.name,
        "platform": device.platform,
        "version": device.version,
        "driver_version": device.driver_version,
    }


def _model(results: Results, test: TestRecord, model: ModelRecord) -> dict[str, object]:
    return {
        "path": model.path,
        "status": model_status(model),
        "lines": [device_line(results, test, model)[0], model_line(model)[0]],
        **{key: msgspec.to_builtins(getattr(model, key)) for key in ("samples", "hazards", "gaps")},
    }


def _use(use: Use) -> dict[str, object]:
    return {
        "name": use.name,
        "device": use.tag,
        "status": use.status,
        "tests": use.tests,
        "causes": [cause.name for cause in use.causes],
        "remark": use.remark,
    }


def _cause(cause: Cause) -> dict[str, object]:
    return {
        "name": cause.name,
        "device": cause.tag,
        "title": cause.title,
        "severity": cause.severity,
        "known": cause.known,
        "standing": cause.standing,
        "verdict": cause.verdict,
        "uses": cause.uses,
        "workaround": cause.workaround,
        "link": cause.link,
        "findings": list(cause.findings),
        "bug_report": wording.bug_report_of(cause) or None,
    }
