"""Each replay is labelled and listed, and one of each kind goes red when its mistake is planted."""

import re
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

from clproof.harness.core.suites import package_folder
from clproof.kernels import OVERLAY_VARIABLE
from clproof.regressions import test_paddle_lite_9556 as vocoder
from support import plant, plant_in_python

REPLAYS = {
    path.stem.removeprefix("test_"): path.read_text(encoding="utf-8")
    for path in package_folder("regressions").glob("test_*.py")
}
_THROUGH_HALF = """{
    ushort bits;
    vstore_half(total, 0, (half *)&bits);
    return vload_half(0, (half *)&bits) / length;
}"""
_NEEDS_HALVES = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
constant half TWO = 2;
"""
# For a replay: a file, its text, the mistake that replaces it, and the rule that must then break.
MISTAKES = {
    "paddle_lite_4281": (
        "engine/ops/conv",
        "offsets = _taps(window) * window.dilations -",
        "offsets = _taps(window) -",
        "wrong-value",
    ),
    "litert_9249": ("reduction", "return total / length;", _THROUGH_HALF, "wrong-value"),
    "paddle_lite_4413": (
        "engine/planning/reuse",
        "(image_size(spare.shape), spare.storage) == (image_size(slot.shape), slot.storage)",
        "spare.nbytes >= slot.nbytes",
        "CL_INVALID_VALUE",
    ),
    "clvk_284": (
        "engine/opencl/driver",
        '"WriteImage", order, image, _blocks(order), *box,',
        '"WriteImage", order, image, _blocks(order), *box[:2], box[2] or 4 * image.size[0], 0,',
        "wrong-bytes",
    ),
    "mnn_85": ("engine/launch/images", "height <= highest", "True", "CL_INVALID_IMAGE_SIZE"),
    "tinygrad_4206": (
        "common",
        "#define JOIN_TOKENS",
        f"{_NEEDS_HALVES}#define JOIN_TOKENS",
        "CL_BUILD_PROGRAM_FAILURE",
    ),
    "compute_runtime_125": (
        "engine/opencl/programs",
        ", driver_version]",
        "]",
        "stale-binary",
    ),
    "clblast_381": (
        "engine/launch/gemm",
        "-(-p.size[1] // width)",
        "(p.size[1] // width)",
        "unwritten",
    ),
    "clpeak_89": (
        "engine/devices/discovery",
        "(error, *self.problems)",
        "[error]",
        "cause-unnamed",
    ),
    "openvino_36831": (
        "engine/planning/executor",
        "(name, x.shape, None)",
        "(name, x.size, None)",
        "value-changed",
    ),
    "litert_8979": ("engine/ops/quantized_products", "zero=a_zero", "zero=None", "wrong-value"),
}


@pytest.fixture
def planted(tmp_path, monkeypatch, supervisor):
    """The supervisor's child starts later, and so gets the mistakes."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv(OVERLAY_VARIABLE, str(tmp_path))
    return lambda file, *change: (plant_in_python if "/" in file else plant)(
        tmp_path, file, *change
    )


def _first_failures(supervisor, replay, *arguments):
    cases = []
    replay(SimpleNamespace(check=cases.extend, device=supervisor.device), *arguments)
    failures = next(filter(None, (supervisor.run(case).failures for case in cases)), {})
    return {signature.rule: failure.verdict for signature, failure in failures.items()}


def _kinds(names):
    return {kind for name in names for kind in re.findall(r"^Kind.*: (\w+)", REPLAYS[name], re.M)}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_replay_goes_red_with_its_mistake(supervisor, planted, name):
    *mistake, rule = MISTAKES[name]
    planted(*mistake)
    replay = getattr(import_module(f"clproof.regressions.test_{name}"), f"test_{name}")
    assert rule in _first_failures(supervisor, replay)


def test_every_kind_has_a_planted_mistake():
    assert _kinds(MISTAKES) == _kinds(REPLAYS)


def test_a_weight_on_the_host_as_a_copys_source_is_the_engines_fault(supervisor, planted):
    planted("engine/planning/plan", "copy(source, ", "copy(step.arguments[0].data, ")
    failures = _first_failures(supervisor, vocoder.test_vocoder_constant_first, "Unsqueeze")
    assert failures == {"bad-handle": "engine"}


def test_a_bad_source_that_reaches_the_driver(supervisor, planted):
    planted("engine/opencl/layers", "for at in function.objects:", "for at in ():")
    failures = _first_failures(supervisor, vocoder.test_vocoder_bad_source, "host")
    assert failures == {"bad-handle": "engine"}


def test_each_report_is_in_the_manual_and_no_two_tests_share_a_name():
    manual = Path(__file__).parents[1].joinpath("docs/suites/regressions.md").read_text("utf-8")
    sources = [url for text in REPLAYS.values() for url in re.findall(r"Source: (http\S+)", text)]
    assert len(sources) >= 40
    assert [url for url in sources if f"({url})" not in manual] == []
    names = [
        name for text in REPLAYS.values() for name in re.findall(r"^def (test\w+)", text, re.M)
    ]
    assert len(names) == len(set(names))
