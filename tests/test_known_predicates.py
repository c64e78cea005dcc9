"""A known defect covers its saved case, and not the like of it that its driver gets right."""

import pytest
from msgspec.structs import replace

from clproof.harness.results.known import known_defects
from clproof.harness.saved import load_cases
from clproof.reference.memory.program import Buffer, Command, Image, Program, Side

FORMAT = "RGBA", "FLOAT"


def _read(origin, region):
    return Program(
        (Image((2, 2), FORMAT),), (Command("ReadImage", region, Side(), Side(0, origin)),)
    )


def _copy_within(source, target):
    sides = (Side(0, origin, 2, 8) for origin in (target, source))
    return Program((Buffer(64),), (Command("CopyBufferRect", (2, 1, 1), *sides),))


def _with_one_pitch(program):
    (copy,) = program.commands
    return replace(program, commands=(replace(copy, source=replace(copy.source, row_pitch=0)),))


OVERLAPS = _copy_within((2, 0, 0), (0, 1, 0)), _copy_within((1, 0, 0), (0, 0, 0))
EMPTY = _read((0, 0, 0), (1, 0, 1)), _read((0, 0, 0), (1, 1, 0))
PAIRS = {
    "oclgrind-outside-image": (_read((2, 0, 0), (1, 1, 1)), _read((2, 1, 0), (1, 1, 1))),
    "intel-empty-region": EMPTY,
    "pocl-empty-region": EMPTY,
    "intel-rect-overlap-missed": OVERLAPS,
    "pocl-rect-overlap-misjudged": OVERLAPS,
}


def _covered(name, *programs):
    defect = next(each for each in known_defects() if each.name == name)
    (saved,) = load_cases(defect.folder)
    others = (each(saved.program) if callable(each) else each for each in programs)
    cases = [saved, *(replace(saved, program=program) for program in others)]
    return [defect.covers(*list(case.hazards())[-1]) for case in cases]


@pytest.mark.parametrize("name", PAIRS)
def test_a_check_that_the_driver_has_is_not_excused_if_it_goes(name):
    assert _covered(name, *PAIRS[name]) == [True, True, False]


def test_a_refused_copy_with_one_set_of_pitches_is_not_excused():
    assert _covered("rusticl-rect-overlap-of-sub-buffers", _with_one_pitch) == [True, False]
