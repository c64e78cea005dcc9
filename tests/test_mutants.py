"""The mutation run tells a killed mutant from a survivor."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
# The folder is not installed.
sys.path.append(str(ROOT))

from mutants import kernel_rules  # noqa: E402
from mutants.bench import Probe, Ran  # noqa: E402
from mutants.catalog import catalog, sample  # noqa: E402
from mutants.hunting import Hunt  # noqa: E402
from mutants.mutant import edited  # noqa: E402
from mutants.peers import RULES, accepts  # noqa: E402
from mutants.results import read_reasons  # noqa: E402


def named(file, change):
    return next(m.name for m in catalog() if m.file.endswith(file) and change in m.change)


def test_kills_are_told_from_survivors_and_a_false_claim_of_equivalence_fails(tmp_path):
    due = {
        named("einsum.cl", "sum «+= → =»"): "killed",
        named("einsum.cl", "narrowed(sum"): "killed",
        named("einsum.py", "«y.size, y → y, y.size»"): "not-counted",
        named("einsum.py", "«step.kept, step.summed → "): "killed",
        named("driver.py", "launch: size-short"): "killed",
        # Only more than two operands are widened, and floats stay as they are.
        named("einsum.py", "«len(others) > 1 → True»"): "survived",
        named("padding.cl", "offset «>= → >» diagonal"): "survived",
        named("layout.cl", "«offset += index % step.x * step.y → »"): "killed",
    }
    killed, *_ = due
    reasons = tmp_path / "survivors.toml"
    reasons.write_text(f'format = 1\n[mutants."{killed}"]\nkind = "same"\nwhy = "untrue"\n')
    command = [sys.executable, "-m", "mutants", "--all", *due, "--stage", "quick"]
    command += ["--stage", "smoke"]
    command += ["-k", "generated[Einsum-fp32", "--out", tmp_path, "--reasons", reasons]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    lines = (tmp_path / "results.jsonl").read_text().splitlines()
    results = list(map(json.loads, lines))
    trials = {result["mutant"]: result["trial"] for result in results if result["stage"] == "quick"}
    smoke = {result["mutant"]: result["trial"] for result in results if result["stage"] == "smoke"}
    assert smoke[named("einsum.cl", "narrowed(sum")]["verdict"] == "killed"
    widened = named("einsum.py", "«len(others) > 1 → True»")
    assert 0 < smoke[widened]["cases"] < trials[widened]["cases"]
    assert {name: trial["verdict"] for name, trial in trials.items()} == due
    assert trials[named("padding.cl", "offset «>= → >» diagonal")]["cases"] == 0
    assert trials[named("einsum.py", "«len(others) > 1 → True»")]["cases"] > 20
    assert trials[named("driver.py", "launch: size-short")]["finding"] == "unwritten"
    assert done.returncode == 1
    assert f"{killed} is listed as equivalent" in done.stderr
    assert done.stderr.count("survived unexplained") == 2

    with (tmp_path / "results.jsonl").open("r+") as file:
        file.truncate(len("\n".join(lines)) - 5)
    resumed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert resumed.stderr.count("smoke: ") == 1
    assert "quick: " not in resumed.stderr
    assert resumed.stdout == done.stdout


def test_a_mutant_that_cannot_be_imported_is_not_counted():
    name = named("packed_products.py", "range(«3 → 4»)")
    mutant = next(each for each in catalog() if each.name == name)
    ran = (probe := Probe(None, mutant)).ran
    probe.judge(probe.execute(SimpleNamespace(runtime=None)), None)
    assert (ran.finding, ran.builds) == ("error", False)


def test_nightly_goes_on_past_a_case_in_which_a_counted_mutant_is_ill_typed():
    outcomes = {"ill-typed": Ran(finding="error", builds=False), "wrong": Ran(finding="wrong")}
    bench = SimpleNamespace(
        supervisor=None,
        used=False,
        run=lambda probe, *_: outcomes[probe.case] if probe.mutant else Ran(),
    )
    test = SimpleNamespace(play=lambda _, __, visit: list(map(visit, outcomes)))
    corpus = SimpleNamespace(bench=bench, seed=1, tests={"t": test})
    trial = Hunt(corpus, catalog()[0], 60).nightly([], "t")
    assert (trial.verdict, trial.finding, trial.cases) == ("killed", "wrong", 2)


def test_a_change_to_one_file_draws_no_other_anew():
    everything = catalog()
    changed = [
        replace(m, name=m.name + "'") if m.file == "kernels/pool.cl" else m for m in everything
    ]
    first = set(sample(everything, 1))
    assert {m.file for m in first ^ set(sample(changed, 1))} == {"kernels/pool.cl"}
    assert len(first) > 300
    assert not first & set(sample(everything, 2))
    assert len({m.name for m in everything}) == len(everything)


def test_a_mutant_keeps_its_name_when_its_line_moves_and_comments_are_spared():
    text = "void f(int n) {\n    if (n < 4) barrier(0); // n < 4\n}\n"
    here, there = (edited("kernel", "f", t, kernel_rules.edits(t)) for t in (text, "\n\n" + text))
    assert [m.name for m in here] == [m.name for m in there]
    assert sorted(m.kind for m in here) == ["barrier", "bound", "guard", *["off-by-one"] * 3]


@pytest.mark.parametrize("rule", RULES)
def test_a_peers_rule_passes_a_rounding_and_fails_a_gross_error(rule):
    due = np.linspace(1, 2, 100, dtype=np.float32)
    assert accepts(rule, np.nextafter(due, np.float32(3)), due, "Conv", False)
    assert not accepts(rule, due * 2, due, "Conv", False)
    assert not accepts(rule, np.where(due > 1.5, np.nan, due), due, "Conv", False)


def test_the_reasons_can_be_read():
    reasons = read_reasons(ROOT / "mutants" / "survivors.toml")
    assert all(reason.why.endswith(".") for reason in reasons.values())
