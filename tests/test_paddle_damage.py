"""A Paddle model that is damaged, or made to be costly, is refused before the cost is paid."""

import json
import os
import resource
import subprocess
import sys

import numpy as np
import pytest
from paddle_fuzzing import fuzz
from paddle_record import unpack

from clproof.reference import ModelError
from clproof.reference.loading import load
from clproof.reference.readers.paddle.messages import MESSAGES
from clproof.regressions.paddle_models import Network, op_bytes, weight_bytes

_LOAD_EACH = """
import sys
from clproof.reference.loading import load
for path in sys.argv[1:]:
    try:
        print("loaded", len(load(path).nodes))
    except ValueError as error:
        print(str(error)[-300:])
"""
_TYPE = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [2], "NCHW", [], 0]}


def _weighted():
    net = Network("small", (1, 2, 3, 4))
    net.conv("conv2d", net.signs(3, 2, 1, 1), net.signs(3))
    return net


def _op(tag, read, made, name=None, **more):
    return {
        "#": tag,
        "A": [{"N": "name", "AT": {"#": "0.a_str", "D": name}}] if name else [],
        "I": [{"%": number} for number in read],
        "O": [{"%": number, "TT": _TYPE} for number in made],
        **more,
    }


def _region(*ops):
    return {"blocks": [{"args": [], "ops": ops}]}


def _json(*ops, version=1):
    ops = [_op("1.data", [], [1], "x"), *ops, _op("1.fetch", [1], [], "y")]
    header = {"magic": "pir", "version": version}
    return json.dumps({"base_code": header, "program": {"regions": [_region(*ops)]}}).encode()


def _running(block):
    return op_bytes("while", {"Condition": "x"}, {}, sub_block=block)


def _pdmodel(ops, *blocks):
    net = Network("small", (2,))
    net.ops = ops
    return net.program(*blocks)


def _nested(depth):
    op = _op("1.relu", [1], [2])
    for _ in range(depth):
        op = _op("1.if", [1], [], regions=[_region(op)])
    return op


@pytest.mark.parametrize("part", ["inference.pdmodel", "inference.pdiparams", "m.json"])
def test_a_file_that_is_cut_anywhere_is_refused(tmp_path, part):
    _weighted().save(tmp_path)
    (tmp_path / "m.json").write_bytes(_json(_op("1.relu", [1], [2])))
    path = tmp_path / part
    contents = path.read_bytes()
    assert load(path).outputs
    for length in range(1, len(contents), 3):
        path.write_bytes(contents[:length])
        with pytest.raises(ModelError, match="cut short"):
            load(path)


def _relu(x, y):
    return op_bytes("relu", {"X": x}, {"Out": y})


