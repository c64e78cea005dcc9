"""All mutants, and samples of them."""

from collections import defaultdict
from functools import cache
from itertools import zip_longest
from math import ceil, sqrt

from clproof.kernels import source
from mutants import kernel_rules, launcher_rules, seam
from mutants.mutant import Mutant, digest, edited, installed, launcher_files


@cache
def catalog() -> list[Mutant]:
    mutants = []
    for file in kernel_files():
        text = installed(file).read_text(encoding="utf-8")
        mutants += edited("kernel", file, text, kernel_rules.edits(text))
    for file in launcher_files().values():
        text = installed(file).read_text(encoding="utf-8")
        mutants += edited("launcher", file, text, launcher_rules.edits(text))
    return mutants + seam.mutants()


def kernel_files() -> list[str]:
    """Each program of the engine's includes common.cl, and no probe of a driver does."""
    texts = {path.stem: source(path.stem) for path in sorted(installed("kernels").glob("*.cl"))}
    programs = [text for text in texts.values() if texts["common"] in text]
    return [
        f"kernels/{name}.cl" for name, text in texts.items() if any(text in p for p in programs)
    ]


def sample(mutants: list[Mutant], number: int) -> list[Mutant]:
    """Samples of different numbers share no mutant.

    A stratum of n mutants gives √n / 2, and its kinds take turns, so that the one barrier in a file
    is not lost among its operators. Nothing outside a stratum changes what is drawn from it.
    """
    strata: dict[str, dict[str, list[Mutant]]] = defaultdict(lambda: defaultdict(list))
    for mutant in sorted(mutants, key=lambda mutant: digest(mutant.name)):
        strata[mutant.stratum][mutant.kind].append(mutant)
    chosen = []
    for stratum, kinds in sorted(strata.items()):
        turns = (kinds[kind] for kind in sorted(kinds, key=lambda kind: digest(stratum, kind)))
        ranked = [mutant for turn in zip_longest(*turns) for mutant in turn if mutant]
        quota = ceil(sqrt(len(ranked)) / 2)
        chosen += ranked[(number - 1) * quota : number * quota]
    return chosen
