"""The samples that a model is run on: each has a value for every input."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from math import prod
from pathlib import Path

import numpy as np

from clproof.harness.core.errors import InputError
from clproof.harness.core.text import counted, printable
from clproof.harness.inputs.arrays import keys_of
from clproof.harness.inputs.files import files_in, kind_of, read_input, reading
from clproof.harness.inputs.made_up import EDGES, made_up
from clproof.harness.inputs.port import OWN_SIZE, Port
from clproof.harness.inputs.request import (
    InputRequest,
    by_name,
    parsed_length,
    parsed_shape,
    quoted,
)
from clproof.reference import ModelError
from clproof.reference.graph import Graph, InputType
from clproof.reference.quantisation import of_input
from clproof.reference.shapes import Array, Shape, format_shape, limited

_MAX_NAMED = 3
_ONLY_FOR = {"channels": "picture", "axes": "picture", "resize": "picture", "sample_rate": "sound"}


@dataclass(frozen=True)
class Sample:
    name: str
    feeds: dict[str, Array]
    edge: bool = False
    """Whether it is an edge input. Those follow the ordinary sample that they were made of."""


@dataclass(frozen=True)
class Feeds:
    """A sample's inputs, of which those in `shapes` are still to be made up."""

    declared: Mapping[str, InputType]
    arrays: dict[str, Array]
    shapes: dict[str, Shape]

    @property
    def size(self) -> int:
        return sum(x.size for x in self.arrays.values()) + sum(map(prod, self.shapes.values()))

    def made_up(self, max_bytes: int) -> dict[str, Array]:
        return {
            name: self.arrays[name]
            if name in self.arrays
            else made_up(name, declared.dtype, self.shapes[name], max_bytes)
            for name, declared in self.declared.items()
        }


