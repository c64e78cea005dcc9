"""The smoke profile, and the order of a run's tests."""

import re

from clproof.harness.core.shares import likeliest_first, smoke_shares
from support import clproof, plant, results_in


def test_it_has_just_the_tests_of_its_file(tmp_path):
    listing = "--", "--collect-only", "-qq", "-n0", "--verbosity=-1"
    done = clproof("run", "--device", "bundled", "--profile", "smoke", *listing, cwd=tmp_path)
    found = re.findall(r"^conformance/test_([a-z]+)\w*\.py::test_(.*)$", done.stdout, re.MULTILINE)
    assert {f"{suite}/{test}" for suite, test in found} == smoke_shares().keys()


def test_a_test_gets_its_share_and_finds_what_the_quick_profile_finds(tmp_path):
    planted = {"CLPROOF_KERNEL_DIR": plant(tmp_path / "kernels", "elementwise", "erf(a)", "-a")}
    chosen = "--device", "bundled", "--seed", 1, "-n", 1
    chosen += "-k", "generated[Erf-fp16-buffer] or function[divide-float] or function[fabs-float]"
    ran = {}
    for profile in ("smoke", "quick"):
        done = clproof("run", *chosen, "--profile", profile, cwd=tmp_path, **planted)
        assert done.returncode == 1, done.stdout
        ran[profile] = results_in(tmp_path)
    smoke, quick = ({test.name: test.cases for test in ran[p].tests} for p in ("smoke", "quick"))
    assert len(smoke) == 2
    assert all(cases <= smoke_shares()[name] < quick[name] for name, cases in smoke.items())
    assert list(quick)[-1] == "math/function[fabs-float]"
    assert ran["smoke"].findings().keys() == ran["quick"].findings().keys()


def test_each_workers_stretch_starts_with_its_likeliest_tests():
    first, second = list(smoke_shares())[:2]
    names = ["a", first, "b", "c", second, "d", "e"]
    tests = list(zip(names, names, strict=True))
    assert likeliest_first(tests, 1) == [first, second, "a", "b", "c", "d", "e"]
    assert likeliest_first(tests, 2) == [first, "a", "b", second, "c", "d", "e"]
    assert sorted(likeliest_first(tests, 9)) == sorted(names)
