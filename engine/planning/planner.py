"""Turn nodes into steps, for one set of input shapes."""

import pickle
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import islice
from math import prod
from typing import Any, NamedTuple, TypeAlias, cast
from weakref import proxy

import numpy as np

from clproof.engine.launch.builder import Builder, Launch, Operand, Step
from clproof.engine.launch.epilogue import HEADS, Chain, Depthwise
from clproof.engine.launch.images import NotForImages, as_buffer, as_image, require_for_images
from clproof.engine.launch.runtime import Runtime
from clproof.engine.launch.variants import Work
from clproof.engine.memory.allocator import Slot
from clproof.engine.memory.storage import FLOAT, HALF, NATIVE, storage_type
from clproof.engine.ops import LAUNCHERS
from clproof.engine.ops.image import IMAGE_OPS
from clproof.engine.planning.jumps import Jump, Role
from clproof.engine.planning.options import Options
from clproof.engine.planning.schedule import Schedule, static_inputs
from clproof.engine.planning.spellings.matching import Mismatch, Spelling, need
from clproof.engine.planning.stage import STEERS, Draft, Group, Placement, Stage
from clproof.engine.support.errors import TooLargeError
from clproof.engine.umat.tensor import Tensor, Value
from clproof.reference import ModelError, UnsupportedError
from clproof.reference.dtypes import output_dtypes
from clproof.reference.errors import NoRoomError
from clproof.reference.evaluation import run_again, run_node
from clproof.reference.graph import InputType, Node
from clproof.reference.ops import OPS
from clproof.reference.ops.control_flow import BRANCHES, branch_taken
from clproof.reference.ops.shape import OPS as SHAPE_OPS
from clproof.reference.room import FoldingRoom, Room
from clproof.reference.shapes import Array, DType, Shape

ON_SHAPES = "it depends only on shapes"
_WORTH_A_LAUNCH = 1024
# Larger constants count as different.
_COMPARED_ELEMENTS = 64
# A value's name, and whether its elements matter or only its shape.
Read: TypeAlias = tuple[str, bool]


def plan_stage(
    runtime: Runtime,
    schedule: Schedule,
    start: int,
    values: Mapping[str, Value],
    options: Options,
    keep: Collection[str] = (),
) -> Stage:
    """Plan from node `start` on, given the `values` by then. Those that decide shapes are arrays.

    The results that `keep` names stay on the device.
    """
    return Planner(runtime, schedule, start, values, options, keep).plan()


class Given(NamedTuple):
    """A value that is there when the stage begins."""

    shape: Shape
    dtype: DType
    on_device: bool