class Samples:
    """Each file is read once here, so that a bad one is refused before any work, and not kept."""

    def __init__(self, graph: Graph, request: InputRequest) -> None:
        self._graph, self._stated = graph, request.preprocessing
        self.left_out: list[Path] = []
        """The files in the folders that are no samples."""
        self._sources = self._sources_of(request)
        self._ports = self._ports_of(request)
        self._rows = _paired(self._sources)
        self._refuse_idle_flags()
        self._done: dict[tuple[str, str], dict[Path, None]] = defaultdict(dict)
        self.first = self.largest = self._read(self._rows[0])
        for row in self._rows[1:]:
            self.largest = max(self.largest, self._read(row), key=lambda feeds: feeds.size)

    def __len__(self) -> int:
        """Without edge inputs."""
        return len(self._rows)

    @property
    def paths(self) -> list[Path]:
        return [path for own in self._sources.values() for path in own.values()]

    def described(self) -> list[str]:
        """Where each input comes from, and what was done to it."""
        lines = [
            f"input {name!r}: {_some(list(paths))}{done and ': '}{done}"
            for (name, done), paths in sorted(self._done.items(), key=lambda item: item[0][0])
        ]
        if self.left_out:
            lines.append(f"left out, as no kind of sample: {_some(self.left_out)}")
        if invented := self.first.shapes:
            types = self._graph.inputs
            listed = (f"{n} ({format_shape(s)} {types[n].dtype})" for n, s in invented.items())
            lines.append(f"made up, since no --input gave them: {', '.join(listed)}")
        return lines

    def edges(self, max_bytes: int) -> Iterator[Sample]:
        """The first sample, with what is made up of it replaced."""
        feeds = self.first.made_up(max_bytes)
        for name, edge in EDGES.items():
            changed = {key: edge(feeds[key]) for key in self.first.shapes}
            if any(not np.array_equal(x, feeds[key]) for key, x in changed.items()):
                label = f"{name} for {quoted(changed)}" if self._sources else name
                yield Sample(label, feeds | changed, edge=True)

    def all(self, max_bytes: int, edges: bool = True) -> Iterator[Sample]:
        """`max_bytes` is the most that a made-up input may take."""
        for number, row in enumerate(self._rows):
            feeds = self._read(row) if number else self.first
            yield Sample(self._name(row), feeds.made_up(max_bytes))
            if edges and not number:
                yield from self.edges(max_bytes)

    def explained(self, error: ModelError, sample: Sample | None = None) -> ModelError:
        """For a model that stops on a sample."""
        text = f"{error} (on {sample.name})" if sample and len(self) > 1 else str(error)
        if any(OWN_SIZE in done for _, done in self._done):
            text += ". Pictures keep their own size unless --shape or --dim gives another"
        return type(error)(text)

    def _name(self, row: Mapping[str, Path]) -> str:
        varying = [path for name, path in row.items() if len(self._sources[name]) > 1]
        paths = dict.fromkeys(varying or row.values())
        return printable(" + ".join(map(str, paths))) or "made-up inputs"

    def _sources_of(self, request: InputRequest) -> dict[str, dict[str, Path]]:
        """For each input, its files by their names within their folder."""
        inputs, sources = self._graph.inputs, dict[str, dict[str, Path]]()
        bare = [item for item in request.files if "=" not in item or _exists(item)]
        bare = [item for item in bare if not item.startswith(tuple(f"{n}=" for n in inputs))]
        named = [item for item in request.files if item not in bare]
        for name, text in by_name(inputs, named, "--input", "FILE").items():
            sources[name] = self._listed(text)
        for text in bare:
            files = self._listed(text)
            for name in self._inputs_in(text, list(files.values())):
                if name in sources:
                    raise InputError(f"--input names input {name!r} twice")
                sources[name] = files
        return sources

    def _listed(self, text: str) -> dict[str, Path]:
        if not text:
            raise InputError("--input takes NAME=FILE or NAME=DIR, and the path is missing")
        if not _exists(text) or not (path := Path(text).expanduser()).is_dir():
            return {"": Path(text).expanduser()}
        files, others = files_in(path)
        self.left_out += others
        return {str(file.relative_to(path)): file for file in files}

    def _inputs_in(self, text: str, files: list[Path]) -> list[str]:
        """Those that an --input without a name gives."""
        inputs = self._graph.inputs
        if len(inputs) == 1:
            return list(inputs)
        if any(kind_of(file) != "archive" for file in files):
            raise InputError(f"--input takes NAME=FILE, not {text!r}; the inputs: {quoted(inputs)}")
        given: list[str] = []
        for file in files:
            with reading(file):
                keys = keys_of(file)
                if not (own := [name for name in inputs if name in keys]):
                    raise InputError(
                        f"its arrays are {quoted(keys)}, and the model's inputs {quoted(inputs)}"
                    )
            if own != (given := given or own):
                raise InputError(f"{file} gives {quoted(own)}, but {files[0]} {quoted(given)}")
        return given

    def _ports_of(self, request: InputRequest) -> dict[str, Port]:
        inputs = self._graph.inputs
        names = dict.fromkeys(n for declared in inputs.values() for n in _open_names(declared) if n)
        texts = by_name(names, request.dims, "--dim", "N", "named dimension")
        lengths = {name: parsed_length(name, text) for name, text in texts.items()}
        types = {name: _with_lengths(declared, lengths) for name, declared in inputs.items()}
        for name, text in by_name(inputs, request.shapes, "--shape", "1x3x224x224").items():
            kinds = set(map(kind_of, self._sources.get(name, {}).values()))
            if kinds and not kinds & {"picture", "sound"}:
                raise InputError(f"input {name!r} has both --input and --shape; give one")
            shape, declared = limited(parsed_shape(text)), types[name]
            declared.check(name, np.broadcast_to(np.zeros((), declared.dtype), shape))
            types[name] = replace(declared, dims=shape)
        return {name: Port(name, own, of_input(self._graph, name)) for name, own in types.items()}

    def _refuse_idle_flags(self) -> None:
        kinds = set(map(kind_of, self.paths))
        for field in fields(self._stated):
            takers = [_ONLY_FOR[field.name]] if field.name in _ONLY_FOR else ["picture", "sound"]
            if getattr(self._stated, field.name) not in (None, ()) and kinds.isdisjoint(takers):
                raise InputError(
                    f"--{field.name.replace('_', '-')} is for an --input that is a "
                    f"{' or '.join(takers)} file, and there is none"
                )

    def _read(self, row: Mapping[str, Path]) -> Feeds:
        arrays = {}
        for name, path in row.items():
            arrays[name], done = read_input(path, self._ports[name], self._stated)
            self._done[name, done][path] = None
        # A dimension that has one name in several inputs has one length.
        known = {name: port.type.dims for name, port in self._ports.items()}
        lengths = {
            dim_name: length
            for name, dims in (known | {name: x.shape for name, x in arrays.items()}).items()
            for dim_name, length in zip(
                _open_names(self._graph.inputs[name]), dims or (), strict=False
            )
            if dim_name and isinstance(length, int)
        }
        shapes, open_ended = {}, {}
        for name in (name for name in self._ports if name not in arrays):
            declared = _with_lengths(self._ports[name].type, lengths)
            shapes[name] = limited(tuple(d for d in declared.dims or () if isinstance(d, int)))
            if shapes[name] != declared.dims:
                open_ended[name] = declared
        if open_ended:
            raise InputError(_ask_for_shapes(open_ended))
        return Feeds(self._graph.inputs, arrays, shapes)


