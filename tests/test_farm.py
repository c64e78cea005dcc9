"""Runs that are killed, resumed, cut into shards, or spread over boards."""

import shutil
from pathlib import Path

import pytest

from boards import board
from clproof.harness.core.errors import InputError
from clproof.harness.plugin import shard_of
from clproof.harness.run.gateways import parse_remote
from clproof.harness.run.order import order_of
from support import clproof, junit_in, results_in

pytestmark = pytest.mark.xdist_group("farm")

FINDING = "ops-Relu-fp32-relu-wrong-value"
MISHAPS = {"PYTEST_PLUGINS": "mishaps", "MISHAP_FINDING_IN": "fingerprint"}
CHOSEN = ("--suite", "device", "-k", "fingerprint or language or minimums or base_alignment")


def _essence(results):
    return sorted((t.name, t.status, t.cases, t.judged) for t in results.tests)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A run that is killed in its last test, reported on, and resumed."""
    folder, killed = tmp_path_factory.mktemp("local"), tmp_path_factory.mktemp("killed")
    mishaps = {**MISHAPS, "PYTHONPATH": Path(__file__).parent}
    done = clproof("run", *CHOSEN, "-n", 1, cwd=folder, MISHAP="kill", MISHAP_AT=4, **mishaps)
    assert done.returncode == -9, done.stdout + done.stderr
    with (folder / "clproof-results/results.jsonl").open("ab") as file:
        file.write('{"record":"test","name":"é'.encode()[:-1])
    shutil.copytree(folder, killed, dirs_exist_ok=True)
    return killed, folder, clproof("run", "--resume", "-n", 1, cwd=folder, **mishaps)


def test_a_killed_run_gives_valid_junit_for_what_finished(local):
    done = clproof("report", "clproof-results", cwd=local[0])
    assert (done.returncode, "stopped after 3 of 4 tests" in done.stdout) == (130, True)
    cases = junit_in(local[0])
    assert (len(cases), cases["run-finished"].find("error") is not None) == (4, True)


def test_resuming_runs_the_rest_and_nothing_else(local):
    killed, folder, done = local
    assert (done.returncode, "resumed after 3 of 4 tests" in done.stdout) == (1, True), done.stderr
    before, after = results_in(killed), results_in(folder)
    assert (after.tests[:3], after.complete) == (before.tests, True)
    assert len({test.name for test in after.tests}) == len(after.tests) == 4
    assert {run.seed for run in after.runs} == {before.run.seed}
    assert (len(cases := junit_in(folder)), FINDING in cases) == (4, True)
    assert (folder / "clproof-results/findings" / FINDING / "case.json").exists()


@pytest.mark.parametrize(
    ("option", "flag"),
    [({"seed": 1}, "--seed"), ({"keyword": "x"}, "-k"), ({"baseline": "none"}, "--baseline none")],
)
def test_a_run_is_not_resumed_as_another(local, option, flag):
    with pytest.raises(InputError, match=f"differs in {flag}"):
        order_of({"resume": True, "out": str(local[0] / "clproof-results"), **option})


@pytest.mark.needs("ssh", "ssh-keygen", "sshd")
def test_two_boards_give_the_tests_of_a_local_run_although_one_is_lost(local, tmp_path):
    with (
        board(tmp_path / "steady", **MISHAPS) as steady,
        board(tmp_path / "doomed", **MISHAPS, MISHAP="power", MISHAP_AT=2) as doomed,
    ):
        remotes = ("--remote", steady, "--remote", doomed)
        done = clproof("run", *CHOSEN, *remotes, "-n", 1, cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    results = results_in(tmp_path)
    assert (_essence(results), results.complete) == (_essence(results_in(local[1])), True)
    assert sorted(results.run_of(test).remote for test in results.tests) == ["doomed"] + 3 * [
        "steady"
    ]
    assert "doomed, device embedded was lost" in done.stdout
    assert done.stdout.count(f"  found: {FINDING}: ") == 1
    assert junit_in(tmp_path)["stayed-up[doomed, device embedded]"].find("skipped") is not None
    home, there = (f / "clproof-results/findings" / FINDING for f in (tmp_path, local[1]))
    assert (home / "arrays.npz").read_bytes() == (there / "arrays.npz").read_bytes()
    ((_, finder),) = results.findings().values()
    assert f"Board:   {results.run_of(finder).remote}" in (home / "finding.txt").read_text()


@pytest.mark.parametrize("count", [1, 2, 3, 7, 64])
def test_shards_add_up_to_the_whole_whatever_defects_each_device_has(count):
    common = [f"ops/generated[Op{op}-fp{bits}]" for op in range(100) for bits in (16, 32)]
    known = [f"math/known[defect-{number}]" for number in range(9)]
    shards = [shard_of(common + known, number + 1, count) for number in range(count)]
    assert sorted(name for shard in shards for name in shard) == sorted(common + known)
    plain = [shard_of(common[::-1], number + 1, count) for number in range(count)]
    assert [set(shard) - set(known) for shard in shards] == [set(shard) for shard in plain]
    assert max(map(len, plain)) - min(map(len, plain)) <= 1


def test_a_shard_whose_budget_is_spent_starts_no_test_and_does_not_pass(local, tmp_path):
    done = clproof("run", *CHOSEN, "--shard", "2/2", "--budget", "0.01s", "-n", 1, cwd=tmp_path)
    assert (done.returncode, "2 tests left out for lack of time" in done.stdout) == (2, True)
    whole = [test.name for test in results_in(local[1]).tests]
    left = {test.name: test.status for test in results_in(tmp_path).tests}
    assert left == dict.fromkeys(shard_of(whole, 2, 2), "out-of-time")


def test_a_remote_is_a_host_or_a_specification_of_xdist():
    plain = parse_remote("me@board")
    assert (plain.name, plain.device, plain.workers) == ("me@board", "", None)
    assert "//python=python3" in plain.gateway
    assert "//ssh=me@board -oBatchMode=yes" in plain.gateway
    full = parse_remote("3*ssh=-p 2222 board//python=/opt/v/bin/python//device=Mali G610")
    assert (full.name, full.device, full.workers) == ("-p 2222 board", "Mali G610", 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "needs a value"), ("board//pyton=x", "'pyton' is none of"), ("board:22", "-p 2222")],
)
def test_a_mistyped_remote_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_remote(text)
