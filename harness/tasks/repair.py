"""`clproof repair`: write a model of mixed precision that stays within a drift."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import onnx

from clproof.engine.planning.options import Options
from clproof.engine.support.cache import anchored, write_whole
from clproof.harness.cases.model import ModelCase, ModelJudgement
from clproof.harness.cases.sizing import require_fit
from clproof.harness.core.errors import Exit, InputError
from clproof.harness.core.text import counted
from clproof.harness.inputs.request import InputRequest
from clproof.harness.inputs.samples import Samples
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.oracle.halves import Trial
from clproof.harness.oracle.hazards import Survey, named
from clproof.harness.oracle.symptoms import Expected
from clproof.harness.repair.conversion import Conversion
from clproof.harness.repair.search import Miss, Search, Subject
from clproof.harness.reports import wording
from clproof.harness.reports.terminal import Screen
from clproof.harness.results.model_check import amount
from clproof.harness.results.owned import writing_to
from clproof.harness.run.targets import examine
from clproof.harness.tasks.check_device import at_step
from clproof.reference import ModelError
from clproof.reference.graph import Node
from clproof.reference.loading import load, read

# The device rounds otherwise than the reference, so the search may have to aim lower.
_AIMS = (1.0, 0.7, 0.3)
_MAX_BYTES = 2**31 - 1
_NEVER_RAN = "no sample runs them, so nothing shows that halves would do"
_Progress = Callable[[str], None]


@dataclass(frozen=True)
class Request:
    inputs: InputRequest
    to: Path
    max_drift: float
    edges: bool
    device: str
    via: str
    timeout: float


class _Impossible(Exception):
    """The input is sound, and yet there is no repair."""


def repair(request: Request) -> Exit:
    screen = Screen()
    try:
        _Repair(request, screen).run()
    except _Impossible as reason:
        screen.say(f"\nNOT REPAIRED: {reason}. Nothing was written.", "bold red")
        return Exit.FINDINGS
    return Exit.CLEAN


class _Repair:
    def __init__(self, request: Request, screen: Screen) -> None:
        self._request, self._screen, path = request, screen, request.inputs.model
        self._to = anchored(request.to)
        _require_writable(self._to, path)
        proto = read(path)
        graph = load(proto)
        self._samples = Samples(graph, request.inputs)
        self._target = target = examine(request.device, request.timeout, "", via=request.via)
        require_fit(path, self._samples.largest, target.device, Options(), judged=True)
        untested = wording.untested(target.problems)
        screen.say(f"{untested}repairing {path} to a drift of {request.max_drift:g}", "bold")
        for line in (*map(str, target.problems), *self._samples.described()):
            screen.say(line)
        self._conversion = Conversion(proto, graph)
        self._subjects: list[Subject] = []
        self._fixed: dict[Node, str] = {}
        """The nodes that stay in floats whatever the search finds, with the reason."""

    def run(self) -> None:
        with self._screen.bar() as show:
            self._read_samples(lambda text: show(0, 3, f"parts; now {text}"))
            runs = count(1)
            candidates = [node for node in self._conversion.sites if node not in self._fixed]
            search = Search(
                self._conversion,
                self._subjects,
                candidates,
                lambda kept: show(1, 3, f"parts; now run {next(runs):,}, with {kept:,} in fp32"),
            )
            for aim in _AIMS:
                kept = search.kept_in_floats(aim * self._request.max_drift)
                if not (in_halves := {node for node in candidates if node not in kept}):
                    raise _Impossible(f"no node can be in halves{_first(kept | self._fixed)}")
                model = self._conversion.model(in_halves)
                name, miss = self._on_device(model, lambda text: show(2, 3, f"parts; now {text}"))
                if not miss or miss.drift <= self._request.max_drift:
                    break
            else:
                assert miss
                raise _Impossible(f"on the device, on {name}, {miss.text}")
        with writing_to(self._request.to):
            write_whole(self._to, model.SerializeToString())
        self._report(model, kept, in_halves, miss.drift if miss else None, search.worst())

    def _read_samples(self, progress: _Progress) -> None:
        conversion, ran = self._conversion, set[Node]()
        halves, ordinary = conversion.halves, None
        if not conversion.sites:
            raise _Impossible("the model has no node in fp32 that ONNX allows in halves")
        for sample in self._samples.all(self._target.device.max_allocation, self._request.edges):
            progress(sample.name)
            try:
                trial = Trial(halves, sample.feeds, survey := Survey(halves))
            except ModelError as error:
                if not sample.edge:
                    raise self._samples.explained(error, sample) from None
                self._screen.say(f"left out: {sample.name}, which is invalid: {error}")
                continue
            for name, y in trial.due.items() if not sample.edge else ():
                if y.dtype.kind == "f" and np.isnan(y).any():
                    start = survey.origins.of(name, "NaN")
                    raise _Impossible(
                        f"on {sample.name}, output {name!r} has NaN even in the model's own types"
                        + (f", from {named(start)} on" if start else "")
                        + ". Give inputs that suit the model" * bool(self._samples.first.shapes)
                    )
            expected = Expected(halves.graph, trial.due, ordinary if sample.edge else None)
            ordinary, ran = ordinary or expected, ran | survey.ran
            self._subjects.append(Subject(sample.name, trial, expected))
        for node in conversion.sites:
            if node not in ran:
                self._fixed[node] = _NEVER_RAN
            for name, x in conversion.weights_of(node):
                if (np.isinf(x) & np.isfinite(halves.graph.constants[name])).any():
                    self._fixed[node] = f"overflow: its constant {name!r} is too large for a half"

    def _on_device(self, model: onnx.ModelProto, progress: _Progress) -> tuple[str, Miss | None]:
        """Judges each step, and gives the worst sample: none, if random numbers are drawn."""
        if model.ByteSize() > _MAX_BYTES:
            raise _Impossible("the result would be past ONNX's limit of 2 GiB for one file")
        device, misses = self._target.device, list[tuple[str, Miss]]()
        with (
            tempfile.TemporaryDirectory() as folder,
            Supervisor(device, self._request.timeout) as supervisor,
        ):
            (path := Path(folder, "repaired.onnx")).write_bytes(model.SerializeToString())
            for subject in self._subjects:
                supervisor.on_step = lambda step: progress(at_step(step))
                try:
                    outcome = supervisor.run(ModelCase(str(path), dict(subject.trial.feeds)))
                except ModelError as error:
                    return subject.name, Miss(np.inf, f"the model stops: {error}")
                for failure in outcome.failures.values():
                    raise _Impossible(
                        f"the result cannot be checked, since {device} is wrong on {subject.name}: "
                        f"{failure.detail.splitlines()[0]}. `clproof check --precision fp16` can "
                        "make a finding of this; another --device may do"
                    )
                if not isinstance(judgement := outcome.judgement, ModelJudgement):
                    raise _Impossible(f"the device cannot run the result: {outcome.unsupported}")
                if not judgement.due:
                    misses.append((subject.name, Miss.of(subject.expected, judgement.outputs)))
        return max(misses, key=lambda pair: pair[1].drift) if misses else ("", None)

    def _report(
        self,
        model: onnx.ModelProto,
        kept: Mapping[Node, str],
        in_halves: set[Node],
        on_device: float | None,
        on_reference: float,
    ) -> None:
        say, conversion = self._screen.say, self._conversion
        used = {name for node in in_halves for name, _ in conversion.weights_of(node)}
        mends = {name: mend.reason for name, mend in conversion.mends.items() if name in used}
        reasons = {**self._fixed, **kept}
        idle = [node for node, reason in reasons.items() if reason == _NEVER_RAN]
        floats = [
            f"{named(n)}: {reasons[n]}" for n in conversion.sites if n in reasons and n not in idle
        ]
        floats += [
            f"{counted(len(idle), 'node')} from {named(node)} on: {_NEVER_RAN}" for node in idle[:1]
        ]
        for title, lines in (
            ("Constants mended", [f"{name!r}: {reason}" for name, reason in mends.items()]),
            ("Kept in fp32", floats),
        ):
            if lines:
                say(f"\n{title}:", "bold")
                say("\n".join(f"  {line}" for line in lines))
        weights = [x for x in load(model).constants.values() if x.dtype.kind == "f"]
        total, narrow = (
            sum(x.size for x in weights),
            sum(x.size for x in weights if x.dtype == np.float16),
        )
        share = f", and {narrow / total:.1%} of the float weights" if total else ""
        samples = counted(
            len(self._subjects), "made-up sample" if not self._samples.paths else "sample"
        )
        say(f"\nIn halves: {len(in_halves):,} of {counted(len(conversion.sites), 'node')}{share}")
        if self._samples.first.shapes:
            say(
                "Inputs were made up. Real ones may need more nodes in fp32: give them with --input"
            )
        untested = wording.untested(self._target.problems)
        say(f"Device: {untested}every step that was judged is right on {self._target.device}")
        drift = (
            f"{amount(on_reference)} on the reference; the device draws other random numbers"
            if on_device is None
            else f"{amount(on_device)} on the device"
        )
        say(
            f"REPAIRED: wrote {self._request.to}. On {samples} it drifts by up to {drift}",
            "bold green",
        )


def _first(reasons: Mapping[Node, str]) -> str:
    return next((f". {named(node)}, for one: {reason}" for node, reason in reasons.items()), "")


def _require_writable(to: Path, model: Path) -> None:
    """With that suffix it is no file of weights and no sample."""
    with writing_to(to):
        if to.exists() and model.exists() and to.samefile(model):
            raise InputError(f"--to {to} is the model itself, which repair never overwrites")
        if to.suffix.lower() != ".onnx":
            raise InputError(f"--to takes a file whose name ends in .onnx, not {to}")
        if to.is_dir():
            raise InputError(f"--to {to} is a folder")
        tempfile.TemporaryFile(dir=to.parent).close()
