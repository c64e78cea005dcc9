"""If, Loop and Scan, and graphs whose nodes are out of order."""

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import Phase, given, settings
from onnx import helper, parser

from clproof.conformance.strategies.control_flow import control_flow_cases
from clproof.engine import Session
from clproof.engine.launch.runtime import Runtime
from clproof.engine.planning import executor, plan, planner
from clproof.harness.cases.adapting import steps
from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.model import ModelCase
from clproof.harness.cases.third_party import ThirdPartyCase
from clproof.harness.core.case import Rig
from clproof.harness.results.record import EngineRecord
from clproof.reference import ModelError, UnsupportedError, evaluate
from clproof.reference.loading import load
from clproof.reference.ops import control_flow
from clproof.reference.subgraphs import MAX_DEPTH
from clproof.reference.undeclared import dues
from support import model_of, plant

X = {"x": np.float32([1, -2, 4])}


def _model(nodes, outputs="y", opset=21):
    constants = "int64 three = {3}, int64 none = {0}, bool yes = {1}, float zero = {0}"
    return parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
        f"g (float[n] x) => ({outputs}) <{constants}> {{ {nodes} }}"
    )


def _if(condition, then, otherwise="b = Neg(x)", y="y"):
    branches = (
        f"then_branch = t () => (a) {{ {then} }}, else_branch = e () => (b) {{ {otherwise} }}"
    )
    return f"{y} = If ({condition}) <{branches}>"


def _loop(inputs, body="d = Identity(c) t = Add(s, x)", outputs="y", results="d, t"):
    return (
        f"{outputs} = Loop ({inputs}) <body = l (int64 i, bool c, s) => ({results}) {{ {body} }}>"
    )


BY_DATA = "sum = ReduceSum <keepdims = 0> (x) positive = Greater(sum, zero)"
BY_SHAPE = "size = Size(x) long = Greater(size, three)"
NESTED = _loop(
    "three, yes, x",
    "d = Identity(c) m = ReduceMax <keepdims = 0> (s) p = Greater(m, zero) "
    + _if("p", "a = Sub(s, m)", "b = Exp(s)", "t")
    + " u = Mul(t, x)",
    "y, z",
    "d, t, u",
)


def _both(model, feeds=X):
    """The outputs of the reference and of the device."""
    with Session(model, fallback=False) as session:
        return evaluate(model, feeds), session.run(feeds)


def _onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


@pytest.mark.parametrize(
    ("nodes", "outputs"),
    [
        (NESTED, "y, z"),
        (
            _loop("none, yes, x", "d = Identity(c) t = Neg(s) u = Size(s)", "y, z", "d, t, u"),
            "y, z",
        ),
        (_loop('"", yes, x', "d = Less(i, three) t = Concat <axis = 0> (s, x)"), "y"),
        (
            _loop(
                'three, "", x',
                "d = Identity(c) t = Neg(s) one = Constant <value_ints = [1]> () "
                "from = Reshape(i, one) to = Add(from, one) u = Slice(s, from, to)",
                "y, z",
                "d, t, u",
            ),
            "y, z",
        ),
        (
            f"{BY_DATA} "
            + _if("positive", "a = Constant <value_ints = [3, 1]> ()", "b = Shape(x)", "to")
            + " y = Reshape(x, to)",
            "y",
        ),
        (
            f"{_if('yes', 'k = Abs(x) a = Neg(k)', y='f')} {_if('yes', 'k = Exp(f) a = Abs(k)')}",
            "y",
        ),
    ],
    ids=[
        "nested",
        "no iteration",
        "a growing state",
        "a moving slice",
        "a shape",
        "names used twice",
    ],
)
def test_both_agree_with_onnxruntime(nodes, outputs):
    model = _model(nodes, outputs)
    for got in _both(model):
        for y, due in zip(got.values(), _onnxruntime(model, X), strict=True):
            np.testing.assert_allclose(y, due, 1e-6, strict=True)


def test_the_reference_agrees_with_onnxruntime_on_generated_graphs():
    compared = []

    @settings(max_examples=40, phases=[Phase.generate])
    @given(control_flow_cases("fp32", "buffer"))
    def compare(case):
        model, feeds = case.model(), case.runs[0]
        given = (*feeds.values(), *load(model).constants.values())
        # Conditions on huge or cancelling sums may rightly go either way.
        if all(((np.abs(x) < 10) & ((x == 0) | (np.abs(x) > 1e-4))).all() for x in given):
            for y, due in zip(
                evaluate(model, feeds).values(), _onnxruntime(model, feeds), strict=True
            ):
                if np.isfinite(y).all():
                    np.testing.assert_allclose(y, due, 1e-3, 1e-3 * np.abs(y).max(), strict=True)
                    compared.append(case)

    compare()
    assert len(compared) >= 10


