"""Seeded damage to .tflite files. `python tests/tflite_fuzzing.py COUNT` tries more of it."""

import random
import sys
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tflite_cases import CASES

from clproof.reference import ModelError
from clproof.reference.evaluation import run_graph
from clproof.reference.loading import load
from clproof.reference.readers.tflite.conversion import CONVERTERS
from clproof.regressions.tflite_files import feeds_of, written

_NUMBERS = [0, 1, 2, 3, 5, 64, -1, -2, -5, 2**31 - 1, -(2**31)]
_TYPES = ["float32", "float16", "int32", "int64", "int8", "uint8", "bool", "int4", "complex64"]


def _damaged_bytes(choose, contents):
    data = bytearray(contents)
    for _ in range(choose.randint(1, 3)):
        at = choose.randrange(8, len(data) - 4)
        if choose.random() < 0.5:
            data[at] = choose.randrange(256)
        else:
            data[at & ~3 : (at & ~3) + 4] = np.int32(choose.choice(_NUMBERS)).tobytes()
    return bytes(data)


def _damaged_tensor(choose, x):
    lengths = [choose.randint(0, 3) for _ in range(choose.randint(0, 5))]
    changes = [{"shape": tuple(lengths)}, {"dtype": choose.choice(_TYPES)}]
    changes.append(
        {"scale": choose.choice([(), 0.5, np.nan, [1, 2]]), "axis": choose.randint(0, 3)}
    )
    if x.data is not None and x.data.dtype == np.int32:
        numbers = np.int32(choose.choices(_NUMBERS, k=x.data.size))
        changes += [{"data": numbers.reshape(x.data.shape)}] * 3
    return replace(x, **choose.choice(changes))


def _damaged_graph(choose, graph):
    """It stays a sound FlatBuffer, so that the damage reaches the converters."""
    at = choose.randrange(len(graph.operators))
    operator, tensors = graph.operators[at], [x for y in graph.operators for x in y.inputs if x]
    inputs, options, kind = list(operator.inputs), dict(operator.options), operator.kind
    way = choose.randrange(5)
    if way == 0 and not options:
        kind = choose.choice(sorted(CONVERTERS))
    elif way == 1 and inputs:
        inputs[choose.randrange(len(inputs))] = choose.choice([None, *tensors, *operator.outputs])
    elif way == 2 and (whole := [name for name, x in options.items() if type(x) is int]):
        options[choose.choice(whole)] = choose.choice([0, 1, 2, 3, 5, 64, -1, -5])
    operators = list(graph.operators)
    operators[at] = replace(operator, kind=kind, inputs=inputs, options=options)
    old = choose.choice([*tensors, *graph.outputs]) if way > 2 and tensors else None
    new = old and _damaged_tensor(choose, old)

    def swapped(tensors):
        return [new if x is old else x for x in tensors]

    operators = [
        replace(x, inputs=swapped(x.inputs), outputs=swapped(x.outputs)) for x in operators
    ]
    return replace(
        graph, inputs=swapped(graph.inputs), outputs=swapped(graph.outputs), operators=operators
    )


def fuzz(seeds):
    """How each file ended. Anything but a ModelError is raised."""
    endings, names = Counter(), list(CASES)
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*keeps a state")
        for seed in seeds:
            choose, path = random.Random(seed), Path(folder, "model.tflite")
            name = choose.choice(names)
            main, *others = choose.choice(list(CASES[name].forms()))[1]
            if seed % 2:
                path.write_bytes(_damaged_bytes(choose, written(main, *others)))
            else:
                path.write_bytes(written(main := _damaged_graph(choose, main), *others))
            stage = "refused"
            try:
                graph, stage = load(path), "refused in the run"
                # A damaged loop runs to its limit, which takes seconds.
                if not name.startswith("WHILE"):
                    run_graph(graph, feeds_of(main))
                stage = "ran"
            except ModelError:
                pass
            except Exception as error:
                error.add_note(f"seed {seed}, from {name}")
                raise
            endings[stage] += 1
    return endings


if __name__ == "__main__":
    print(fuzz(range(int(sys.argv[1]))))
