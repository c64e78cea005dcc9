"""Parse a .json program: Paddle's PIR, in which each value is made once and has a number."""

from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from clproof.reference.errors import ModelError, UnsupportedError, require
from clproof.reference.readers.paddle.program import (
    Op,
    Program,
    Slots,
    Type,
    require_bounded,
    variables,
)

_NEWEST_VERSION = 4
_DIALECTS = {"0": "builtin.", "1": "", "2": "cf."}
_ELEMENTS = {
    **{f"t_f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"t_i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{"t_ui8": "uint8", "t_bool": "bool", "t_bf16": "bfloat16"},
    **{"t_c64": "complex64", "t_c128": "complex128"},
}


class _Tagged(Struct):
    """A type or an attribute's value. JSON has no infinity or NaN, so those are words."""

    tag: str = field(name="#")
    data: Raw = field(name="D", default=Raw(b"null"))
    word: str | None = field(name="VD", default=None)

    @property
    def kind(self) -> str:
        return self.tag.rpartition(".")[2]


class _TensorType(Struct, array_like=True):
    element: _Tagged
    dims: tuple[int, ...]


class _Attribute(Struct, rename={"name": "N", "value": "AT"}):
    name: str
    value: _Tagged


class _Operand(Struct, rename={"number": "%"}):
    number: int


class _Result(Struct, rename={"number": "%", "type": "TT"}):
    type: _Tagged
    number: int = 0


class _Argument(Struct, rename={"number": "#", "type": "TT"}):
    number: int
    type: _Tagged


class _Op(Struct, rename={"tag": "#", "attributes": "A", "operands": "I", "results": "O"}):
    """A parameter is short of this: its attributes are bare values, and its result is no list."""

    tag: str
    attributes: Raw
    results: list[_Result] | _Result
    operands: tuple[_Operand, ...] = ()
    of_results: Raw = field(name="OA", default=Raw(b"[]"))
    regions: tuple["_Region", ...] = ()


class _Block(Struct):
    ops: list[_Op]
    args: tuple[_Argument, ...] = ()


class _Region(Struct):
    blocks: tuple[_Block, ...]


class _Module(Struct):
    regions: tuple[_Region]


class _Header(Struct):
    magic: str = ""
    version: int = 0


class _File(Struct):
    base_code: _Header = field(default_factory=_Header)
    program: Raw = Raw(b"null")


def parse(contents: bytes) -> Program:
    try:
        file = _decoded(contents.removeprefix(b"\xef\xbb\xbf"), _File)
        require(file.base_code.magic == "pir", "it is JSON, but not a Paddle program")
        if file.base_code.version > _NEWEST_VERSION:
            raise UnsupportedError(
                f"it has version {file.base_code.version} of Paddle's format; "
                f"clproof ends at {_NEWEST_VERSION}, which Paddle 3.3 writes"
            )
        return _Parser().program(_decoded(file.program, _Module))
    except RecursionError:
        raise ModelError("it is not a Paddle program: it nests too deeply") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ModelError(f"it is not a Paddle program, or is cut short ({error})") from None


class _Parser:
    """Values become variables, as a .pdmodel has them. One that is a list becomes several.

    An op that works in place writes its operand's variable, and a block's results are assigned.
    """

    def __init__(self) -> None:
        self._program = Program(is_pir=True)
        self._values: dict[int, list[str]] = {0: []}
        self._op_count = self._variable_count = self._depth = 0

    def program(self, module: _Module) -> Program:
        self._program.ops = self._block(module.regions[0], [])
        return self._program

    def _block(self, region: _Region, yielded_to: list[str]) -> list[Op]:
        ops: list[Op] = []
        self._depth += 1
        for block in region.blocks:
            self._op_count += len(block.ops)
            require_bounded(self._op_count, self._variable_count, self._depth - 1)
            for op in block.ops:
                ops += self._op(op, yielded_to)
        self._depth -= 1
        return ops

    def _op(self, op: _Op, yielded_to: list[str]) -> list[Op]:
        if isinstance(op.results, _Result):
            name = _decoded(op.attributes, tuple[int, int, int, str])[3]
            self._program.weights[name] = _only(self._declare(op.results))
            return []
        dialect, _, kind = op.tag.partition(".")
        kind = _DIALECTS.get(dialect, f"{dialect}.") + kind
        attributes = _attributes(op.attributes)
        # Paddle prints a value by its number, and records the layer that an op came from.
        name = f"{attributes.get('struct_name', '')}{kind}"
        name += "".join(f"%{result.number}" for result in op.results[:1])
        inputs: Slots = dict(enumerate(self._read(name, x.number) for x in op.operands))
        self._count(sum(map(len, inputs.values())) // 4)
        if self._renames(kind, op.results, variables(inputs), attributes):
            return []
        if kind == "cf.yield":
            return [_assignment(name, variables(inputs), yielded_to)]
        if kind == "while":
            return self._loop(op, op.results, name, variables(inputs))
        made = [self._declare(result) for result in op.results]
        if kind in ("data", "feed", "fetch"):
            self._end(kind, op, attributes.get("name"), inputs[0] if inputs else _only(made))
            return []
        if kind.endswith(("_", "array_pop")) and inputs and made:
            made[0] = inputs[len(inputs) - 1 if kind == "assign_out_" else 0]
            self._values[op.results[0].number] = made[0]
        outputs: Slots = dict(enumerate(made))
        blocks = [self._block(region, variables(outputs)) for region in op.regions]
        return [Op(kind.removesuffix("_"), name, inputs, outputs, attributes, blocks)]

    def _renames(
        self, kind: str, results: list[_Result], read: list[str], attributes: dict[str, Any]
    ) -> bool:
        """Whether the op only packs values into a list or takes them out, which is then done."""
        if kind == "builtin.combine":
            parts = [read]
        elif kind == "builtin.split":
            parts = [[name] for name in read]
        elif kind == "builtin.slice":
            parts = [[name] for at, name in enumerate(read) if at == attributes.get("index")]
        else:
            return kind == "builtin.shadow_output"
        require(len(parts) == len(results), f"a {kind} op does not fit its list")
        self._values |= {result.number: part for result, part in zip(results, parts, strict=True)}
        return True

    def _end(self, kind: str, op: _Op, name: Any, held: list[str]) -> None:
        require(isinstance(name, str) and name, f"a {kind} op has no name")
        program = self._program
        if kind == "fetch":
            program.outputs[name] = _only(held)
        elif _attributes(op.of_results).get("persistable") == [True] and kind == "data":
            program.weights[name] = _only(held)
        else:
            program.inputs[name] = _only(held)

    def _loop(self, op: _Op, results: list[_Result], name: str, first: list[str]) -> list[Op]:
        body, condition = _only(op.regions), f"{name}/condition"
        state = [self._declare(argument) for argument in _only(body.blocks).args]
        require(len(state) == len(results), f"{name} and its body differ in their variables")
        self._values |= {result.number: held for result, held in zip(results, state, strict=True)}
        carried = [condition, *map(_only, state)]
        loop = Op("while", name, {0: [condition]}, {}, {}, [self._block(body, carried)])
        return [_assignment(name, first, carried), loop]

    def _declare(self, value: _Result | _Argument) -> list[str]:
        types = {f"%{value.number}": value.type}
        if value.type.kind == "t_vec":
            parts = _decoded(value.type.data, list[_Tagged])
            types = {f"%{value.number}.{at}": part for at, part in enumerate(parts)}
        self._count(len(types))
        for name, each in types.items():
            if each.kind in ("t_dtensor", "t_dense_tensor_array"):
                tensor = _decoded(each.data, _TensorType)
                element = _ELEMENTS.get(tensor.element.kind, tensor.element.kind)
                self._program.types[name] = Type(element, tensor.dims, each.kind != "t_dtensor")
        if value.number:
            require(value.number not in self._values, f"value %{value.number} is made twice")
            self._values[value.number] = [] if value.type.kind == "NULL" else list(types)
        return list(types)

    def _read(self, reader: str, number: int) -> list[str]:
        require(
            number in self._values,
            f"{reader} reads %{number} before anything has made it: "
            "the program is cyclic, out of order or incomplete",
        )
        return self._values[number]

    def _count(self, more: int) -> None:
        self._variable_count += more
        require_bounded(self._op_count, self._variable_count, 0)


def _assignment(name: str, values: list[str], targets: list[str]) -> Op:
    require(len(values) == len(targets), f"{name} has {len(values)} values for {len(targets)}")
    return Op("cf.yield", name, {0: values}, {0: targets})


def _only(items: Any) -> Any:
    require(len(items) == 1, f"an op has {len(items)} values or blocks where one is due")
    return items[0]


def _decoded(data: Raw | bytes, kind: Any) -> Any:
    return msgspec.json.decode(data, type=kind)


def _attributes(data: Raw) -> dict[str, Any]:
    return {each.name: _plain(each.value) for each in _decoded(data, list[_Attribute])}


def _plain(value: _Tagged, nested: bool = False) -> Any:
    if value.word is not None:
        return float({"INF": "inf", "-INF": "-inf"}.get(value.word, "nan"))
    if value.kind == "a_array" and not nested:
        return [_plain(each, nested=True) for each in _decoded(value.data, list[_Tagged])]
    if value.kind == "a_scalar":
        return _decoded(value.data, tuple[str, bool | int | float])[1]
    if value.kind == "a_intarray":
        return _decoded(value.data, list[int])
    if value.kind in ("a_array", "a_place", "a_type", "a_c64", "a_c128"):
        return None
    return _decoded(value.data, bool | int | float | str | None)
