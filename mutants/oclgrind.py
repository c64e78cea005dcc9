"""What Oclgrind makes of a mutant. No profile runs this check, so it kills nothing."""

import re
import time
from collections.abc import Sequence

from clproof.engine.device import Device
from clproof.harness.errors import InputError
from clproof.harness.process import TrailedChild
from clproof.harness.triage.oclgrind import find_oclgrind
from mutants.bench import Probe
from mutants.corpus import Corpus, Entry
from mutants.mutant import Mutant
from mutants.results import Trial

_MOST_BYTES = 8192
_COMPLAINT = re.compile(r"Invalid (read|write)|data race|divergence detected|exceeds static")


def simulate(corpus: Corpus, mutant: Mutant, entries: Sequence[Entry], seconds: float) -> Trial:
    """The small cases that reach it, on buffers of exactly their tensors' sizes."""
    if not (oclgrind := find_oclgrind(corpus.bench.device)):
        raise InputError("Oclgrind is not installed")
    settings = {"DATA_RACES": "1", "UNIFORM_WRITES": "1", "MAX_ERRORS": "2"}
    environment = {f"OCLGRIND_{name}": value for name, value in settings.items()}
    trial, deadline = Trial(verdict="survived"), time.monotonic() + seconds
    with TrailedChild({**environment, "OCL_ICD_VENDORS": oclgrind.library}) as child:
        if not isinstance(reply := child.ask("oclgrind", lambda waited: waited > 60), Device):
            raise InputError(f"Oclgrind cannot be opened: {reply}")

        for entry in (e for e in entries if e.size <= _MOST_BYTES and e.test.startswith("ops/")):
            trial.cases += 1
            probe = Probe(corpus.case(entry).unguarded(), mutant)
            child.ask(probe, lambda _: time.monotonic() > deadline)
            if found := _COMPLAINT.search(child.output()):
                trial.verdict, trial.finding, trial.test = "killed", found[0].lower(), entry.test
                break
            if time.monotonic() > deadline:
                trial.verdict = "out-of-time"
                break
    return trial
