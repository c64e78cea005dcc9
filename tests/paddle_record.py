"""What Paddle saved and computed for `paddle_cases.py`, for tests that run without Paddle.

`python tests/paddle_record.py`, with Paddle 3 installed, makes the record anew.
"""

import os
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from clproof.reference.files import read_file
from support import go_without

HERE = Path(__file__).parent
RECORD = HERE / "paddle_record.tar.xz"
# Paddle 3 can write few ops into a .pdmodel. This release wrote many of those that are published.
_PADDLE_2 = "paddlepaddle==2.6.2"
# As .json, these have ops that only a translation gives.
_TRANSLATED = """affine_channel-NCHW dequantize_abs_max dequantize_linear-1-8 fake-dequantize
fake-dequantize-channels fake-range_abs_max if-else increment lists lookup_table lrn matmul-old mul
observer partial_concat partial_sum reverse shape while"""


def run_paddle(form, script, *arguments):
    """Run one of the scripts here, under the Paddle that writes this form."""
    environment = dict(os.environ)
    if form == "pdmodel":
        environment["PYTHONPATH"] = os.pathsep.join([str(_paddle_2()), *sys.path])
    command = [sys.executable, HERE / script, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]


def _paddle_2():
    folder = user_cache_path("clproof-tests", ensure_exists=True) / _PADDLE_2
    with FileLock(f"{folder}.lock"):
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        needs = [_PADDLE_2, "astor", "decorator"]
        if not folder.exists() and subprocess.run([*install, folder, *needs]).returncode:
            go_without(_PADDLE_2, "It needs Python 3.12 or older, and a package index.")
    return folder


def export_cases(folder):
    for form in ("pdmodel", "json"):
        (folder / form).mkdir()
        run_paddle(form, "paddle_exports.py", folder / form)
    old = [folder / "pdmodel" / f"{name}.pdmodel" for name in _TRANSLATED.split()]
    run_paddle("json", "paddle_exports.py", folder / "json", *old)
    return programs_in(folder)


def unpack(folder):
    with tarfile.open(RECORD) as archive:
        archive.extractall(folder, filter="data")
    return programs_in(folder)


def programs_in(folder):
    return [path.with_suffix(f".{path.parent.name}") for path in sorted(folder.glob("*/*.npz"))]


def recorded(program, side):
    """Paddle's inputs ("in") or outputs ("out"), by name or by place."""
    with np.load(program.with_suffix(".npz")) as arrays:
        return {key.partition(":")[2]: arrays[key] for key in arrays if key.startswith(f"{side}:")}


def assert_agrees(program, run, tolerance=2e-5):
    """`run` takes a model and its feeds. The tolerance is a share of the largest element."""
    model, given, expected = read_file(program), recorded(program, "in"), recorded(program, "out")
    outputs = run(model, {x.name: given[x.name] for x in model.graph.input})
    if "0" not in expected:
        assert list(outputs) == list(expected)
    for (name, got), due in zip(outputs.items(), expected.values(), strict=True):
        share = {"f": tolerance, "e": 1e-3, "d": tolerance}.get(due.dtype.char, 0)
        slack = share * np.abs(due[np.isfinite(due)], dtype=float).max(initial=0)
        said = f"{program.name}, output {name}"
        assert (got.dtype, got.shape) == (due.dtype, due.shape), said
        if share:
            np.testing.assert_allclose(got, due, rtol=0, atol=slack, err_msg=said)
        else:
            np.testing.assert_array_equal(got, due, err_msg=said)


def disagreements(programs, run):
    found = []
    for program in programs:
        try:
            assert_agrees(program, run)
        except (AssertionError, ValueError) as error:
            found.append(f"{program.name}: {error}")
    return found


def _anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary, tarfile.open(RECORD, "w:xz") as new:
        export_cases(Path(temporary))
        new.add(temporary, ".", filter=_anonymous)
