"""The causes that a run has triaged in depth so far."""

from pathlib import Path

import msgspec

from clproof.harness.cases.uses import uses_of
from clproof.harness.core.case import Case, Signature, Verdict
from clproof.harness.core.text import slug
from clproof.harness.core.uses import accounts_for, needed
from clproof.harness.results.placing import Placing


class Lead(msgspec.Struct, frozen=True):
    finding: str
    placing: Placing
    verdict: Verdict
    signature: Signature | None = None
    """Only if its case is shrunk, and fails in every try."""
    uses: frozenset[str] = frozenset()


class Leads:
    """The workers of one machine share them through `file`."""

    def __init__(self, file: str = "") -> None:
        self._file, self._own = Path(file) if file else None, list[Lead]()

    def add(self, lead: Lead) -> None:
        self._own.append(lead)
        if self._file:
            with self._file.open("ab") as file:
                file.write(msgspec.json.encode(lead) + b"\n")

    def culprits(self) -> set[str]:
        return {culprit for lead in self._all() for culprit in lead.placing.culprits}

    def has_shrunk(self, scope: str, signature: Signature, case: Case) -> bool:
        """Whether a lead that is one call says all that this case would: reports show only one
        finding of a name, and take no more than traits and uses from the others."""
        return any(
            lead.finding.startswith(slug(scope, *signature))
            and lead.placing.traits == tuple(sorted(case.traits()))
            and accounts_for(lead.uses, needed(uses_of(case)))
            for lead in self._all()
            if lead.signature == signature
        )

    def standing_for(self, placing: Placing, probe: bool) -> Lead | None:
        """A probe may settle what an op's finding has left open."""
        fit = (lead for lead in self._all() if lead.placing.explains(placing))
        return next((lead for lead in fit if lead.verdict != "undetermined" or not probe), None)

    def _all(self) -> list[Lead]:
        if not (self._file and self._file.exists()):
            return self._own
        # Another worker may be in the middle of the last line.
        *lines, _ = self._file.read_bytes().split(b"\n")
        return [msgspec.json.decode(line, type=Lead) for line in lines]