def _exists(text: str) -> bool:
    try:
        return Path(text).expanduser().exists()
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot read {text}: {getattr(error, 'strerror', error)}") from None


def _open_names(declared: InputType) -> list[str]:
    """For each dimension. Some exporters call every open one "?", which names nothing."""
    return [
        name if isinstance(dim, str) and name not in ("?", "-1", "None") else ""
        for dim, name in zip(declared.dims or (), declared.dim_names, strict=False)
    ]


def _with_lengths(declared: InputType, lengths: Mapping[str, int]) -> InputType:
    if not (declared.dims and declared.dim_names):
        return declared
    pairs = zip(_open_names(declared), declared.dims, strict=True)
    return replace(declared, dims=tuple(lengths.get(name, dim) for name, dim in pairs))


def _paired(sources: Mapping[str, Mapping[str, Path]]) -> list[dict[str, Path]]:
    """Folders go together by their files' names, or, if they share none, in order."""
    folders = {name: files for name, files in sources.items() if "" not in files}
    shared = {name: files[""] for name, files in sources.items() if "" in files}
    stems = {
        name: [str(Path(own).with_suffix("")) for own in files] for name, files in folders.items()
    }
    first = next(iter(folders), "")
    for name, own in stems.items():
        lone = sorted(set(own) ^ set(stems[first]))
        if lone and not set(own).isdisjoint(stems[first]):
            raise InputError(
                f"the folders of inputs {first!r} and {name!r} differ: only one has {lone[0]!r}"
            )
        if len(own) != len(stems[first]):
            raise InputError(
                f"the folder of input {first!r} has {counted(len(stems[first]), 'sample')}, "
                f"and that of {name!r} has {len(own):,}"
            )
    rows = zip(*(files.values() for files in folders.values()), strict=True)
    return [dict(zip(folders, row, strict=True)) | shared for row in rows] or [shared]


def _some(paths: list[Path]) -> str:
    more = len(paths[_MAX_NAMED:])
    return printable(", ".join(map(str, paths[:_MAX_NAMED]))) + f" and {more:,} more" * bool(more)


def _ask_for_shapes(inputs: Mapping[str, InputType]) -> str:
    said, shapes, lengths, all_named = [], [], dict[str, int](), True
    for name, declared in inputs.items():
        dims = declared.dims
        said.append(f"{name!r} is {'of any rank' if dims is None else format_shape(dims)}")
        dims = (1, 3, "?", "?") if dims is None else dims
        usual = 224 if len(dims) == 4 else 16
        guess = [dim if isinstance(dim, int) else usual if i else 1 for i, dim in enumerate(dims)]
        shapes.append(f"--shape {shlex.quote(f'{name}={format_shape(tuple(guess))}')}")
        names = _open_names(declared)
        all_named &= sum(map(bool, names)) == sum(isinstance(dim, str) for dim in dims)
        lengths = {n: length for n, length in zip(names, guess, strict=False) if n} | lengths
    by_dims = " ".join(f"--dim {shlex.quote(f'{name}={n}')}" for name, n in lengths.items())
    ways = [f"  {by_dims}\nor"] * all_named + [f"  {' '.join(shapes)}"]
    return "\n".join(
        [f"the model leaves shapes open: {'; '.join(said)}. Give them, for example:", *ways]
    )
