"""The tables of a run, in Markdown."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from mutants.campaign import Campaign
from mutants.mutant import Mutant, Target
from mutants.peers import OURS, RULES
from mutants.results import Stage, Trial


@dataclass(frozen=True)
class _Row:
    mutant: Mutant
    trials: dict[Stage, Trial]
    equivalent: bool

    def verdict(self, stage: Stage) -> str:
        return self.trials[stage].verdict if stage in self.trials else "not run"

    def killed(self, stage: Stage = "quick") -> bool:
        return self.verdict(stage) == "killed"


class Report:
    def __init__(self, campaign: Campaign, mutants: Sequence[Mutant]) -> None:
        self._campaign, self._rows = campaign, list[_Row]()
        for mutant in mutants:
            results = (campaign.known(mutant, stage) for stage in get_args(Stage))
            trials = {result.stage: result.trial for result in results if result}
            self._rows.append(_Row(mutant, trials, campaign.is_equivalent(mutant)))
        counted = ("killed", "survived", "out-of-time")
        self._live = [r for r in self._rows if r.verdict("quick") in counted and not r.equivalent]

    def errors(self) -> list[str]:
        return [
            f"{row.mutant.name} is listed as equivalent, but {row.trials[stage].test} killed it"
            for row in self._rows
            for stage in row.trials
            if row.equivalent and stage != "peers" and row.killed(stage)
        ]

    def unexplained(self) -> list[str]:
        survivors = (row.mutant.name for row in self._live if not row.killed())
        return [name for name in survivors if name not in self._campaign.reasons]

    def __str__(self) -> str:
        corpus = self._campaign.corpus
        ran = [entry for entry in corpus.entries if entry.sound or entry.finding]
        kills = Counter(row.trials["quick"].finding for row in self._live if row.killed())
        parts = [
            f"On {corpus.bench.device}, at seed {corpus.seed}. Without a mutant, "
            f"{sum(not entry.sound for entry in ran)} of {len(ran):,} cases have a finding.",
            _table(self._scores()),
            "Killed by: " + ", ".join(f"{rule} {count}" for rule, count in kills.most_common()),
            _table(self._peers()) if any("peers" in row.trials for row in self._live) else "",
            _table(self._survivors()),
        ]
        return "\n\n".join(filter(None, parts))

    def _scores(self) -> Iterator[Sequence[object]]:
        yield "In", "Mutants", "Not run", "Do not build", "Equivalent", "Smoke", "Quick", "Nightly"
        for target in (*get_args(Target), "all"):
            rows, live = (
                [row for row in each if target in (row.mutant.target, "all")]
                for each in (self._rows, self._live)
            )
            verdicts = Counter(row.verdict("quick") for row in rows)
            yield (
                target,
                len(rows),
                verdicts["not run"],
                verdicts["not-counted"],
                len(rows) - len(live) - verdicts["not run"] - verdicts["not-counted"],
                _share(row.killed("smoke") for row in live if "smoke" in row.trials),
                _share(row.killed() for row in live),
                _share(row.killed("nightly") for row in live if "nightly" in row.trials),
            )

    def _peers(self) -> Iterator[Sequence[object]]:
        yield "Rule", "Kills", "Out of time", "clproof on the same", "False alarms"
        alarms = self._campaign.peers.false_alarms()
        for rule in RULES:
            rows = [
                r for r in self._live if "peers" in r.trials and rule in r.trials["peers"].caught
            ]
            missed = [row for row in rows if not row.trials["peers"].caught[rule]]
            yield (
                rule,
                _share(row not in missed for row in rows),
                sum(row.verdict("peers") == "out-of-time" for row in missed),
                _share(row.killed() for row in rows),
                "{:,} of {:,}".format(*alarms[rule]),
            )
        yield OURS, "", "", "", "{:,} of {:,}".format(*alarms[OURS])

    def _survivors(self) -> Iterator[Sequence[object]]:
        yield "Survivor", "Change", "Class", "Quick", "Nightly", "Killed on"
        for row in (row for row in self._live if not row.killed()):
            mutant = row.mutant
            reason = self._campaign.reasons.get(mutant.name)
            yield (
                mutant.name,
                f"`{mutant.change}`",
                reason.kind if reason else "unexplained",
                f"{row.verdict('quick')} ({row.trials['quick'].cases:,} cases)",
                row.verdict("nightly"),
                ", ".join(self._campaign.killed_elsewhere(mutant)),
            )


def _share(hits: Iterable[bool]) -> str:
    counts = Counter(hits)
    total = counts.total()
    return f"{counts[True]} of {total} ({counts[True] / total:.1%})" if total else "-"


def _table(rows: Iterable[Sequence[object]]) -> str:
    head, *body = (
        "| " + " | ".join(str(c).replace("|", r"\|") for c in row) + " |" for row in rows
    )
    return "\n".join([head, "|---" * (head.count("|") - 1) + "|", *body]) if body else ""