class Planner:
    """It keeps none of the caller's values, but for copies of those that decide shapes."""

    def __init__(
        self,
        runtime: Runtime,
        schedule: Schedule,
        start: int,
        values: Mapping[str, Value],
        options: Options,
        keep: Collection[str],
    ) -> None:
        self._runtime, self._schedule, self._options = runtime, schedule, options
        self._graph, self._stage, self._keep = schedule.graph, Stage(start, self), keep
        self._given = {n: Given(x.shape, x.dtype, isinstance(x, Tensor)) for n, x in values.items()}
        deciding = {n: np.array(x) for n, x in values.items() if n in schedule.deciding}
        self._host = {**self._graph.constants, **deciding}
        self._room = FoldingRoom(self._graph.constants)
        self._made: dict[str, tuple[Operand, DType]] = {}
        self._makers: dict[str, Node] = {}
        # Each value in each storage type and layout in which a kernel has wanted it.
        self._forms: dict[tuple[str, DType, bool], Operand] = {}
        self._met: list[Operand] = []
        self._dry = False

    def plan(self) -> Stage:
        stage, nodes = self._stage, self._graph.nodes
        with self._undone_on_error():
            while stage.stop < len(nodes) and not stage.refusal:
                node = nodes[stage.stop]
                if any(name in self._made for name in static_inputs(node)):
                    break
                if isinstance(node, Jump):
                    if node.op != "If":
                        break
                    stage.stop = self._branch(node) + 1
                    continue
                try:
                    stage.drafts.append(draft := self._draft(""))
                    stage.groups.append(draft.group)
                    stage.stop += len(draft.group.placement.nodes)
                except (TooLargeError, NoRoomError):
                    raise
                except UnsupportedError as refusal:
                    stage.refusal = refusal
                if OPS[node.op].shaped_by_data and node not in self._schedule.on_shapes:
                    break
            for name in self._made:
                if self._schedule.last_use[name] >= stage.stop:
                    stage.drafts.append(draft := self._draft(name))
                    if draft.group.inputs != draft.group.outputs:
                        stage.groups.append(draft.group)
        stage.handed_on = [x for x in stage.known if self._schedule.last_use[x] >= stage.stop]
        # No cycle may keep a closed model's weights.
        self._stage = Stage(stage.stop, proxy(self), known=stage.known, refusal=stage.refusal)
        return stage

    # What a patch needs

    def considered(self, draft: Draft) -> tuple[Node, ...]:
        """The nodes that planning looked at, also those that it did not fuse."""
        if draft.result:
            return ()
        node = self._graph.nodes[draft.position]
        spelling = self._schedule.spellings.get(node)
        spelt = spelling.nodes if spelling else ()
        second, links = self._schedule.pairs.get(node), self._schedule.links
        paired = (second, *links.get(second, ())) if second else ()
        return tuple(dict.fromkeys((node, *spelt, *links.get(node, ()), *paired)))

    def reads(self, draft: Draft) -> list[Read]:
        """What a draft depends on, besides constants."""
        nodes = self.considered(draft)
        static = {name for node in nodes for name in static_inputs(node)}
        if nodes and nodes[0] in self._schedule.on_shapes and nodes[0].op not in SHAPE_OPS:
            static.update(nodes[0].inputs)
        names = _read_by(nodes) if nodes else [draft.result] * self._may_convert(draft.result)
        return [
            (x, x in static and x in self._host) for x in names if x not in self._graph.constants
        ]

    def _may_convert(self, result: str) -> bool:
        y, dtype = self._made[result]
        return y.slot.image or y.storage != dtype

    def fact(self, name: str, elements: bool) -> Hashable:
        """All that planning can see of a value, and that may differ between two runs."""
        if elements:
            return _fact_of(self._host[name])
        x = self._value(name)
        # A launcher may read the data behind a reshaped constant.
        return (x.shape, x.slot) if isinstance(x, Operand) and x.slot.data is not None else x.shape

    def kind(self, draft: Draft) -> Hashable:
        """All else that planning can see, without names. Alike layers have drafts of one kind."""
        nodes, constants = self.considered(draft), self._graph.constants
        names = [name for node in nodes for name in (*node.inputs, *node.outputs)]
        numbers = {name: i for i, name in enumerate(dict.fromkeys(["", *names, draft.result]))}
        reads, end = dict(self.reads(draft)), draft.position + len(nodes)

        def traits(name: str) -> object:
            if name in constants:
                x = constants[name]
                return (x.dtype, _fact_of(x)) if x.size <= _COMPARED_ELEMENTS else name
            if name in reads:
                fed = name in self._given and self._given[name].on_device
                places = name in self._made, name in self._host, name in self._stage.known, fed
                return self._dtype(name), places, name in self._keep
            last_use = min(self._schedule.last_use[name], end) - draft.position
            return name in self._graph.outputs, max(last_use, -1)

        return tuple(map(traits, numbers)), *(
            (
                *(node.op, node.version, pickle.dumps(dict(node.attributes))),
                *(tuple(map(numbers.get, side)) for side in (node.inputs, node.outputs)),
                node.name in self._options.on_host,
            )
            for node in nodes
        )

    def give(self, name: str, x: Given | Array) -> Given | Array:
        """Put `x` in the place of a value that the host has, and return that one."""
        if isinstance(x, Given):
            self._given[name], before = x, self._given[name]
            return before
        if name in self._stage.known:
            self._stage.known[name] = x
        self._host[name], earlier = x, self._host[name]
        return earlier

    def on_host(self, name: str) -> Array:
        return self._host[name]

    def room(self) -> Room:
        """For what one patch computes from shapes, beside all that the first plan did."""
        return copy(self._room)

    def still_refuses(self) -> bool:
        """Whether the node behind the stage has no kernel, for the same reason, if it had none."""
        if refusal := self._stage.refusal:
            try:
                self._rehearsal(self._stage.stop, len(self._forms))._draft("")
            except UnsupportedError as again:
                return (type(again), again.args) == (type(refusal), refusal.args)
        return not refusal

    def again(self, draft: Draft) -> Draft:
        """What planning would now make of it, with no kernels, and with no change to the stage."""
        return self._rehearsal(draft.position, draft.forms_before)._draft(draft.result)

    def computed_again(self, group: Group, room: Room) -> list[Array]:
        """The results of a node that depends only on shapes. The caller watches the sizes."""
        (node,), before = group.placement.nodes, cast("dict[str, Array]", group.outputs)
        inputs = [self._for_host(name) if name else None for name in node.inputs]
        results = run_again(node, inputs, [y.dtype for y in before.values()])
        room.hold(dict(zip(before, results, strict=True)))
        return results

    def _for_host(self, name: str) -> Array:
        """Of a tensor on the device, only the shape is read."""
        if name in self._host:
            return self._host[name]
        shape = self._value(name).shape
        return np.ndarray(shape, np.uint8, b"\0", strides=(0,) * len(shape))

    def _rehearsal(self, position: int, forms: int) -> "Planner":
        dry = copy(self)
        dry._dry, dry._stage = True, Stage(position, self, known=self._stage.known)
        dry._made = self._made.copy()
        dry._forms = dict(islice(self._forms.items(), forms))
        return dry

    # Planning

    def _draft(self, result: str) -> Draft:
        """Plan the next group, or else the handing over of a `result`."""
        self._met, position, forms = [], self._stage.stop, len(self._forms)
        group = self._hand_over(result) if result else self._group(self._graph.nodes[position])
        made = list(islice(reversed(self._forms.values()), len(self._forms) - forms))
        if not result:
            made += [y for y in group.outputs.values() if isinstance(y, Operand)]
        return Draft(position, result, forms, group, self._met, made)

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        steps, forms = len(self._stage.steps), len(self._forms)
        try:
            yield
        except BaseException:
            for step in self._stage.steps[steps:]:
                if isinstance(step, Launch) and not self._dry:
                    self._runtime.driver.release(step.kernel)
            del self._stage.steps[steps:]
            while len(self._forms) > forms:
                self._forms.popitem()
            raise

    def _branch(self, jump: Jump) -> int:
        """The position behind which the plan goes on."""
        if jump.role is not Role.TEST:
            return self._schedule.jumps[jump.source, Role.JOIN]
        condition = self._host[name := jump.inputs[0]]
        with jump.named_in_errors():
            branch = branch_taken(condition)
        placement = Placement((jump,), "host", STEERS, enters=branch)
        self._stage.groups.append(Group(placement, {name: condition}, {}, []))
        self._stage.conditions.add(name)
        return self._schedule.jumps[jump.source, Role.TEST if branch == BRANCHES[0] else Role.SKIP]

    def _group(self, node: Node) -> Group:
        if node in self._schedule.on_shapes:
            return self._on_shapes(node)
        with node.named_in_errors():
            given = [self._dtype(name) if name else None for name in node.inputs]
            dtypes = output_dtypes(node, given)
            if node.op not in LAUNCHERS:
                raise UnsupportedError("it has no kernel")
            if node.name in self._options.on_host:
                raise UnsupportedError("the host was asked for")
            if group := self._spelt_out(node):
                return group
            if self._options.layout != "image":
                return self._on_device(node, dtypes, "buffer")
            try:
                return self._on_device(node, dtypes, "image")
            except NotForImages as reason:
                return self._on_device(node, dtypes, "buffer", str(reason))

    def _on_shapes(self, node: Node) -> Group:
        inputs = {name: self._for_host(name) for name in filter(None, node.inputs)}
        self._host |= (outputs := run_node(node, inputs, self._room))
        self._stage.known |= outputs
        return Group(Placement((node,), "host", ON_SHAPES), {}, dict(outputs), [])

    def _spelt_out(self, first: Node) -> Group | None:
        if (spelling := self._schedule.spellings.get(first)) and self._options.fusion:
            with suppress(Mismatch, ModelError), self._undone_on_error():
                return self._as_one(spelling)
        self._met.clear()
        return None

    def _as_one(self, spelling: Spelling) -> Group:
        nodes, steps, dtype = spelling.nodes, self._stage.steps, self._dtype(spelling.operands[0])
        need(dtype.kind == "f" and not any(node.name in self._options.on_host for node in nodes))
        dtypes: dict[str, DType] = {}
        for node in nodes:
            given = [(dtypes.get(x) or self._dtype(x)) if x else None for x in node.inputs]
            dtypes |= zip(node.outputs, output_dtypes(node, given), strict=False)
        need({*dtypes.values()} == {dtype})
        unread = _read_by(nodes).keys() - spelling.operands
        need(self._host.keys() >= {*unread, *spelling.static})
        sources: dict[str, Operand | Array] = {name: self._host[name] for name in sorted(unread)}
        first, work = len(steps), partial(self._work, nodes, None, "buffer")
        builder = self._builder(nodes[0], spelling.file, work=work)
        operands = {name: self._operand(builder, sources, name) for name in spelling.operands}
        y = spelling.launcher(builder, operands, {n: self._host[n] for n in spelling.static})
        self._made[name := nodes[-1].outputs[0]], self._makers[name] = (y, dtype), nodes[0]
        why = "it has no kernel for images" if self._options.layout == "image" else ""
        images = frozenset(n for n, x in sources.items() if isinstance(x, Operand) and x.slot.image)
        placement = Placement(nodes, "buffer", why, _kernels(steps[first:]), images)
        return Group(placement, sources, {name: y}, steps[first:])

    def _on_device(self, node: Node, dtypes: tuple[DType, ...], where: str, why: str = "") -> Group:
        steps, (file, launcher) = self._stage.steps, LAUNCHERS[node.op]
        first, imaged = len(steps), self._image_inputs(node) if where == "image" else 0
        launcher = IMAGE_OPS[node.op].launcher if imaged else launcher
        chain = self._chain(node, dtypes[0])
        builder = self._builder(node, file, chain=chain)
        sources: dict[str, Operand | Array] = {}
        with self._undone_on_error():
            inputs = [self._input(builder, i, i < imaged, sources) for i in range(len(node.inputs))]
            work = partial(self._work, (node,), chain, where)
            fetch = partial(self._operand, builder, sources)
            results = launcher(replace(builder, work=work, fetch=fetch), *inputs, **node.attributes)
            nodes = (node, *(chain.taken if chain else ()))
            read = {x.slot for x in inputs if isinstance(x, Operand)}
            made, outputs = {}, results if isinstance(results, tuple) else (results,)
            for i, (name, y) in enumerate(zip(nodes[-1].outputs, outputs, strict=False)):
                if name:
                    wide = i in OPS[node.op].wide_outputs
                    y = builder.converted(y, storage_type(dtypes[i], builder.precision, wide=wide))
                    # A reshape is free inside a plan, but a model's output has memory of its own.
                    aliased = name in self._graph.outputs and y.slot in read and not y.slot.image
                    y = builder.copied(y) if aliased else y
                    made[name] = (Operand(y.shape, y.slot, y.counted), dtypes[i])
        self._made |= made
        self._makers |= dict.fromkeys(made, node)
        for name in (name for link in nodes[1:] for name in link.inputs):
            if name in self._graph.constants:
                sources.setdefault(name, self._graph.constants[name])
        from_images = [n for n, x in sources.items() if isinstance(x, Operand) and x.slot.image]
        via_images = frozenset([*node.inputs[:imaged], *from_images])
        kernels, halves = _kernels(steps[first:]), builder.precision == NATIVE and len(nodes) > 1
        placement = Placement(nodes, where, why, kernels, via_images, half_epilogue=halves)
        return Group(placement, sources, {n: y for n, (y, _) in made.items()}, steps[first:])

    def _builder(self, node: Node, file: str, **more: Any) -> Builder:
        precision, steps = self._options.precision, self._stage.steps
        return Builder(self._runtime, precision, node, file, steps, dry=self._dry, **more)

    def _work(self, first: Sequence[Node], chain: Chain | None, where: str) -> Work:
        nodes, known = (*first, *(chain.taken if chain else ())), self._graph.constants
        static = {name for node in first for name in static_inputs(node)}
        own = {"", *(name for each in nodes for name in each.outputs)}
        names = [name for each in nodes for name in each.inputs if name not in own]
        fixed = {n: self._host[n] for n in names if n in known or n in static}
        fed = {n: InputType(self._dtype(n), self._value(n).shape) for n in names if n not in fixed}
        return Work(nodes, fed, fixed, self._options.precision, where)

    def _image_inputs(self, node: Node) -> int:
        """How many of the node's inputs, from the first, its image kernel takes as images."""
        require_for_images(node.op in IMAGE_OPS, "it has no kernel for images")
        names = node.inputs[: IMAGE_OPS[node.op].images]
        ranks = [len(self._value(name).shape) for name in names if name]
        fits = max(ranks) == 4 and (IMAGE_OPS[node.op].broadcasts or min(ranks) == 4)
        require_for_images(fits, "images hold only tensors of four dimensions")
        return len(names)

    def _chain(self, node: Node, dtype: DType) -> Chain | None:
        if node.op not in HEADS or not self._options.fusion:
            return None
        chain = self._links_of(node, dtype, self._stage.stop)
        if (second := self._schedule.pairs.get(node)) and self._options.layout == "buffer":
            chain.depthwise = self._depthwise(node, second, dtype)
        return chain if chain.links or chain.depthwise else None

    def _depthwise(self, first: Node, second: Node, dtype: DType) -> Depthwise | None:
        between, weights = self._schedule.links.get(first, ()), [*filter(None, second.inputs[1:])]
        on_host = any(node.name in self._options.on_host for node in (*between, second))
        if on_host or {*map(self._dtype, weights)} != {dtype}:
            return None
        chain = self._links_of(second, dtype, self._stage.stop + 1 + len(between))
        shapes = [self._value(name).shape for name in weights]
        return Depthwise(second, shapes, chain, self._options.always_pairs)

    def _links_of(self, node: Node, dtype: DType, position: int) -> Chain:
        links = self._schedule.links.get(node, [])
        forced = [i for i, link in enumerate(links) if link.name in self._options.on_host]
        links = links[: min(forced, default=len(links))]
        names, first = [each.outputs[0] for each in (node, *links)], position + 1
        last_use = {name: self._schedule.last_use[name] - first for name in names}
        constants = self._graph.constants
        others = {name for link in links for name in link.inputs} - {"", *names}
        tensors = {
            name: self._value(name).shape
            for name in others
            if name not in constants and self._dtype(name) == dtype
        }
        return Chain(names[0], dtype, links, constants, tensors, last_use)

    def _value(self, name: str) -> Operand | Given | Array:
        return self._made[name][0] if name in self._made else self._outside(name)

    def _outside(self, name: str) -> Given | Array:
        return self._host[name] if name in self._host else self._given[name]

    def _dtype(self, name: str) -> DType:
        return self._made[name][1] if name in self._made else self._outside(name).dtype

    def _input(
        self, builder: Builder, position: int, image: bool, sources: dict[str, Operand | Array]
    ) -> Operand | Array | None:
        name, op = builder.node.inputs[position], OPS[builder.node.op]
        if not name:
            return None
        if position in op.static:
            sources[name] = self._host[name]
            return self._host[name]
        return self._operand(builder, sources, name, image, wide=position in op.wide)

    def _operand(
        self,
        builder: Builder,
        sources: dict[str, Operand | Array],
        name: str,
        image: bool = False,
        wide: bool = False,
    ) -> Operand:
        storage = storage_type(self._dtype(name), builder.precision, wide=wide)
        source = self._made[name][0] if name in self._made else self._upload(builder, name, storage)
        # Of a value that is read in two types, the narrower follows from the wider.
        if name not in sources or wide:
            sources[name] = source
        return self._form(builder, name, source, storage, image)

    def _upload(self, builder: Builder, name: str, storage: DType) -> Operand:
        fixed = name not in self._given
        shape, label = self._outside(name).shape, f"input {name!r}"
        if on_device := not fixed and self._given[name].on_device:
            storage = self._dtype(name)
        elif not fixed and self._converts(self._dtype(name), storage, prod(shape)):
            storage = FLOAT
        if (key := (name, storage, False)) not in self._forms:
            if name in self._graph.constants:
                slot = Slot(label, shape, storage, data=self._host[name], shared=True)
            else:
                slot = Slot(label, shape, storage, feed=name)
                self._stage.tensors.update([slot] * on_device)
            self._forms[key] = builder.checked(slot)
        return self._forms[key]

    def _converts(self, dtype: DType, storage: DType, size: int) -> bool:
        """Whether floats cross as they are, since numpy is slow to make and to widen halves.

        A device of the embedded profile may lose the smallest halves on the way.
        """
        may = self._options.converts_on_device and not self._runtime.device.arithmetic.embedded
        return may and size >= _WORTH_A_LAUNCH and (dtype, storage) == (FLOAT, HALF)

    def _form(
        self, builder: Builder, name: str, x: Operand, storage: DType, image: bool
    ) -> Operand:
        self._met.append(x)
        if (x.storage, x.slot.image) == (storage, image):
            return x
        if (key := (name, storage, image)) not in self._forms:
            if image:
                form = as_image(builder, self._form(builder, name, x, storage, False))
            elif x.storage == storage:
                form = as_buffer(builder, x)
            else:
                form = builder.converted(self._form(builder, name, x, x.storage, False), storage)
            self._forms[key] = form
        self._met.append(self._forms[key])
        return self._forms[key]

    def _hand_over(self, name: str) -> Group:
        """Results leave in buffers."""
        (x, dtype), stage, kept = self._made[name], self._stage, name in self._keep
        first, y = len(stage.steps), x
        if not x.counted:
            storage = dtype if kept or self._converts(dtype, x.storage, x.size) else x.storage
            y = self._form(self._builder(self._makers[name], ""), name, x, storage, False)
            stage.kept.update([name] * kept)
        stage.results[name], steps = (y, dtype), stage.steps[first:]
        placement = Placement((), "buffer", "", _kernels(steps), frozenset([name] * x.slot.image))
        return Group(placement, {name: x}, {name: y}, steps)


def _fact_of(array: Array) -> Hashable:
    return array.shape, array.tobytes()


def _read_by(nodes: Sequence[Node]) -> dict[str, None]:
    """What they read from outside, in order."""
    own = {"", *(name for node in nodes for name in node.outputs)}
    return {name: None for node in nodes for name in node.inputs if name not in own}


def _kernels(steps: list[Step]) -> tuple[str, ...]:
    names = (step.kernel.name if isinstance(step, Launch) else "copy" for step in steps)
    return tuple(dict.fromkeys(names))
