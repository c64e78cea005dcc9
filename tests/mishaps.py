"""A pytest plugin that makes things go wrong at a chosen test, so that nothing hangs on timing."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from clproof.engine.support.errors import DeviceError
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Signature
from clproof.harness.core.outcome import Failure
from clproof.harness.results import record
from clproof.harness.search.confirm import Confirmed

_SAVED = Path(__file__).parent / "formats" / "results-1"
_started = 0


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    global _started
    _started += 1
    if os.environ.get("MISHAP_FINDING_IN", "\0") in item.name:
        ((finding, _),) = record.read(_SAVED / "results.jsonl").findings().values()
        prover = item.funcargs["prover"]
        signature = Signature(finding.subject, finding.variant, finding.rule)
        failure = Failure(signature, "", finding.detail, "driver", False, Breadcrumbs(), "")
        prover.on_confirmed(finding.name, Confirmed((), failure, ""))
        prover.record.findings.append(finding)
        prover.files[finding.name] = {p.name: p.read_bytes() for p in _SAVED.glob("findings/*/*")}
    if _started != int(os.environ.get("MISHAP_AT", 0)):
        return
    match os.environ["MISHAP"]:
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "device":
            raise DeviceError("the device fell off the bus")
        case "power":
            # The board's sshd, which the test started, and its processes down to this one.
            line = [psutil.Process(), *psutil.Process().parents()]
            listener = [process.pid for process in line].index(
                int(Path(os.environ["MISHAP_SSHD"]).read_text())
            )
            for process in line[listener::-1]:
                process.kill()
