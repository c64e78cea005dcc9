"""Which devices get the kernels of wide vectors."""

from dataclasses import replace

import numpy as np

from clproof.harness.cases.op import Input, OpCase
from clproof.harness.isolation.supervisor import Supervisor


def ones(op, *shapes):
    return OpCase(op, 22, [Input(np.ones(shape, np.float32)) for shape in shapes])


def test_a_cpu_without_vectors_of_its_own_gets_none(sound):
    cases = [ones("MatMul", (rows, 70), (70, 50)) for rows in (1, 40)]
    cases += [ones("Softmax", (2, 400)), ones("Add", (300, 400), (400,))]

    def wide(supervisor):
        outcomes = list(map(supervisor.run, cases))
        assert not any(outcome.failures or outcome.unsupported for outcome in outcomes)
        return ["WIDTH=16" in " ".join(outcome.breadcrumbs.options) for outcome in outcomes]

    assert wide(sound) == [True] * 4
    with Supervisor(replace(sound.device, vector_width=1), 120) as scalar:
        assert wide(scalar) == [False] * 4
