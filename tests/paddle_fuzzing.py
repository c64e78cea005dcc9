"""Seeded damage to Paddle models. `python tests/paddle_fuzzing.py COUNT` tries more of it."""

import json
import random
import shutil
import sys
import warnings
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from paddle_record import recorded, unpack

from clproof.reference import ModelError
from clproof.reference.evaluation import run_graph
from clproof.reference.loading import load
from clproof.reference.readers.paddle.messages import ATTRIBUTE_KINDS, MESSAGES
from clproof.reference.readers.paddle.ops import PIR_OPS, PROGRAM_DESC_OPS

_NUMBERS = [0, 1, 2, 3, 5, 64, -1, -2, -5, 2**31 - 1, -(2**31)]
_ODD = [
    None,
    "",
    "SAME",
    "NHWC",
    "int32",
    [],
    [[]],
    {},
    0.5,
    1e300,
    True,
    2**63,
    -(2**70),
    [1] * 70,
]
_CONTROL = ["if", "while", "conditional_block", "feed", "fetch", "data"]


def _damaged_bytes(choose, contents):
    data = bytearray(contents)
    for _ in range(choose.randint(1, 3)):
        at = choose.randrange(len(data))
        data[at : at + choose.choice([0, 1, 1, 1, 4])] = choose.randbytes(1)
    return bytes(data)


def _places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list) and key != "OA":
            yield from _places(value)


def _damaged_json(choose, contents):
    tree = json.loads(contents)
    places = list(_places(tree["program"]))
    numbers = [(holder, key) for holder, key in places if isinstance(holder[key], int | float)]
    ops = [holder for holder, key in places if key == "I"]
    (holder, key), (other, other_key) = choose.choice(places), choose.choice(places)
    match choose.randrange(7):
        case 0:
            del holder[key]
        case 1:
            holder[key] = choose.choice(_ODD)
        case 2:
            holder[key] = json.loads(json.dumps(other[other_key]))
        case 3:
            choose.choice(ops)["#"] = f"1.{choose.choice([*PIR_OPS, *_CONTROL * 9])}"
        case _:
            holder, key = choose.choice(numbers)
            holder[key] = choose.choice(_NUMBERS)
    return json.dumps(tree).encode()


def _edited(choose, items, kind, edit):
    """`items` are messages as bytes."""
    if items:
        at = choose.randrange(len(items))
        edit(message := MESSAGES[kind].FromString(items[at]))
        items[at] = message.SerializeToString()


def _damaged_program(choose, contents):
    def numbers():
        return choose.choices(_NUMBERS, k=choose.randrange(5))

    def attribute(each):
        each.int = each.long = each.float = each.block = choose.choice(_NUMBERS)
        each.ints[:] = each.longs[:] = each.floats[:] = numbers()
        each.bool = not each.bool
        if choose.random() < 0.2:
            each.kind = choose.randrange(len(ATTRIBUTE_KINDS))

    def variable(each):
        each.type.dense.tensor.dims[:] = numbers()
        each.type.dense.tensor.element = choose.choice([5, 5, 5, 0, 2, 4, 22, 23])

    def block(each):
        names = [MESSAGES["Variable"].FromString(x).name for x in each.variables] or [""]

        def slot(held):
            held.variables[:] = choose.choices(names, k=choose.randrange(3))

        def op(one):
            if (how := choose.randrange(6)) == 0:
                one.type = choose.choice([*PROGRAM_DESC_OPS, *_CONTROL * 9])
            elif how < 3:
                _edited(choose, one.inputs if how == 1 else one.outputs, "Slot", slot)
            else:
                _edited(choose, one.attributes, "Attribute", attribute)

        if choose.random() < 0.25:
            _edited(choose, each.variables, "Variable", variable)
        else:
            _edited(choose, each.ops, "Op", op)

    program = MESSAGES["Program"].FromString(contents)
    for _ in range(choose.randint(1, 3)):
        _edited(choose, program.blocks, "Block", block)
    return program.SerializeToString()


def _ending(choose, program, folder):
    path, weights = folder / program.name, program.with_suffix(".pdiparams")
    files = [Path(shutil.copy(file, folder)) for file in (program, weights) if file.exists()]
    damage = _damaged_json if path.suffix == ".json" else _damaged_program
    target, damage = (path, damage) if choose.random() < 0.8 else (files[-1], _damaged_bytes)
    target.write_bytes(damage(choose, target.read_bytes()))
    try:
        graph = load(path)
    except ModelError:
        return "refused"
    try:
        run_graph(graph, {k: x for k, x in recorded(program, "in").items() if k in graph.inputs})
    except ModelError:
        return "refused in the run"
    return "ran"


def fuzz(programs, seeds):
    """How the damaged files ended. Any error but a ModelError is let through, with its seed."""
    endings = Counter()
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for seed in seeds:
            choose = random.Random(seed)
            program = choose.choice(programs)
            try:
                endings[_ending(choose, program, Path(folder))] += 1
            except Exception as error:
                error.add_note(f"seed {seed}, of {program.name}")
                raise
    return endings


if __name__ == "__main__":
    with TemporaryDirectory() as record:
        print(fuzz(unpack(Path(record)), range(int(sys.argv[1]))))
