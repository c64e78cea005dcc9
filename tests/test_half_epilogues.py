"""What `fp16-native` fuses, and the bound of it. slow_half_epilogues.py has real halves."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from clproof.engine.launch.runtime import Runtime
from clproof.engine.planning.allowance import Allowance
from clproof.harness.oracle.drift import Shadow
from clproof.reference.arithmetic import Arithmetic, round_down, round_up
from clproof.reference.loading import load
from clproof.reference.oracle import compare
from half_epilogues import CONSTANTS, LINKS, X, model, run

HALVES = Arithmetic(half=True)
# Whole numbers, so that a convolution's sums are exact.
WHOLE = np.random.default_rng(0).integers(-3000, 3000, (8, 5, 32, 32)).astype(np.float16)
SUMS = np.repeat(WHOLE.astype(np.float32).sum(1, keepdims=True), 5, 1)


@pytest.fixture(scope="module")
def runtime():
    """It claims halves and computes them in float, as cl_khr_fp16 allows."""
    runtime = Runtime()
    runtime.device = replace(runtime.device, half_arithmetic=HALVES)
    runtime.asked, build = [], runtime.programs.kernel

    def in_floats(file, name, options):
        runtime.asked.append(options)
        return build(file, name, options.replace("-DNATIVE_HALF=1", ""))

    runtime.programs.kernel = in_floats
    return runtime


@pytest.mark.parametrize("links", LINKS)
def test_every_link_is_fused(runtime, links):
    runtime.asked.clear()
    (snapshot,), broken = run(runtime, f"a Conv x w; {links}")
    assert (len(snapshot.placement.nodes), broken) == (links.count(";") + 2, set())
    assert "-DHALF_EPILOGUE=1" in runtime.asked[-1]


@pytest.mark.parametrize(
    ("text", "precision"), [("y Conv x w", "fp16-native"), ("a Conv x w; y Relu a", "fp16")]
)
def test_no_other_kernel_has_an_epilogue_in_halves(runtime, text, precision):
    runtime.asked.clear()
    run(runtime, text, precision=precision)
    assert "FUSED" in runtime.asked[-1]
    assert "HALF_EPILOGUE" not in runtime.asked[-1]


@pytest.mark.parametrize(("precision", "named"), [("fp16", False), ("fp16-native", True)])
def test_an_overflow_between_the_links_is_named(runtime, precision, named):
    text = "a Conv x w; b Mul a 60000; y Clip b -1 1"
    (snapshot,), _ = run(runtime, text, precision=precision)
    _, overflow = Shadow(load(model(text)), {"x": X}).step(snapshot)
    assert overflow.startswith("the result of Mul node 'b' reaches") == named == bool(overflow)


def _allows(links, y, x=WHOLE, precision="fp16-native", halves=HALVES):
    device = SimpleNamespace(arithmetic=Arithmetic(), half_arithmetic=halves)
    nodes = load(model(f"a Conv x ones; {links}")).nodes
    allowed = Allowance(device, precision).results(nodes, {**CONSTANTS, "x": x}, ())["y"]
    comparison = compare(y.astype(np.float16), allowed, np.dtype(np.float16))
    assert not comparison.unjudged
    return not comparison.mismatch


def _truncated(values):
    down, up = round_down(values, np.float16), round_up(values, np.float16)
    return np.where(values > 0, down, up).astype(np.float16)


def test_the_bound_follows_the_rounding_that_the_device_claims():
    links, factor = "b Mul a 0.3; y Sub b 2048", np.float16(0.3)
    nearest = SUMS.astype(np.float16) * factor - np.float16(2048)
    truncated = _truncated(SUMS) * factor - np.float16(2048)
    assert _allows(links, nearest)
    assert not _allows(links, nearest, precision="fp16")
    assert not _allows(links, truncated)
    assert _allows(links, truncated, halves=replace(HALVES, rounds_to_nearest=False))


def test_halves_may_be_only_stored_even_where_terms_cancel():
    small = SUMS / np.float32(1 << 24)
    kept = small + np.float32(2048) - np.float32(2048)
    assert (kept > small).any()
    assert _allows("b Add a 2048; y Sub b 2048", kept, (WHOLE / np.float64(1 << 24)).astype("f2"))


def test_a_batch_normalisations_factor_is_made_in_float_and_rounded_once():
    scale, bias, mean, variance = (
        CONSTANTS[name].reshape(5, 1, 1) for name in ("scale", "bias", "mean", "variance")
    )
    x = WHOLE / np.float16(128)

    def normalised(dtype):
        with np.errstate(over="ignore"):
            factor = scale.astype(dtype) / np.sqrt(variance.astype(dtype) + dtype(1e-5))
        centred = (SUMS / 128).astype(np.float16) - mean.astype(np.float16)
        return centred * factor.astype(np.float16) + bias.astype(np.float16)

    assert _allows(LINKS[-1], normalised(np.float32), x)
    assert not _allows(LINKS[-1], normalised(np.float16), x)