def _counting(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or real(*given))
    return calls


def test_a_condition_on_shapes_is_decided_within_one_plan(monkeypatch):
    planned = _counting(monkeypatch, executor, "plan_stage")
    with Session(_model(f"{BY_SHAPE} {_if('long', 'a = Abs(x)')}"), fallback=False) as session:
        assert session.run(X)["y"].tolist() == [-1, 2, -4]
        assert session.run({"x": -np.ones(4, np.float32)})["y"].tolist() == [1] * 4
    assert len(planned) == 2


def test_a_loop_plans_its_body_once_and_sends_only_what_changes(monkeypatch):
    planned = _counting(monkeypatch, executor, "plan_stage")
    fed = _counting(monkeypatch, plan.Plan, "_feed")
    with Session(_model(_loop("three, yes, x")), fallback=False) as session:
        for x in (X["x"].copy(),) * 2:
            x += 1
            assert session.run({"x": x})["y"].tolist() == (4 * x).tolist()
    assert len(planned) == 1
    assert [slot.feed for _, slot, _ in fed].count("x") == 2


def test_tensors_pass_through_a_loop():
    model = _model(NESTED, "y, z")
    with Session(model, fallback=False) as session:
        kept = session.run({"x": session.tensor(X["x"])}, on_device=["y", "z"])
        for name, due in session.run(X).items():
            np.testing.assert_array_equal(kept[name].numpy(), due)


def test_an_output_shares_no_memory_with_an_input():
    for nodes in (_loop("none, yes, x"), _if("yes", "a = Identity(x)")):
        assert not any(np.shares_memory(got["y"], X["x"]) for got in _both(_model(nodes)))


def test_a_branch_fails_only_if_it_is_taken():
    model = _model(f"{BY_DATA} {_if('positive', 'a = Abs(x)', 'b = Squeeze(zero, three)')}")
    assert [got["y"].tolist() for got in _both(model)] == [[1, 2, 4]] * 2
    for run in (evaluate, lambda model, feeds: Session(model).run(feeds)):
        with pytest.raises(ModelError, match="Squeeze node 'b': axis 3 is out of range"):
            run(model, {"x": -X["x"]})


def _deep(depth):
    nodes = "a = Neg(x)"
    for _ in range(depth):
        nodes = _if("yes", nodes, y="a")
    return _model(nodes, "a")


def test_nesting_has_a_limit():
    assert [got["a"].tolist() for got in _both(_deep(MAX_DEPTH))] == [[-1, 2, -4]] * 2
    with pytest.raises(UnsupportedError, match="nested more than 24 deep"):
        load(_deep(MAX_DEPTH + 1))


INNER = "t = Loop (three, yes, s) <body = k (j, e, r) => (f, q) { f = Identity(e) q = Neg(r) }>"


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (_loop('"", yes, x'), "Loop node 'y': it never ends"),
        (_loop('"", "", x', "d = Constant <value = bool {1}> () t = Neg(s)"), "it never ends"),
        (_loop('"", yes, x', "d = Equal(i, i) t = Neg(s)"), "not ended in time; the limit is 10 "),
        (f"many = Constant <value_int = 11> () {_loop('many, yes, x')}", "it would run 11 times"),
        (_loop("three, yes, x", f"d = Identity(c) {INNER}"), "for a loop with those in it"),
        (_if("zero", "a = Abs(x)"), "the condition must be bool, not float32"),
        (f"c = Less(x, zero) {_if('c', 'a = Abs(x)')}", "must have one element, not 3"),
        (_if("yes", "a = Abs(x)", y="y, z"), "then_branch must have 2 outputs, not 1"),
        (_loop("three, yes, x, x"), "its body must have 4 inputs, not 3"),
        (_loop("zero, yes, x"), "the trip count must be int64"),
        (
            _loop(
                "three, yes, x", "d = Identity(c) t = Concat <axis = 0> (s, x)", "w, y", "d, t, t"
            ),
            "a scan output changes its shape, from 6 to 9",
        ),
        (_if("yes", "a = Abs(lost)"), "If node 'y' reads 'lost', which nothing makes"),
        (_if("yes", "a = Abs(y)"), "cyclic: If node 'y' reads If node 'y'"),
        (
            "y = Abs(a) a = Neg(b) b = Exp(a)",
            "cyclic: Neg node 'a' reads Exp node 'b', which reads Neg",
        ),
        (
            f"{_if('yes', 'a = Foo(x)', 'b = own.Bar(x)', 'f')} y = Baz(f)",
            "ops: Baz, Foo, own.Bar$",
        ),
    ],
)
def test_bad_models_are_refused_with_the_cause(nodes, message, monkeypatch):
    monkeypatch.setattr(control_flow, "MAX_ITERATIONS", 10)
    for run in (evaluate, lambda model, feeds: Session(model).run(feeds)):
        with pytest.raises(ModelError, match=message):
            run(_model(nodes), X)


