"""The quick and smoke profiles' cases at one seed, and what each did on the unmutated engine."""

import pickle
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import hypothesis

from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case
from clproof.harness.core.outcome import Failure, Outcome
from clproof.harness.core.settings import Settings
from clproof.harness.core.shares import smoke_shares
from clproof.harness.saved import fingerprint
from mutants.bench import Bench, Probe
from mutants.mutant import digest, installed
from mutants.profile import Test
from mutants.recording import Tag

FORMAT = 1
_T = TypeVar("_T")


@dataclass(frozen=True)
class Entry:
    """One case. Only a `sound` one, which ran and passed, can kill a mutant."""

    test: str
    key: str
    size: int
    sound: bool
    finding: str
    known: dict[str, Failure]
    digest: bytes
    seconds: float
    met: frozenset[Tag]


class Corpus:
    """A test is drawn again once a suite has changed, and a case run again once the engine has."""

    def __init__(self, folder: Path, bench: Bench, tests: dict[str, Test], seed: int) -> None:
        self.bench, self.tests, self.seed = bench, tests, seed
        self._db = sqlite3.connect(folder / f"cache-{FORMAT}.sqlite", 600, isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value BLOB)"
        )
        self.engine = digest(str(bench.device), _contents("engine", "kernels"))
        self._suites = digest(seed, hypothesis.__version__, _contents("conformance", "regressions"))
        self._sets: dict[frozenset[Any], frozenset[Any]] = {}
        self.entries: list[Entry] = []
        self.smoke: list[Entry] = []

    def record(self, say: Callable[[str], None]) -> None:
        quick = [test for test in self.tests.values() if not test.nightly]
        for number, test in enumerate(quick, 1):
            key = f"test {self.engine} {self._suites} {test.name}"
            if (entries := self._get(key)) is None:
                self._put(key, entries := self._record(test, "quick"))
                say(f"recorded {number} of {len(quick)}: {test.name}")
            self.entries += entries
            if share := smoke_shares().get(test.name):
                self.smoke += self.kept(f"{key} {share}", partial(self._record, test, "smoke"))

    def case(self, entry: Entry) -> Case:
        return self._get(f"case {entry.key}")

    def kept(self, key: str, make: Callable[[], _T]) -> _T:
        if (found := self._get(key)) is None:
            self._put(key, found := [make()])
        return found[0]

    def _record(self, test: Test, profile: str) -> list[Entry]:
        entries = []

        def visit(case: Case) -> Outcome:
            print_, size = fingerprint(case)
            key = print_.hex()[:20]
            entry = self.kept(f"run {self.engine} {key}", lambda: self._run(case, key, size))
            met = self._sets.setdefault(entry.met, entry.met)
            entries.append(replace(entry, test=test.name, met=met))
            # With these, the search keeps clear of known crashes as it does in a real run.
            return Outcome(Breadcrumbs(), known=entry.known)

        test.play(self.bench.supervisor, Settings(profile=profile, seed=self.seed), visit)
        return entries

    def _run(self, case: Case, key: str, size: int) -> Entry:
        self._put(f"case {key}", case)
        ran = self.bench.run(Probe(case, None, records=True))
        known = ran.outcome.known
        sound = not (ran.finding or known or ran.outcome.unsupported)
        return Entry("", key, size, sound, ran.finding, known, ran.digest, ran.seconds, ran.met)

    def _get(self, key: str) -> Any:
        row = self._db.execute("SELECT value FROM kept WHERE key = ?", (key,)).fetchone()
        return row and pickle.loads(row[0])

    def _put(self, key: str, value: object) -> None:
        self._db.execute("REPLACE INTO kept VALUES (?, ?)", (key, pickle.dumps(value)))


def _contents(*packages: str) -> list[bytes]:
    paths = (path for package in packages for path in sorted(installed(package).rglob("*")))
    return [path.read_bytes() for path in paths if path.suffix in (".py", ".cl")]
