"""Have Paddle save programs and run them: `python paddle_exports.py FOLDER [NAME...]`.

Paddle 3 gives .json, and Paddle 2 .pdmodel. Beside each, a .npz has the inputs and outputs.
For a NAME that is the path of such a .pdmodel, Paddle 3 translates that.
"""

import shutil
import sys
import traceback
from pathlib import Path

import numpy as np
import paddle


def record(prefix, inputs):
    """Run what was saved, and not what was meant."""
    executor = paddle.static.Executor(paddle.CPUPlace())
    program, _, fetched = paddle.static.load_inference_model(str(prefix), executor)
    outputs = executor.run(program, feed=inputs, fetch_list=fetched, return_numpy=False)
    named = {f"in:{name}": x for name, x in inputs.items()}
    np.savez(f"{prefix}.npz", **named, **{f"out:{at}": np.array(y) for at, y in enumerate(outputs)})


def export(prefix, function, given):
    main, startup = paddle.static.Program(), paddle.static.Program()
    inputs, variables = {}, []
    with paddle.static.program_guard(main, startup):
        for at, x in enumerate(given):
            array, open_axes = np.asarray(getattr(x, "array", x)), getattr(x, "axes", ())
            shape = [-1 if axis in open_axes else n for axis, n in enumerate(array.shape)]
            variables.append(paddle.static.data(f"x{at}", shape, array.dtype.name))
            inputs[f"x{at}"] = array
        results = paddle.utils.flatten(function(*variables))
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(startup)
        paddle.static.save_inference_model(str(prefix), variables, results, executor, program=main)
    record(prefix, inputs)


def translate(old, prefix):
    """Have Paddle 3 save a .pdmodel as .json. It writes some ops in no other way."""
    paddle.enable_static()
    with paddle.pir_utils.OldIrGuard():
        executor = paddle.static.Executor(paddle.CPUPlace())
        loaded, *_ = paddle.static.load_inference_model(str(old.with_suffix("")), executor)
    program, executor = paddle.pir.translate_to_pir(loaded.desc), paddle.static.Executor()
    ops = program.global_block().ops
    fed = [op.result(0) for op in ops if op.name() in ("pd_op.feed", "pd_op.data")]
    fetched = [op.operand_source(0) for op in ops if op.name() == "pd_op.fetch"]
    paddle.static.save_inference_model(str(prefix), fed, fetched, executor, program=program)


def main(folder, *names):
    paddle.enable_static()
    paddle.seed(0)
    # Paddle 2 would store the stack, with this machine's paths, in each op.
    traceback.extract_stack = list
    from paddle_cases import CASES

    failed = []
    for name in names or CASES:
        try:
            with paddle.static.scope_guard(paddle.static.Scope()):
                if name in CASES:
                    export(Path(folder, name), *CASES[name])
                else:
                    prefix = Path(folder, f"translated-{Path(name).stem}")
                    translate(Path(name), prefix)
                    shutil.copy(Path(name).with_suffix(".npz"), f"{prefix}.npz")
        except Exception:
            failed.append(f"{name}: {traceback.format_exc(-1)[-400:]}")
    return "\n".join(failed) or None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
