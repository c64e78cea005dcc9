"""Take a user's paths and names out of text that is meant for strangers."""

import getpass
import os
import platform
import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from clproof.harness.results.record import Finding, Results, RunRecord

_PART = r"""[^\s/'"`:;,()<>\[\]{}|*=]+"""
# A folder's name may hold spaces, which shows when a slash follows.
_FOLDERS = rf"(?:{_PART}(?: [\w.-]+){{0,3}}/+)"
_FILE_TYPES = "cl|cc|cpp|cxx|hpp|rs|py|so|sh|o|bin|json|txt|log|csv|onnx|tflite|npy|npz"
_FILE = rf"(?:{_PART}(?: [\w.-]+){{1,3}}\.(?:{_FILE_TYPES})\b|{_PART})?"
# No operand ends just before one, or it would be a division.
_START = r"(?:(?<![\w)\]/.*>~+-])|(?<=-[IL]))"
_PATH = re.compile(
    "|".join(
        [
            r"""(?<=['"`])(?:~\w*|\.\.?)?/[^\s/*][^'"`\n]*(?=['"`])""",
            rf"(?:file:/+|{_START}(?:~\w*|\.\.?|\$\w+)/){_FOLDERS}*{_FILE}",
            rf"{_START}/{_FOLDERS}+{_FILE}",
            rf"{_START}/?(?:{_PART}/)+{_PART}\.(?:(?:{_FILE_TYPES})\b|[ch](?=[:'\"]))",
            rf"(?:(?<=(?<!\S)-I)|(?<=(?<!\S)-I ))(?:\"[^\"\n]*\"|{_PART}(?:/{_PART})*)",
        ]
    )
)
_OF_THE_SYSTEM = re.compile(r"/(?:dev/(?!shm|disk)|sys/|vendor/|system/|apex/)\S*")
_CODE_FILE = re.compile(r"[\w+.-]+\.(?:c|cc|cl|cpp|h|hpp|rs|so[.\d]*)(?:\+0x\w+)?")
_HOME = re.compile(r"/(?:home|Users|media)/([\w.-]+)")
_ADDRESS = re.compile(r"\b(?:adb|ssh):\S*\w|\b[\w.-]+@[A-Za-z](?:[\w.-]*\w)?")
_SERIAL = re.compile(r"(?i)(serial(?:no| ?number)?\]?(?:=|: ?)\[?)[\w-]+")
_NOT_CODE = re.compile(r'"(?:\\.|[^"\\\n])*"|//.*|/\*(?s:.*?)\*/|(?<=include)\s*<.*>')
# They tell nobody apart, and drivers use them as words.
_COMMON = {
    *("build", "cpu", "debian", "device", "driver", "gpu", "kernel", "linux", "localhost"),
    *("root", "shell", "test", "ubuntu", "user"),
}
_MIN_NAME = 3


class Redactor:
    """Knows the names in a record and this machine's own, and any path by its form."""

    def __init__(self, results: Results) -> None:
        findings = [finding for finding, _ in results.findings().values()]
        self._stand_ins = dict(pair for run in results.runs for pair in _given(run))
        self._stand_ins |= {place: "<place>" for each in findings for _, place in each.places}
        texts = sorted(filter(None, self._stand_ins), key=len, reverse=True)
        self._given = _any_of(texts, r"[\w/.-]", r"[\w-]")
        names = {n for n in _names(results.runs, findings) if len(n) >= _MIN_NAME} - _COMMON
        self._names = _any_of(sorted(names, key=len, reverse=True), r"[^\W_]", r"[^\W_]")

    def text(self, text: str) -> str:
        text = self._given.sub(lambda found: self._stand_ins[found[0]], text)
        text = re.sub(rf"(?<=<path>)(?:/{_PART})+", _rest_of_a_path, _PATH.sub(_path, text))
        text = _SERIAL.sub(r"\1<serial>", _ADDRESS.sub("<host>", text))
        return self._names.sub("<name>", text)

    def code(self, source: str) -> str:
        """Only strings and comments change, so it computes what it did."""
        return _NOT_CODE.sub(lambda found: self.text(found[0]), source)


def _any_of(texts: list[str], not_before: str, not_after: str) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, texts)) or "(?!)"
    return re.compile(f"(?<!{not_before})(?:{choices})(?!{not_after})")


def _path(found: re.Match[str]) -> str:
    return found[0] if _OF_THE_SYSTEM.fullmatch(found[0]) else f"<path>{_rest_of_a_path(found)}"


def _rest_of_a_path(found: re.Match[str]) -> str:
    """The name of a source file or a library tells a vendor where to look."""
    name = found[0].rpartition("/")[2]
    return f"/{name}" if _CODE_FILE.fullmatch(name) else ""


def _given(run: RunRecord) -> Iterator[tuple[str, str]]:
    """What the user typed, which may have a form that is not known for a path."""
    paths = [run.out, run.command, run.kernel_overlay, run.baseline.file if run.baseline else ""]
    if run.device.imitation:
        paths.append(run.device.imitation.selector)
    if run.watched:
        paths += run.watched.command.split()
        if " " in run.watched.command:
            yield run.watched.command, "<program>"
    yield from ((path, "<path>") for path in paths if re.search(r"\w/\w|^/\w", path))


def _names(runs: list[RunRecord], findings: list[Finding]) -> Iterator[str]:
    yield from _HOME.findall(msgspec.json.encode([runs, findings]).decode())
    # A user may have no entry in the password file.
    with suppress(KeyError, OSError):
        yield getpass.getuser()
    machines = [platform.node(), os.environ.get("ANDROID_SERIAL", "")]
    for run in runs:
        # What follows the two slashes are options.
        machines += run.host, run.via.partition(":")[2], run.remote.partition("//")[0]
    for name in re.findall(r"(?<![\w.:-])\w[\w.-]*", " ".join(machines)):
        yield name
        if not name[0].isdigit():
            yield name.partition(".")[0]
