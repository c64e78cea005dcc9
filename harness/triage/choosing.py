"""Which inquiry a finding gets."""

from clproof.harness.confirm import Confirmed
from clproof.harness.triage import foreign, inquiry
from clproof.harness.worker import Worker


def triage(confirmed: Confirmed, worker: Worker, name: str, seconds: float) -> inquiry.Triaged:
    if worker.engine:
        return foreign.triage(confirmed, worker, seconds)
    return inquiry.triage(confirmed, worker, name, seconds)
