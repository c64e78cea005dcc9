"""Which files make up a Paddle model. Users name its program, weights, folder or stem."""

from pathlib import Path

from clproof.reference.errors import ModelError, require

# Paddle 3 can save both forms over one file of weights, and then prefers the first.
_PROGRAM_SUFFIXES = (".json", ".pdmodel")
_WEIGHTS_SUFFIX = ".pdiparams"
# Paddle 1 and Paddle-Lite's tools have these names.
PROGRAM_NAMES = ("__model__", "__model__.json", "model")
_WEIGHTS_NAMES = ("__params__", "params")


def program_meant_by(path: Path) -> Path:
    """The program, if `path` names a Paddle model in another way; otherwise `path`."""
    try:
        if path.is_dir():
            return _program_in(path)
        if not path.exists():
            # Paddle's own functions take the path without its suffix.
            return next(filter(Path.is_file, (Path(f"{path}{x}") for x in _PROGRAM_SUFFIXES)), path)
        if path.suffix == _WEIGHTS_SUFFIX:
            programs = [path.with_suffix(suffix) for suffix in _PROGRAM_SUFFIXES]
        elif path.name in _WEIGHTS_NAMES:
            programs = [path.with_name(name) for name in PROGRAM_NAMES]
        else:
            return path
        program = next(filter(Path.is_file, programs), None)
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    if not program:
        listed = " or ".join(each.name for each in programs)
        raise ModelError(f"{path} has a Paddle model's weights, but no {listed} lies beside it")
    return program


def weights_beside(program: Path) -> Path | None:
    """The one file with all of the weights, if the model has that."""
    files = [program.with_suffix(_WEIGHTS_SUFFIX)]
    if program.name in PROGRAM_NAMES or program.stem == "model":
        files += map(program.with_name, _WEIGHTS_NAMES)
    return next(filter(Path.is_file, files), None)


def _program_in(folder: Path) -> Path:
    found: dict[str, Path] = {}
    for path in sorted(filter(Path.is_file, folder.iterdir())):
        # Other JSON files, such as a config.json, often lie beside a model.
        has_weights = path.suffix == ".json" and path.with_suffix(_WEIGHTS_SUFFIX).exists()
        if path.suffix == ".pdmodel" or path.name in PROGRAM_NAMES or has_weights:
            found.setdefault(path.stem, path)
    require(found, f"{folder} is a directory with no Paddle model in it; name a model's file")
    listed = ", ".join(path.name for path in found.values())
    require(len(found) == 1, f"{folder} holds several Paddle models; name one of them: {listed}")
    return found.popitem()[1]
