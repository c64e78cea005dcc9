"""Write small Paddle models, for the replays of reports whose models were in that format."""

from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx

from clproof.harness.cases.runtime.workload import Workload
from clproof.reference.loading import read
from clproof.reference.readers.paddle.messages import ATTRIBUTE_KINDS, DENSE_TENSOR, MESSAGES
from clproof.reference.readers.paddle.program import ELEMENT_TYPES
from clproof.reference.shapes import Array, Shape

CODES = {name: code for code, name in ELEMENT_TYPES.items()}
_KINDS = {bool: "bool", int: "int", float: "float", str: "string"}
_RESULTS = dict.fromkeys(("conv2d", "depthwise_conv2d", "conv2d_transpose"), "Output")


class Network:
    """A .pdmodel with the input "x". As for a `Chain`, small whole numbers keep its sums exact."""

    def __init__(self, name: str, shape: Shape) -> None:
        self._name, self._random = name, np.random.default_rng(list(name.encode()))
        self.feeds: dict[str, Array] = {}
        self.weights: dict[str, Array] = {}
        self.outputs: list[str] = []
        self.variables: dict[str, tuple[str, Shape]] = {}
        self.ops: list[bytes] = []
        self.last = self.feed("x", self.signs(*shape))

    def signs(self, *shape: int) -> Array:
        return (
            (self._random.integers(0, 2, prod(shape), np.int8) * 2 - 1).astype("f").reshape(shape)
        )

    def feed(self, name: str, array: Array) -> str:
        self.feeds[name], self.variables[name] = array, (array.dtype.name, array.shape)
        return name

    def add(self, op: str, exact: bool = True, rank: int = 4, **given: Any) -> str:
        """A capital marks a slot, which takes a variable or a weight. "X" is the last result."""
        made = f"{op}_{len(self.ops)}.tmp_0"
        slots = {key: given.pop(key) for key in list(given) if key[0].isupper()}
        for key, x in slots.items():
            if not isinstance(x, str):
                slots[key] = name = f"{op}_{len(self.ops)}.{key}"
                self.weights[name], self.variables[name] = x, (x.dtype.name, x.shape)
        slots.setdefault("Input" if op in _RESULTS or op == "slice" else "X", self.last)
        self.ops.append(op_bytes(op, slots, {_RESULTS.get(op, "Out"): made}, **given))
        self.variables[made], self.last = ("float32", (-1,) * rank), made
        self.outputs += [] if exact else [made]
        return made

    def conv(self, op: str, w: Array | str, bias: Array | None = None, **given: Any) -> str:
        """Paddle adds a bias in an op of its own."""
        window: dict[str, Any] = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1]}
        y = self.add(op, Filter=w, **(window | given))
        return y if bias is None else self.add("elementwise_add", Y=bias, axis=1)

    def pool(self, kind: str, size: list[int], **given: Any) -> str:
        window: dict[str, Any] = {"ksize": size, "strides": [1, 1], "paddings": [0, 0]}
        return self.add("pool2d", pooling_type=kind, **(window | given))

    def program(self, *inner_blocks: list[bytes]) -> bytes:
        fetched = dict.fromkeys([*self.outputs, self.last])
        ops = [op_bytes("feed", {}, {"Out": x}, col=at) for at, x in enumerate(self.feeds)]
        ops += self.ops
        ops += [op_bytes("fetch", {"X": y}, {}, col=at) for at, y in enumerate(fetched)]
        variables = [
            MESSAGES["Variable"](
                name=name,
                type={"kind": DENSE_TENSOR, "dense": {"tensor": _described(*described)}},
                persistable=name in self.weights,
            ).SerializeToString()
            for name, described in self.variables.items()
        ]
        blocks = [MESSAGES["Block"](parent=-1, variables=variables, ops=ops)]
        blocks += [MESSAGES["Block"](index=at, ops=x) for at, x in enumerate(inner_blocks, 1)]
        return MESSAGES["Program"](
            blocks=[x.SerializeToString() for x in blocks]
        ).SerializeToString()

    def save(self, folder: Path) -> Path:
        (folder / "inference.pdiparams").write_bytes(weight_bytes(self.weights))
        (path := folder / "inference.pdmodel").write_bytes(self.program())
        return path

    def model(self) -> onnx.ModelProto:
        """What clproof makes of its files."""
        with TemporaryDirectory(prefix="clproof-") as folder:
            return read(self.save(Path(folder)))

    def workload(self, layout: str = "buffer") -> Workload:
        file = np.frombuffer(self.model().SerializeToString(), np.uint8)
        return Workload(self._name, file, self.feeds, layout)


def op_bytes(op: str, inputs: dict[str, Any], outputs: dict[str, Any], **attributes: Any) -> bytes:
    """A slot has a name or a list of them."""
    slots = [
        [
            MESSAGES["Slot"](
                name=key, variables=[x] if isinstance(x, str) else x
            ).SerializeToString()
            for key, x in side.items()
        ]
        for side in (inputs, outputs)
    ]
    given = [_attribute(name, value) for name, value in attributes.items()]
    message = MESSAGES["Op"](type=op, inputs=slots[0], outputs=slots[1], attributes=given)
    return message.SerializeToString()


def weight_bytes(weights: dict[str, Array]) -> bytes:
    parts = []
    for _, array in sorted(weights.items()):
        header = MESSAGES["Tensor"](**_described(array.dtype.name, array.shape)).SerializeToString()
        parts += [bytes(16), len(header).to_bytes(4, "little"), header, array.tobytes()]
    return b"".join(parts)


def _described(element: str, dims: Shape) -> dict[str, Any]:
    return {"element": CODES[element], "dims": dims}


def _attribute(name: str, value: Any) -> bytes:
    kind = f"{_KINDS[type(value[0])]}s" if isinstance(value, list) else _KINDS[type(value)]
    kind = "block" if name == "sub_block" else kind
    held = {kind: value.encode() if kind == "string" else value}
    return MESSAGES["Attribute"](
        name=name, kind=ATTRIBUTE_KINDS.index(kind), **held
    ).SerializeToString()