def test_unsorted_nodes_keep_their_order_where_they_can():
    model = _model(f"{_if('yes', 'a = Neg(k) k = Abs(sum)')} sum = Add(p, q) q = Exp(x) p = Abs(x)")
    before = model.SerializeToString()
    assert [node.name for node in load(model).nodes] == ["q", "p", "sum", "y"]
    np.testing.assert_allclose(evaluate(model, X)["y"], -np.exp(X["x"]) - np.abs(X["x"]), 1e-6)
    assert model.SerializeToString() == before


def test_functions_are_written_out_inside_bodies_and_their_unknown_ops_named():
    def calling(op):
        model = _model(_if("yes", "a = own.Twice(x)"))
        body = [helper.make_node(op, ["p", "p"], ["q"])]
        function = helper.make_function("own", "Twice", ["p"], ["q"], body, model.opset_import)
        model.functions.append(function)
        return model

    assert evaluate(calling("Add"), X)["y"].tolist() == [2, -4, 8]
    with pytest.raises(UnsupportedError, match=r"ops: Foo$"):
        load(calling("Foo"))


def test_a_long_reversed_graph_is_sorted():
    nodes = [helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(3000))]
    graph = load(model_of(nodes, {"v0": ("float32", [1])}, ["v3000"]))
    assert [node.name for node in graph.nodes] == [f"v{i + 1}" for i in range(3000)]


def test_another_engine_is_judged_through_a_branch_that_is_certain():
    graph = load(_model(f"{BY_DATA} {_if('positive', 'a = Abs(x)')}"))
    due = dues(graph, X, halves=False)["y"]
    assert due.compare(np.abs(X["x"])).mismatch is None
    assert due.compare(-X["x"]).mismatch
    assert dues(graph, {"x": np.float32([0.1, 0.2, -0.3])}, halves=True) == {}


def _broken_rules(runtime):
    case = GraphCase.of(_model(NESTED, "y, z"), X)
    observed = case.execute(Rig(runtime, lambda step: None))
    return {v.rule.name for v in case.judge(observed, runtime.device).violations}


def test_the_oracle_catches_a_stale_state_and_a_wrong_branch(monkeypatch):
    assert _broken_rules(runtime := Runtime()) == set()
    with monkeypatch.context() as patch:
        patch.setattr(planner, "branch_taken", lambda condition: "then_branch")
        assert _broken_rules(runtime) == {"wrong-branch"}
    feed, seen = plan.Plan._feed, set()

    def only_once(self, slot, value):
        if slot not in seen:
            feed(self, slot, value)
        seen.add(slot)

    monkeypatch.setattr(plan.Plan, "_feed", only_once)
    assert "value-changed" in _broken_rules(runtime)


def test_a_wrong_kernel_in_a_branch_in_a_loop_is_narrowed_to_its_node(tmp_path, monkeypatch):
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(plant(tmp_path, "elementwise", "a - b", "a + b")))
    onnx.save(_model(NESTED, "y, z"), path := tmp_path / "model.onnx")
    judged = ModelCase(str(path), X).execute(Rig(Runtime(), lambda step: None))
    assert [node.op_type for node in judged.narrowed.model().graph.node] == ["Sub"]
    (sub,) = (step for step in judged.steps if "Sub" in step.ops)
    assert sub.drift > 0.1


def test_another_engine_gets_each_node_of_a_body_once():
    engine = EngineRecord("any", "1")
    case = ThirdPartyCase.of(engine, _model(NESTED, "y, z"), X, False)
    alone = [step.model().graph.node[0].op_type for step in steps(case)]
    assert (case.subject, alone) == (
        "graph",
        ["Identity", "ReduceMax", "Greater", "Sub", "Mul", "Exp"],
    )
