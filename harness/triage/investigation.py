"""Which inquiry a finding gets."""

from clproof.harness.cases.watched.kinds import WatchedCase
from clproof.harness.core.wrapper import innermost
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.search.confirm import Confirmed
from clproof.harness.triage import inquiry, third_party
from clproof.harness.triage.leads import Leads
from clproof.harness.triage.watched import again


def triage(
    confirmed: Confirmed,
    supervisor: Supervisor,
    name: str,
    seconds: float,
    leads: Leads | None = None,
) -> inquiry.Triaged:
    if (failure := confirmed.failure).losses:
        reason = "each further try could take the machine down"
        return inquiry.Triaged(failure.verdict, [(f"So: {failure.verdict}", reason)], "", {})
    if isinstance(innermost(confirmed.cases[-1]), WatchedCase):
        return again.triage(confirmed, name, supervisor.listing, supervisor.timeout)
    if supervisor.engine:
        return third_party.triage(confirmed, supervisor, name, seconds)
    return inquiry.triage(confirmed, supervisor, name, seconds, leads)
