"""Plants a mutant in the child that owns the device, in memory, and takes it out again."""

import ast
import gc
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from unittest.mock import patch

from clproof.engine.launch.runtime import Runtime
from clproof.engine.opencl.driver import Driver
from clproof.engine.opencl.handles import Kernel, Program
from clproof.engine.opencl.programs import Programs
from clproof.engine.ops import LAUNCHERS
from clproof.kernels import OVERLAY_VARIABLE, source
from mutants import seam
from mutants.mutant import Mutant, installed

_planted: list[Mutant | None] = [None]
_undo = ExitStack()


class DoesNotImport(Exception):
    """Its module would raise as it is loaded."""


def plant(mutant: Mutant | None, runtime: Runtime) -> None:
    """It stays until another is planted."""
    if [mutant] == _planted:
        return
    _undo.close()
    _planted[0] = None
    if mutant and mutant.target == "kernel":
        _plant_in_kernel(mutant, runtime)
    elif mutant and mutant.target == "launcher":
        _plant_in_launcher(mutant)
    elif mutant:
        _plant_at_seam(seam.faults()[mutant.name])
    _planted[0] = mutant


def mutated_sources(mutant: Mutant) -> dict[str, str]:
    """The text of each kernel file that holds the mutant, with its includes pasted in."""
    plain = {path.stem: source(path.stem) for path in installed("kernels").glob("*.cl")}
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ):
        Path(folder, Path(mutant.file).name).write_text(mutant.text(), encoding="utf-8")
        os.environ[OVERLAY_VARIABLE] = folder
        return {file: new for file, text in plain.items() if (new := source(file)) != text}


class _Rebuilt:
    """The programs that hold a mutant. All others are the ones that were built before."""

    def __init__(self, mutant: Mutant, runtime: Runtime) -> None:
        self.mutant, self._driver, self._plain = mutant, runtime.driver, runtime.programs.kernel
        helpers = Path(__file__).with_name("narrow.cl").read_text() * (mutant.kind == "narrow")
        self._texts = {file: helpers + text for file, text in mutated_sources(mutant).items()}
        self._programs, self._built = Programs(runtime.driver, None), set[Program | None]()

    def kernel(self, file: str, name: str, options: str) -> Kernel:
        if file not in self._texts:
            return self._plain(file, name, options)
        with patch("clproof.engine.opencl.programs.source", self._texts.__getitem__):
            kernel = self._programs.kernel(file, name, options)
        self._built.add(kernel.program)
        return kernel

    def release(self) -> None:
        for program in filter(None, self._built):
            self._driver.release(program)


_rebuilt: list[_Rebuilt] = []


def _plant_in_kernel(mutant: Mutant, runtime: Runtime) -> None:
    # They outlast a case that is run without the mutant in between.
    if _rebuilt and _rebuilt[0].mutant != mutant:
        _rebuilt.pop().release()
    _rebuilt[:] = _rebuilt or [_Rebuilt(mutant, runtime)]
    _undo.enter_context(patch.object(runtime.programs, "kernel", _rebuilt[0].kernel))


def _plant_in_launcher(mutant: Mutant) -> None:
    """Functions get new code, so that every table and partial that holds one is changed too."""
    path, text = installed(mutant.file), mutant.text()
    module = import_module("clproof." + mutant.file.removesuffix(".py").replace("/", "."))
    codes = dict(_pairs(*(compile(each, path, "exec") for each in (path.read_text(), text))))
    # The server of forks has hidden what it imported from the collector.
    gc.unfreeze()
    for function in gc.get_objects():
        if type(function) is FunctionType and function.__globals__ is vars(module):
            _undo.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = codes.get(function.__code__, function.__code__)
    for value in vars(module).values():
        if forget := getattr(value, "cache_clear", None):
            forget()
            _undo.callback(forget)
    for statement in ast.parse(text).body:
        if statement.lineno <= mutant.line <= (statement.end_lineno or 0):
            try:
                _assign_again(statement, module)
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                _undo.close()
                raise DoesNotImport(repr(error)) from error


def _assign_again(statement: ast.stmt, module: ModuleType) -> None:
    if isinstance(statement, ast.ClassDef) and is_dataclass(old := vars(module)[statement.name]):
        # The defaults of its fields are those of a generated function.
        exec(ast.unparse(statement), scope := vars(module).copy())
        made, fresh = (vars(each)["__init__"] for each in (old, scope[statement.name]))
        _undo.callback(setattr, made, "__defaults__", made.__defaults__)
        made.__defaults__ = fresh.__defaults__
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        exec(ast.unparse(statement), vars(module), values := dict[str, Any]())
        olds = {name: getattr(module, name) for name in values}
        for each in (m for name, m in sys.modules.items() if name.startswith("clproof.engine.")):
            held = {name: values[name] for name in values if vars(each).get(name) is olds[name]}
            _undo.callback(vars(each).update, {name: olds[name] for name in held})
            vars(each).update(held)
        table = {op: (LAUNCHERS[op][0], new) for op, new in values.get("LAUNCHERS", {}).items()}
        _undo.enter_context(patch.dict(LAUNCHERS, table))


def _pairs(before: CodeType, after: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    old, new = ([c for c in code.co_consts if isinstance(c, CodeType)] for code in (before, after))
    for pair in zip(old, new, strict=True) if len(old) == len(new) else ():
        yield pair
        yield from _pairs(*pair)


def _plant_at_seam(fault: seam.Fault) -> None:
    def instead(call: seam.Call, given: seam.Arguments) -> Any:
        return fault.instead(call, given) if fault.touches(given) else call(given)

    _undo.enter_context(patch.object(Driver, fault.method, seam.around(fault.method, instead)))
