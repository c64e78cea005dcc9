"""Takes mutants through the stages, and passes over what an earlier run has settled."""

import time
from collections.abc import Sequence

from mutants.corpus import Corpus, Entry
from mutants.hunting import Hunt
from mutants.mutant import Mutant, digest, installed
from mutants.peers import Peers
from mutants.reach import Reach, basis
from mutants.results import EQUIVALENT, FORMAT, Reason, Result, Results, Stage, Trial


class Campaign:
    def __init__(self, corpus: Corpus, results: Results, reasons: dict[str, Reason]) -> None:
        self.corpus, self.reasons, self.peers = corpus, reasons, Peers(corpus)
        self._results, self._device = results, str(corpus.bench.device)
        self._quick, self._smoke = Reach(corpus.entries), Reach(corpus.smoke)

    def _reach(self, stage: Stage) -> Reach:
        return self._smoke if stage == "smoke" else self._quick

    def known(self, mutant: Mutant, stage: Stage) -> Result | None:
        """An earlier result, if the file is the same and the profile still draws its cases."""
        now, reach = (self._device, self.corpus.seed, _source(mutant)), self._reach(stage)
        for result in self._results.of(mutant.name, stage):
            if (result.device, result.seed, result.source) == now and (
                result.trial.case in reach.drawn
                if result.trial.case
                else result.basis == basis(self.corpus.engine, reach.cases(mutant))
            ):
                return result
        return None

    def killed_elsewhere(self, mutant: Mutant) -> list[str]:
        results = self._results.of(mutant.name, "quick")
        kills = (r for r in results if (r.trial.verdict, r.source) == ("killed", _source(mutant)))
        return sorted({result.device for result in kills} - {self._device})

    def is_equivalent(self, mutant: Mutant) -> bool:
        return mutant.name in self.reasons and self.reasons[mutant.name].kind in EQUIVALENT

    def settle(self, mutant: Mutant, stage: Stage, seconds: float, again: bool) -> Result | None:
        """Runs the stage if it is due, and then returns its result."""
        quick = self.known(mutant, "quick")
        if stage != "quick" and not (quick and self._is_due(mutant, stage, quick.trial)):
            return None
        before = None if again else self.known(mutant, stage)
        if before and not (before.trial.verdict == "out-of-time" and before.seconds < seconds):
            return None
        entries, started = self._reach(stage).cases(mutant), time.monotonic()
        trial = self._trial(mutant, stage, entries, seconds, quick.trial.test if quick else "")
        result = Result(
            FORMAT, mutant.name, stage, self._device, self.corpus.seed, _source(mutant),
            basis(self.corpus.engine, entries), round(time.monotonic() - started, 2), trial,
        )  # fmt: skip
        self._results.add(result)
        return result

    def _is_due(self, mutant: Mutant, stage: Stage, quick: Trial) -> bool:
        if quick.verdict == "not-counted" or self.is_equivalent(mutant):
            return False
        return stage != "peers" or mutant.target != "seam"

    def _trial(
        self, mutant: Mutant, stage: Stage, entries: Sequence[Entry], seconds: float, killer: str
    ) -> Trial:
        if stage == "peers":
            return self.peers.trial(mutant, entries, seconds)
        hunt = Hunt(self.corpus, mutant, seconds)
        return hunt.nightly(entries, killer) if stage == "nightly" else hunt.quick(entries)


def _source(mutant: Mutant) -> str:
    return digest(installed(mutant.file).read_bytes())
