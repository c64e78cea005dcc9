"""A .tflite file that is damaged, or made to be costly, is refused before the cost is paid."""

import os
import resource
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from tflite_cases import CASES, c, model, sparse, t, w
from tflite_fuzzing import fuzz

from clproof.reference import ModelError
from clproof.reference.loading import load
from clproof.regressions.tflite_files import Table, Tensor, finished, through_reader, written

_LOAD_EACH = """
import sys
from clproof.reference.loading import load
for path in sys.argv[1:]:
    try:
        print(path, len(load(path).nodes))
    except ValueError as error:
        print(error)
"""


@pytest.mark.parametrize("by_offset", [False, True])
def test_a_file_that_is_cut_anywhere_is_refused(tmp_path, by_offset):
    x, y = t(4), t(4)
    contents = written(model([x], [y], ("ADD", [x, w(4)], [y])), by_offset=by_offset)
    (path := tmp_path / "m.tflite").write_bytes(contents)
    whole = load(path).constants
    for length in range(1, len(contents), 3):
        path.write_bytes(contents[:length])
        try:
            constants = load(path).constants
        except ModelError as error:
            said = str(error)
        else:
            # Only padding was cut.
            np.testing.assert_equal(constants, whole)
            continue
        assert "cut short" in said or "lacks the mark" in said


def _calling(*indices):
    test = t(dtype="bool")
    sides = dict(zip(("then_subgraph_index", "else_subgraph_index"), indices, strict=False))
    return model([test], [test], *([("IF", [test, test], [t(dtype="bool")], sides)] * bool(sides)))


def _alone(kind, *inputs):
    y = t()
    return [model([], [y], (kind, inputs, [y]))]


def _cycle():
    a, b = Tensor((1,), name="a"), t(1)
    return [model([], [b], ("NEG", [a], [b]), ("NEG", [b], [a]))]


@pytest.mark.parametrize(
    ("subgraphs", "message"),
    [
        (_cycle(), "'a' is read before anything has made it: the graph is cyclic"),
        ([_calling(1, 1), _calling(2, 2), _calling(1, 0)], "subgraph 1 calls itself"),
        ([_calling(1, 7), _calling()], "names subgraph 7, and has 2"),
        ([*(_calling(i + 1, 18) for i in range(18)), _calling()], "nest more than 16 deep"),
        (_alone("NEG", replace(w(3), shape=(4,))), "12 bytes, which do not fit its shape, 4"),
        (_alone("NEG", Tensor((1,), fields={"buffer": 9})), "names buffer 9"),
        (_alone("NEG", replace(w(1), shape=(1,) * 17)), "more than 16 axes"),
        (_alone("NEG", replace(w(1), dtype="string")), "tensors of string"),
        (_alone("DEQUANTIZE", c(np.int8([1, 2, 3]), scale=[1, 2])), "2 scales do not fit axis 0"),
        (_alone("DENSIFY", sparse((1, 2), w(1).data, [0, 1], [], 1, ([0, 1], [2]))), "damaged"),
        (_alone("CONV_2D", w(1, 2, 2, 1)), "CONV_2D node 'tensor0': it lacks input 1"),
    ],
)
def test_a_fault_is_named(subgraphs, message):
    with pytest.raises(ModelError, match=message):
        through_reader(*subgraphs)


def _repeating(operator, tensors, count, data=()):
    """One operator that stands `count` times, at four bytes each."""
    main = {"tensors": tensors, "operators": [Table("Operator", operator)] * count}
    return finished(Table("Model", {
        "version": 3, "operator_codes": [Table("OperatorCode", {"deprecated_builtin_code": 2})],
        "subgraphs": [Table("SubGraph", main | {"outputs": np.int32([0])})],
        "buffers": [Table("Buffer", {}), Table("Buffer", {"data": np.uint8(data)})],
    }))  # fmt: skip


def test_small_files_that_stand_for_much_are_refused_under_a_memory_cap(tmp_path):
    empty = sparse((2**15, 2**15), w(1).data, [0, 1], [], ([0, 0], []), ([0], []))
    shared = Table("Tensor", {"shape": np.int32([2**16]), "buffer": 1})
    named = Table("Tensor", {"name": "n" * 2**18})
    many = {"inputs": np.arange(20_000, dtype=np.int32), "outputs": np.int32([0])}
    long, y = Tensor((1,), name="n" * 2**18), t()
    unpacks = "unpacks to more than"
    files = [
        (written(*_alone("DENSIFY", empty)), unpacks),
        (written(*_alone("NEG", Tensor((2**31 - 1,) * 2, fields={"is_variable": True}))), "limit"),
        (written(*(_calling(i + 1, i + 1) for i in range(16)), _calling()), "50,000 operators"),
        (_repeating({}, [shared], 50_001), "50,000 operators"),
        (_repeating(many, [shared] * 20_000, 1, [0] * 2**18), unpacks),
        (_repeating(many, [named] * 20_000, 1), unpacks),
        (_repeating({"inputs": np.zeros(2**16, np.int32)}, [shared], 9_000), "inputs and outputs"),
        (written(model([long], [y], ("CONCATENATION", [long] * 9_000, [y]))), unpacks),
        (written(*CASES["ADD-1"].subgraphs), "tflite 1"),
    ]
    paths = [tmp_path / f"{i}.tflite" for i in range(len(files))]
    for path, (contents, _) in zip(paths, files, strict=True):
        path.write_bytes(contents)
    done = subprocess.run(
        [sys.executable, "-P", "-c", _LOAD_EACH, *paths],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    for line, (_, message) in zip(done.stdout.splitlines(), files, strict=True):
        assert message in line


def test_damaged_files_run_or_are_refused():
    endings = fuzz(range(300))
    assert min(endings[each] for each in ("ran", "refused", "refused in the run")) > 20
