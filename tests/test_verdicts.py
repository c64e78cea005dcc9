"""What a verdict and a replay say claims no more than was seen."""

from pathlib import Path

import numpy as np
import pytest

from clproof.engine.support.child_process import Died
from clproof.harness.cases.adapting import whole
from clproof.harness.cases.third_party import ThirdPartyCase
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Signature
from clproof.harness.core.element import Element
from clproof.harness.core.errors import Exit, InputError
from clproof.harness.engines.activity import Activity
from clproof.harness.engines.hosting import Ran
from clproof.harness.isolation.replies import interpret
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.reports import wording
from clproof.harness.results.known import known_defects
from clproof.harness.results.owned import OwnedFiles
from clproof.harness.results.record import EngineRecord
from clproof.harness.results.saved_failure import failure_files
from clproof.harness.saved import case_files, load_cases
from clproof.harness.search.confirm import Confirmed
from clproof.harness.tasks.replay import _hand_over, replay
from clproof.harness.triage.inquiry import Triaged
from clproof.harness.triage.third_party import triage
from clproof.regressions.replays import op

X = np.array([1.5, -2], np.float32)


def defect(name):
    return next(each for each in known_defects() if each.name == name)


def test_no_finding_about_an_invalid_call_says_that_it_is_valid(supervisor):
    (case,) = load_cases(defect("pocl-short-image-rows").folder)
    outcome = interpret(case, Died("SIGSEGV"), supervisor.device, Breadcrumbs(), "", ())
    (failure,) = outcome.failures.values()
    assert (failure.verdict, failure.signature.variant) == ("driver", "row-pitch")
    assert "valid" not in (failure.statement + wording._VERDICTS["driver"]).lower()


def test_an_unwatched_engine_is_blamed_only_if_it_tells_what_it_launched(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "plug_in"))
    with Supervisor("embedded", 120, engine="unwatched") as supervisor:
        for name, verdict in [("Sin", "undetermined"), ("Cos", "engine")]:
            (case,) = whole(op(name, X), supervisor.engine_record)
            (failure,) = supervisor.run(case).failures.values()
            confirmed = Confirmed((case,), failure, "", 5, 5)
            assert triage(confirmed, supervisor, name, 600).verdict == verdict


@pytest.mark.parametrize(("code", "shortage"), [(-5, True), (-54, False)])
def test_another_engine_s_launch_may_run_out_of_resources(supervisor, code, shortage):
    case = ThirdPartyCase.of(EngineRecord("e", "1"), op("Sin", X).model(), {"x0": X}, False)
    ran = Ran(refused="it failed", activity=Activity(failed_launch=("sin", code)))
    (failure,) = interpret(case, ran, supervisor.device, Breadcrumbs(), "", ()).failures.values()
    assert failure.may_be_shortage == shortage


@pytest.mark.parametrize(("value", "said"), [(1 - 2**-24, "reproduced"), (0.5, "not reproduced")])
def test_a_replay_tells_the_finding_from_another_wrong_result(tmp_path, capsys, value, said):
    files = case_files(load_cases(defect("pocl-tanh-of-infinity").folder))
    signature = Signature("tanh", "float", "edge-case")
    files |= failure_files(signature, "as found", Element.of(np.float32(value), 0))
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert replay(tmp_path, "embedded", 60, "") == Exit.FINDINGS
    assert f"Finding: {said}" in capsys.readouterr().out


def test_triage_writes_round_a_users_kernel_and_removes_its_own(tmp_path):
    def hand_over(*names):
        files = dict.fromkeys(names, b"clproof's")
        _hand_over(Triaged("driver", [], "", files), OwnedFiles(tmp_path, "--triage"), tmp_path)
        return {
            path.name: path.read_text() for path in tmp_path.glob("*.c*") if path.stem[0] != "."
        }

    (tmp_path / "piglit.cl").write_text("mine")
    assert hand_over("repro.c", "kernel.cl", "piglit.cl")["kernel.cl"] == "clproof's"
    assert hand_over("repro.c") == {"repro.c": "clproof's", "piglit.cl": "mine"}


@pytest.mark.parametrize("name", ["repro.c", "repro.bin"])
def test_triage_leaves_alone_what_it_did_not_write(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} is not clproof's"):
        replay(defect("pocl-tanh-of-infinity").folder, "embedded", 60, "", tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]
