"""`--engine`, with a plug-in full of faults, a command, and onnxruntime."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from clproof.harness.cases.adapting import whole
from clproof.harness.cases.third_party import ThirdPartyCase
from clproof.harness.core.errors import Exit, InputError
from clproof.harness.core.settings import Settings
from clproof.harness.engines import EngineError, registry
from clproof.harness.inputs.request import InputRequest
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.reports.terminal import Screen
from clproof.harness.results import record
from clproof.harness.run.order import order_of
from clproof.harness.saved import case_files, load_cases
from clproof.harness.search.confirm import Confirmed
from clproof.harness.tasks.check import Request, check
from clproof.harness.tasks.replay import replay
from clproof.harness.tasks.report import report
from clproof.harness.triage.third_party import triage
from clproof.regressions.replays import op
from support import clproof, junit_in, model_of, results_in

TESTS = Path(__file__).parent
BRIDGE = TESTS.parent / "docs" / "examples" / "bridge.py"
X = np.array([[1.5, -2, 3]], np.float32)
PLANTED = "planted 1.0 <beta>"


@pytest.fixture(autouse=True)
def plug_in(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS / "plug_in"))
    monkeypatch.syspath_prepend(TESTS / "plug_in")


def _tests(*ops):
    return " or ".join(f"generated[{name}-fp32" for name in ops)


def _run(supervisor, name):
    (case,) = whole(op(name, X), supervisor.engine_record)
    return case, supervisor.run(case)


@pytest.fixture(scope="module")
def planted_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    options = ["--engine", "Planted", "-n", 1, "--seed", 1, "--cases", 8]
    tests = f"{_tests('Abs', 'Neg', 'Tanh')} or opencv_25798 or litert_8979"
    done = clproof("run", *options, "-k", tests, cwd=folder, PYTHONPATH=TESTS / "plug_in")
    assert done.returncode == Exit.FINDINGS, done.stdout + done.stderr
    return folder, done.stdout


@pytest.mark.xdist_group("planted_run")
def test_each_report_names_the_engine_and_where_it_ran(planted_run):
    folder, printed = planted_run
    results, cases = results_in(folder), junit_in(folder)
    assert {test.name: test.status for test in results.tests} == {
        "ops/generated[Abs-fp32-buffer]": "unsupported",
        "ops/generated[Neg-fp32-buffer]": "failed",
        "ops/generated[Tanh-fp32-buffer]": "passed",
        "regressions/litert_8979": "passed",
        "regressions/opencv_25798": "skipped",
    }
    tanh = results.worst_tests()["ops/generated[Tanh-fp32-buffer]"]
    assert tanh.ran_on == {"host": tanh.cases}
    assert tanh.cases <= 8
    assert str(results.run.engine) == PLANTED
    assert all(PLANTED in printed.splitlines()[line] for line in (0, -1))
    skipped = cases["generated[Abs-fp32-buffer]"].find("skipped")
    assert skipped.get("message") == "unsupported: no <Abs> here"
    assert "did not run on the device" in cases["generated[Tanh-fp32-buffer]"].findtext(
        "system-out"
    )
    assert cases["ops-Neg-planted-wrong-value"].find("failure").get("type") == "engine"
    page = (folder / "clproof-results" / "report.html").read_text()
    assert "planted 1.0 &lt;beta&gt;" in page
    assert f"<td>did not run on the device: {tanh.cases} cases</td>" in page


@pytest.mark.xdist_group("planted_run")
def test_a_finding_is_a_shrunk_model_that_runs_without_clproof(planted_run):
    finding = planted_run[0] / "clproof-results" / "findings" / "ops-Neg-planted-wrong-value"
    onnx.checker.check_model(model := onnx.load(finding / "model.onnx"), full_check=True)
    x, y = (
        numpy_helper.to_array(onnx.load_tensor(finding / "test_data_set_0" / f"{role}_0.pb"))
        for role in ("input", "output")
    )
    assert 4 < x.size <= 8
    np.testing.assert_array_equal(ReferenceEvaluator(model).run(None, {"x0": x})[0], y)


@pytest.mark.xdist_group("planted_run")
def test_replay_uses_the_findings_engine_unless_told_otherwise(planted_run, capsys):
    finding = planted_run[0] / "clproof-results" / "findings" / "ops-Neg-planted-wrong-value"
    assert replay(finding, "embedded", 60, "") == Exit.FINDINGS
    assert PLANTED in capsys.readouterr().out.splitlines()[-1]
    assert replay(finding, "embedded", 60, "", engine="") == Exit.CLEAN
    assert f"it was found in {PLANTED}" in capsys.readouterr().out


@pytest.mark.xdist_group("planted_run")
def test_a_run_is_resumed_with_its_engine_and_merged_with_no_other(planted_run, tmp_path):
    out = planted_run[0] / "clproof-results"
    (killed := tmp_path / "killed").mkdir()
    *lines, _ = (out / "results.jsonl").read_bytes().splitlines(keepends=True)
    (killed / "results.jsonl").write_bytes(b"".join(lines))
    settings, _ = order_of({"out": str(killed), "resume": True})
    assert (settings.engine, settings.most_cases) == ("planted", 8)
    with pytest.raises(InputError, match="runs of clproof and planted cannot be merged"):
        report([out, TESTS / "formats" / "results-2"], str(tmp_path / "merged"), None)


def test_format_3_opens():
    results = record.read(TESTS / "formats" / "results-3" / "results.jsonl")
    assert (results.run.engine.name, results.count("unsupported")) == ("planted", 1)
    (folder,) = (TESTS / "formats" / "results-3" / "findings").iterdir()
    assert load_cases(folder)[0].describe() == results.findings()[folder.name][0].case


@pytest.mark.needs("cc")
def test_launches_crashes_and_hangs_are_seen():
    with Supervisor("embedded", 60, engine="planted") as supervisor:
        _, relu = _run(supervisor, "Relu")
        assert (relu.placement, relu.breadcrumbs.kernels, relu.failures) == ("device", ["relu"], {})
        assert _run(supervisor, "Tanh")[1].placement == "host"
        with pytest.raises(EngineError, match="gave no array of numbers for 'y0'"):
            _run(supervisor, "Sqrt")
        rules = {"Round": "launch-failed", "Transpose": "wrong-shape", "Sign": "SIGSEGV"}
        for name, rule in rules.items():
            assert [*_run(supervisor, name)[1].failures] == [(name, "planted", rule)]
        supervisor.timeout = 0.5
        assert [*_run(supervisor, "Floor")[1].failures] == [("Floor", "planted", "hang")]


@pytest.mark.needs("cc")
def test_a_wrong_kernel_has_a_repro_even_without_triage():
    with Supervisor("embedded", 120, engine="planted") as supervisor:
        case, outcome = _run(supervisor, "Softsign")
        (failure,) = outcome.failures.values()
        triaged = triage(Confirmed((case,), failure, "", 5, 5), supervisor, "name", 0)
    assert triaged.verdict == "undetermined"
    assert all(word in triaged.files["repro.c"] for word in (b"wrong_softsign", b"expect_"))


def test_without_a_compiler_an_engine_runs_unwatched(monkeypatch):
    monkeypatch.setattr("clproof.engine.support.c_programs.compiler", list)
    with Supervisor("embedded", 60, engine="planted") as supervisor:
        _, relu = _run(supervisor, "Relu")
        assert not supervisor.engine_record.watched
    assert (relu.placement, relu.judgement.judged, relu.failures) == ("unknown", 3, {})
    assert relu.judgement.notes == [
        "the engine's OpenCL calls were not watched: this machine has no C compiler"
    ]


@pytest.mark.needs("cc")
def test_a_child_is_replaced_before_its_trace_outgrows_the_limit(monkeypatch):
    monkeypatch.setattr("clproof.harness.isolation.engine_process._MAX_TRACE_BYTES", 4 << 20)
    with Supervisor("embedded", 60, engine="planted") as supervisor:
        lives = []
        for n in range(5):
            x = np.arange(n, n + (1 << 17), dtype=np.float32)
            (case,) = whole(op("Relu", x), supervisor.engine_record)
            assert supervisor.run(case).placement == "device"
            lives.append(len(supervisor.history))
    assert lives[0] == 1
    assert 0 in lives


def test_check_runs_each_node_alone_and_then_the_whole(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("clproof.harness.search.confirm._TRIES", 1)
    nodes = [
        helper.make_node("Abs", ["x"], ["a"]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Mul", ["b", "two"], ["c"]),
        helper.make_node("Add", ["c", "two"], ["y"]),
    ]
    model = model_of(nodes, {"x": ("float32", (2, 3))}, ["y"], {"two": np.float32(2)})
    onnx.save(model, path := tmp_path / "model.onnx")
    settings = Settings(device="embedded", engine="planted", out=str(tmp_path / "out"))
    assert check(Request(InputRequest(path)), settings) == Exit.FINDINGS
    printed = capsys.readouterr().out
    assert "1 op ran on the device (Relu)" in printed
    assert "2 ops did NOT run on the device (Add, Mul)" in printed
    assert "1 op unsupported (Abs)" in printed
    (case,) = load_cases(tmp_path / "out" / "findings" / "check-graph-planted-wrong-value")
    assert [node.op_type for node in case.model().graph.node] == ["Mul", "Add"]


@pytest.mark.xdist_group("planted_run")
def test_a_run_in_which_nothing_was_judged_is_not_clean(planted_run, capsys):
    results = results_in(planted_run[0])
    results.tests = [test for test in results.tests if test.status == "unsupported"]
    results.run.planned = len(results.tests)
    assert results.exit_status() == Exit.USAGE
    Screen().summary(results)
    assert "nothing was judged: unsupported: no <Abs> here" in capsys.readouterr().out


def test_the_example_bridge_works(tmp_path):
    (tmp_path / "my bridge.py").write_text(BRIDGE.read_text())
    engine = f"exec:{shlex.quote(sys.executable)} 'my bridge.py'"
    options = ["--engine", engine, "-n", 1, "--seed", 1, "--cases", 2, "--suite", "ops"]
    done = clproof("run", *options, "-k", _tests("Conv"), cwd=tmp_path)
    assert done.returncode == Exit.CLEAN, done.stdout + done.stderr
    results = results_in(tmp_path)
    assert str(results.run.engine).startswith("exec bridge to onnxruntime 1.")
    assert results.tests[0].ran_on == {"host": results.tests[0].cases}


def test_a_command_that_breaks_the_protocol_is_named(tmp_path):
    script, answer = tmp_path / "engine.sh", tmp_path / "answer.sh"
    described = json.dumps({"protocol": 1, "version": "0.1"})
    script.write_text(
        f"cd $1; echo '{described}' > response.json; [ ! -e model.onnx ] || . {answer}"
    )
    engine = f"exec:sh {script}"
    answer.write_text("rm response.json")
    options = ["--engine", engine, "-n", 1, "--suite", "ops"]
    done = clproof("run", *options, "-k", _tests("Tanh"), cwd=tmp_path)
    assert done.returncode == Exit.USAGE
    assert "does not keep to the protocol: it wrote no response.json" in done.stdout
    assert junit_in(tmp_path)["generated[Tanh-fp32-buffer]"].find("error") is not None

    with Supervisor("embedded", 60, engine=engine) as supervisor:
        answer.write_text("cp input_0.npy output_0.npy")
        case, outcome = _run(supervisor, "Identity")
        assert (outcome.placement, outcome.judgement.judged) == ("unknown", 3)
        for text, cause in {
            "true": "it wrote no output_0.npy",
            "head -c 130 input_0.npy > output_0.npy": "output_0.npy is not a .npy file",
            "echo [ > response.json": "response.json: ",
            """echo '{"protocol": 2}' > response.json""": "it speaks protocol 2",
        }.items():
            answer.write_text(text)
            with pytest.raises(EngineError, match=cause):
                supervisor.run(case)
        answer.write_text("kill -ABRT $$")
        assert [*supervisor.run(case).failures] == [("Identity", "exec", "SIGABRT")]


@pytest.mark.parametrize("name", ["exec", "exec:touch ran"])
def test_a_saved_case_never_starts_a_command(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    relu = op("Relu", X)
    case = ThirdPartyCase.of(record.EngineRecord(name, "1"), relu.model(), relu.feeds(), False)
    for file, content in case_files([case]).items():
        (tmp_path / file).write_bytes(content)
    with pytest.raises(EngineError, match="name it again with --engine exec:COMMAND"):
        replay(tmp_path, "embedded", 60, "")


@pytest.mark.parametrize(
    ("engine", "cause"),
    [
        ("stillborn", "cannot start: ModuleNotFoundError: No module named 'libengine'"),
        ("exec:./absent", "the command './absent' is missing"),
    ],
)
def test_an_engine_that_cannot_start_says_why(engine, cause):
    with (
        Supervisor("embedded", 60, engine=engine) as supervisor,
        pytest.raises(EngineError, match=cause),
    ):
        _run(supervisor, "Relu")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mnn", "there is no engine 'mnn'; there are clproof, onnxruntime, opencv"),
        ("", "--engine needs a name"),
        ("exec:", "needs a command"),
        ("exec:'a", "No closing quotation"),
        (" OpenCV", r"opencv is not installed: pip install '\.\[opencv\]'"),
    ],
)
def test_a_bad_name_is_refused(text, cause, monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda module: None)
    with pytest.raises(EngineError, match=cause):
        registry.find(registry.normalised(text))


def test_suites_without_models_are_left_out_and_say_why():
    _, order = order_of({"engine": "opencv"})
    assert order.selection.suites == ("graphs", "ops", "regressions")
    with pytest.raises(InputError, match="the math suite tests the driver"):
        order_of({"engine": "opencv", "suites": ("ops", "math")})
