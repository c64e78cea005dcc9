"""Modifiers go around any case and around each other, and are saved with it."""

import json
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from clproof.harness.cases.adapting import Unfit, whole
from clproof.harness.cases.limited import LimitedCase
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.cases.runtime.variant import VariantCase
from clproof.harness.cases.simulated import SimulatedCase
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case
from clproof.harness.core.errors import InputError
from clproof.harness.core.settings import PROFILES
from clproof.harness.core.wrapper import Wrapper, innermost
from clproof.harness.results.record import EngineRecord
from clproof.harness.saved import case_files, fingerprint, load_cases
from clproof.harness.search.reducer import reduce_case
from clproof.harness.search.search import Search
from planting import needs_oclgrind
from support import plant

RELEASED = Path(__file__).parent / "formats" / "64e267a" / "cases"
LIMITS = {"MAX_WORK_GROUP_SIZE": 16}
RELU = OpCase("Relu", 14, [Input(np.float32([-1, 2, 3]))])
ENGINE = EngineRecord("another", "1")


def _released(name):
    return load_cases(RELEASED / name)[-1]


def _saved(folder, case):
    for name, content in case_files([case]).items():
        (folder / name).write_bytes(content)
    return json.loads((folder / "case.json").read_text())


def _kinds(case):
    return [case.__struct_config__.tag, *(_kinds(case.case) if isinstance(case, Wrapper) else ())]


def test_a_wrapper_passes_on_all_that_a_case_has():
    assert {name for name in vars(Case) if not name.startswith("_")} <= set(vars(Wrapper))


@pytest.mark.parametrize("name", sorted(folder.name for folder in RELEASED.iterdir()))
def test_any_kind_of_case_can_be_modified_and_saved(tmp_path, name):
    case = _released(name)
    limited = LimitedCase(case, LIMITS)
    for trait in ("verdict", "timed_by_step", "survival", "shrunk_by_hypothesis"):
        assert getattr(limited, trait) == getattr(case, trait)
    assert limited.traits() == case.traits() | {"max_work_group_size"}
    nested = SimulatedCase(VariantCase(limited, "group-16"))
    assert _saved(tmp_path, nested)["format"] == 2
    assert fingerprint(*load_cases(tmp_path)) == fingerprint(nested)


@pytest.mark.parametrize(
    ("name", "kinds", "version"),
    [
        ("op", "op", 1),
        ("variant", "variant op", 2),
        ("variant-graph", "variant graph", 2),
        ("limited", "limited op", 2),
        ("simulated-op", "simulated op", 1),
        ("simulated-in-images", "simulated in-images", 1),
        ("simulated-graph", "simulated graph", 1),
        ("simulated-variant", "simulated variant op", 2),
        ("simulated-variant-graph", "simulated variant graph", 2),
    ],
)
def test_a_released_case_opens_and_keeps_its_format_if_it_can(tmp_path, name, kinds, version):
    case = _released(name)
    saved = _saved(tmp_path, case)
    assert (_kinds(case), saved["format"]) == (kinds.split(), version)
    assert (saved == json.loads((RELEASED / name / "case.json").read_text())) == (version == 1)


def _limited(case, _=None):
    return {"kind": "limited", "case": case}


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (_limited(None), "Expected `object`"),
        (_limited({}), "missing required field `kind`"),
        (_limited({"kind": "Wrapper"}), "Invalid value 'Wrapper'"),
        (_limited({"kind": "smoke", "more": 1}), "unknown field `more`"),
        ({"kind": "smoke", "case": {"kind": "smoke"}}, "unknown field `case`"),
        ({"kind": "variant", "case": {"kind": "smoke"}, "variant": "no"}, "no variant 'no'"),
        ({"kind": []}, "Expected `str`"),
        (reduce(_limited, range(9), {"kind": "smoke"}), "more than 8 modifiers"),
    ],
)
def test_a_damaged_modifier_is_refused(tmp_path, case, message):
    (tmp_path / "case.json").write_text(json.dumps({"format": 2, "cases": [case]}))
    with pytest.raises(InputError, match=f"is not a saved case: .*{message}"):
        load_cases(tmp_path)


def test_names_and_packs_are_as_released():
    cases = [_released(name) for name in ("variant", "variant-graph", "limited", "simulated-op")]
    variants = [case.place(Breadcrumbs())[1] for case in cases]
    assert variants == ["fp32-group-16", "fp32-buffer", "fp32", "fp32"]
    assert [case.portable() is case for case in cases] == [False, True, False, False]


def test_a_case_keeps_its_modifiers_when_it_is_reduced_or_unguarded():
    pixel = _released("pixel")
    smallest = reduce_case(LimitedCase(pixel, LIMITS), lambda case: case.limits == LIMITS)
    assert fingerprint(smallest.case) == fingerprint(reduce_case(pixel, lambda case: True))
    assert fingerprint(smallest.case) != fingerprint(pixel)
    bare = LimitedCase(VariantCase(RELU, "group-16"), LIMITS).unguarded()
    assert (_kinds(bare), innermost(bare).guarding) == (["limited", "variant", "op"], "exact")
    assert bare.unguarded() is bare


def test_another_engine_gets_the_model_alone():
    (adapted,) = whole(LimitedCase(VariantCase(RELU, "group-16"), LIMITS), ENGINE)
    assert fingerprint(adapted) == fingerprint(*whole(RELU, ENGINE))
    assert _kinds(*whole(LimitedCase(adapted, LIMITS), None)) == ["limited", "graph"]
    with pytest.raises(Unfit):
        whole(LimitedCase(SimulatedCase(RELU), LIMITS), ENGINE)


def test_a_modifier_does_not_make_a_fixed_case_count_as_shrunk(tmp_path, monkeypatch, supervisor):
    plant(tmp_path, "product_tiles", "put(&total,", "total += 1, put(&total,")
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(tmp_path))
    product = OpCase("MatMul", 22, [Input(np.ones((3, 3), np.float32))] * 2)
    search = Search(supervisor, PROFILES["quick"], lambda outcome: None)
    search.check([VariantCase(product, "product-32x32x4")])
    assert [fault.shrinking for faults in search.faults() for fault in faults] == ["a fixed case"]


@needs_oclgrind
def test_a_variant_runs_under_narrow_limits_under_oclgrind(supervisor):
    limited = LimitedCase(VariantCase(RELU, "group-16"), LIMITS)
    outcome = supervisor.run(SimulatedCase(limited))
    assert (outcome.unsupported, outcome.failures, outcome.judgement.judged) == ("", {}, 1)
    too_narrow = replace(limited, limits={"MAX_WORK_GROUP_SIZE": 8})
    assert "can run as group-16" in supervisor.run(SimulatedCase(too_narrow)).unsupported