@pytest.mark.parametrize(
    ("suffix", "contents", "message"),
    [
        ("pdmodel", _pdmodel([_relu("a", "b"), _relu("b", "a")]), "'a' is read before.*cyclic"),
        ("pdmodel", _pdmodel([_running(1)], [_running(1)]), "block 1 runs itself"),
        ("pdmodel", _pdmodel([_running(0)]), "block 0 runs itself"),
        ("pdmodel", _pdmodel([_running(1)] * 2, []), "belongs to two ops"),
        ("pdmodel", _pdmodel([_running(7)]), "block 7, which is missing"),
        ("pdmodel", _pdmodel([_running(1)], [_relu("x", "y")]), "never changes its condition"),
        ("pdmodel", _pdmodel([_running(1)], *([_running(n)] for n in range(2, 30))), "16 levels"),
        ("pdmodel", _pdmodel([op_bytes("relu", {}, {"Out": "y"})]), "relu node 'y': it has no x"),
        ("pdmodel", _pdmodel([op_bytes("elu", {"X": "x"}, {}, alpha="a")]), "alpha does not fit"),
        (
            "json",
            _json(_op("1.relu", [3], [2]), _op("1.relu", [2], [3])),
            "relu%2 reads %3.*cyclic",
        ),
        ("json", _json(_op("1.relu", [1], [1])), "%1 is made twice"),
        ("json", _json(_nested(17)), "16 levels"),
        ("json", _json(version=5), "version 5 of Paddle's format"),
        ("json", b'{"program": ' + b"[" * 100_000, "nests too deeply"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_fault_is_named(tmp_path, suffix, contents, message):
    (path := tmp_path / f"m.{suffix}").write_bytes(contents)
    with pytest.raises(ModelError, match=message):
        load(path)


def test_weights_that_are_not_the_programs_are_named(tmp_path):
    net = _weighted()
    path, weights = net.save(tmp_path), tmp_path / "inference.pdiparams"
    for contents, message in [
        (
            weight_bytes({"a": np.zeros(5, "f")}),
            "another model's weights: 'conv2d_0.Filter' is 3x2",
        ),
        (weight_bytes(net.weights | {"z": np.zeros(1, "f")}), "more weights than the program has"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ]:
        weights.write_bytes(contents)
        with pytest.raises(ModelError, match=message):
            load(path)
    weights.unlink()
    with pytest.raises(ModelError, match=r"its weights are missing.*inference\.pdiparams"):
        load(path)


@pytest.mark.parametrize("name", ["../w", "{outside}/w", "a\0b"])
def test_a_weights_name_cannot_lead_out_of_the_folder(tmp_path, name):
    net, name = Network("small", (2,)), name.format(outside=tmp_path)
    net.weights[name], net.variables[name] = np.zeros(2, "f"), ("float32", (2,))
    (tmp_path / "w").write_bytes(weight_bytes(net.weights))
    (path := tmp_path / "inside" / "__model__").parent.mkdir()
    path.write_bytes(net.program())
    with pytest.raises(ModelError, match="cannot be a file in the model's folder"):
        load(path)


def test_files_that_stand_for_much_are_refused_under_a_memory_cap(tmp_path):
    def of_ops(ops):
        block = MESSAGES["Block"](ops=ops).SerializeToString()
        return MESSAGES["Program"](blocks=[block]).SerializeToString()

    doubling = [_op("0.combine", [n, n], [n + 1]) for n in range(1, 60)]
    huge = op_bytes("fill_constant", {}, {"Out": "x2"}, shape=[2**20] * 3, value=0.0, dtype=5)
    vast = MESSAGES["Tensor"](element=5, dims=[2**15, 2**15]).SerializeToString()
    long = Network("small", (2,))
    long.feed("n" * 2**20, np.zeros(1))
    files = {
        "ops.pdmodel": (of_ops([b""] * 300_000), "200,000 ops"),
        "fields.pdmodel": (of_ops([b"\x1a\x01a" + b'"\0' * 10**6]), "1,000 slots and attributes"),
        "doubling.json": (_json(*doubling), "1,000,000 variables"),
        "huge.pdmodel": (_pdmodel([huge]), "past the limit of 1,073,741,824 elements"),
        "names.pdmodel": (long.program(), "256 characters"),
        "vast.pdmodel": (_weighted().program(), "cut short"),
        "vast.pdiparams": (bytes(16) + len(vast).to_bytes(4, "little") + vast, "cut short"),
        "big.pdmodel": (129 << 20, "128 MiB"),
        "bigger.pdmodel": (1500 << 20, "more memory than the host has"),
        "biggest.json": (3 << 30, "2 GiB"),
        "sound.json": (_json(), "loaded"),
    }
    for name, (contents, _) in files.items():
        with (tmp_path / name).open("wb") as file:
            file.truncate(contents) if isinstance(contents, int) else file.write(contents)
    done = subprocess.run(
        [sys.executable, "-P", "-c", _LOAD_EACH, *(tmp_path / name for name in files)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    for line, (_, message) in zip(done.stdout.splitlines(), files.values(), strict=True):
        assert message in line


def test_damaged_files_run_or_are_refused(tmp_path):
    endings = fuzz(unpack(tmp_path), range(300))
    assert min(endings[each] for each in ("ran", "refused", "refused in the run")) > 10
