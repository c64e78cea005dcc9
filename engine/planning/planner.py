"""Turn nodes into steps, for one set of input shapes."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from clproof.engine.launch.builder import Builder, Launch, Operand, Step
from clproof.engine.launch.epilogue import HEADS, Chain
from clproof.engine.launch.images import NotForImages, as_buffer, as_image, require_for_images
from clproof.engine.launch.runtime import Runtime
from clproof.engine.launch.variants import Work
from clproof.engine.memory.allocator import Slot
from clproof.engine.memory.storage import FLOAT, HALF, NATIVE, storage_type
from clproof.engine.ops import LAUNCHERS
from clproof.engine.ops.image import IMAGE_OPS
from clproof.engine.planning.jumps import Jump, Role
from clproof.engine.planning.layer_norm import SPELLING, as_one_node
from clproof.engine.planning.options import Options
from clproof.engine.planning.schedule import Schedule, static_inputs
from clproof.engine.planning.stage import STEERS, Group, Placement, Stage
from clproof.engine.support.errors import TooLargeError
from clproof.engine.umat.tensor import Tensor, Value
from clproof.reference import UnsupportedError
from clproof.reference.dtypes import output_dtypes
from clproof.reference.errors import NoRoomError
from clproof.reference.evaluation import run_node
from clproof.reference.graph import InputType, Node
from clproof.reference.ops import OPS
from clproof.reference.ops.control_flow import BRANCHES, branch_taken
from clproof.reference.room import FoldingRoom
from clproof.reference.shapes import Array, DType

ON_SHAPES = "it depends only on shapes"
_WORTH_A_LAUNCH = 1024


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
    return _Planner(runtime, schedule, start, values, options).plan(keep)


class _Planner:
    def __init__(
        self,
        runtime: Runtime,
        schedule: Schedule,
        start: int,
        values: Mapping[str, Value],
        options: Options,
    ) -> None:
        self._runtime, self._schedule, self._options = runtime, schedule, options
        self._graph, self._stage = schedule.graph, Stage(start)
        self._tensors = {name: x for name, x in values.items() if isinstance(x, Tensor)}
        arrays = {name: x for name, x in values.items() if not isinstance(x, Tensor)}
        self._host = {**self._graph.constants, **arrays}
        self._room = FoldingRoom(self._graph.constants)
        self._made: dict[str, tuple[Operand, DType]] = {}
        self._makers: dict[str, Node] = {}
        # Each value in each storage type and layout in which a kernel has wanted it.
        self._forms: dict[tuple[str, DType, bool], Operand] = {}

    def plan(self, keep: Collection[str]) -> Stage:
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
                    stage.groups.append(self._group(node))
                    stage.stop += len(stage.groups[-1].placement.nodes)
                except (TooLargeError, NoRoomError):
                    raise
                except UnsupportedError as refusal:
                    stage.refusal = refusal
                if OPS[node.op].shaped_by_data and node not in self._schedule.on_shapes:
                    break
            for name in self._made:
                if self._schedule.last_use[name] >= stage.stop:
                    self._hand_over(name, name in keep)
        return stage

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        steps, forms = len(self._stage.steps), len(self._forms)
        try:
            yield
        except BaseException:
            for step in self._stage.steps[steps:]:
                if isinstance(step, Launch):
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
            if group := self._layer_norm(node, dtypes[0]):
                return group
            if self._options.layout != "image":
                return self._on_device(node, dtypes, "buffer")
            try:
                return self._on_device(node, dtypes, "image")
            except NotForImages as reason:
                return self._on_device(node, dtypes, "buffer", str(reason))

    def _on_shapes(self, node: Node) -> Group:
        inputs = {
            # Of a tensor on the device, only the shape is read.
            name: np.broadcast_to(np.uint8(0), self._value(name).shape)
            if name in self._made or name in self._tensors
            else self._host[name]
            for name in filter(None, node.inputs)
        }
        outputs = run_node(node, inputs, self._room)
        self._host |= outputs
        self._stage.known |= outputs
        return Group(Placement((node,), "host", ON_SHAPES), {}, dict(outputs), [])

    def _layer_norm(self, first: Node, dtype: DType) -> Group | None:
        if first.op != SPELLING[0] or not self._options.fusion:
            return None
        end, constants = self._stage.stop + len(SPELLING), self._graph.constants
        nodes = self._graph.nodes[self._stage.stop : end]
        shape = self._value(first.inputs[0]).shape
        whole = as_one_node(
            nodes, constants, shape, dtype, storage_type(dtype, self._options.precision)
        )
        if (
            not whole
            or any(self._schedule.last_use[node.outputs[0]] >= end for node in nodes[:-1])
            or any(node.name in self._options.on_host for node in nodes)
        ):
            return None
        why = "it has no kernel for images" if self._options.layout == "image" else ""
        group = self._on_device(whole, (dtype,), "buffer", why)
        unread = {name: constants[name] for n in nodes for name in n.inputs if name in constants}
        placement = replace(group.placement, nodes=nodes)
        return replace(group, placement=placement, inputs={**unread, **group.inputs})

    def _on_device(self, node: Node, dtypes: tuple[DType, ...], where: str, why: str = "") -> Group:
        steps, (file, launcher) = self._stage.steps, LAUNCHERS[node.op]
        first, imaged = len(steps), self._image_inputs(node) if where == "image" else 0
        launcher = IMAGE_OPS[node.op].launcher if imaged else launcher
        chain = self._chain(node, dtypes[0])
        builder = Builder(self._runtime, self._options.precision, node, file, steps, chain)
        sources: dict[str, Operand | Array] = {}
        with self._undone_on_error():
            inputs = [self._input(builder, i, i < imaged, sources) for i in range(len(node.inputs))]
            work = partial(self._work, node, chain, where)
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
                    made[name] = (builder.copied(y) if aliased else y, dtypes[i])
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

    def _work(self, node: Node, chain: Chain | None, where: str) -> Work:
        nodes, known = (node, *(chain.taken if chain else ())), self._graph.constants
        own = {"", *(name for each in nodes for name in each.outputs)}
        names = [name for each in nodes for name in each.inputs if name not in own]
        fixed = {n: self._host[n] for n in names if n in known or n in static_inputs(node)}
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
        links = self._schedule.links.get(node)
        if not links or node.op not in HEADS or not self._options.fusion:
            return None
        forced = [i for i, link in enumerate(links) if link.name in self._options.on_host]
        links = links[: min(forced, default=len(links))]
        names, first = [each.outputs[0] for each in (node, *links)], self._stage.stop + 1
        last_use = {name: self._schedule.last_use[name] - first for name in names}
        constants = self._graph.constants
        others = {name for link in links for name in link.inputs} - {"", *names}
        tensors = {
            name: self._value(name).shape
            for name in others
            if name not in constants and self._dtype(name) == dtype
        }
        return Chain(names[0], dtype, links, constants, tensors, last_use)

    def _value(self, name: str) -> Operand | Value:
        return self._made[name][0] if name in self._made else self._given(name)

    def _given(self, name: str) -> Value:
        return self._tensors[name] if name in self._tensors else self._host[name]

    def _dtype(self, name: str) -> DType:
        return self._made[name][1] if name in self._made else self._given(name).dtype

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
        fixed = name in self._graph.constants or name in self._stage.known
        if name in self._tensors:
            storage = self._dtype(name)
        elif not fixed and self._converts(self._dtype(name), storage, self._host[name].size):
            storage = FLOAT
        if (key := (name, storage, False)) not in self._forms:
            shape, label = self._given(name).shape, f"input {name!r}"
            if fixed:
                shared = name in self._graph.constants
                slot = Slot(label, shape, storage, data=self._host[name], shared=shared)
            else:
                slot = Slot(label, shape, storage, feed=name)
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
        return self._forms[key]

    def _hand_over(self, name: str, kept: bool) -> None:
        """Results leave in buffers."""
        (x, dtype), stage = self._made[name], self._stage
        first, precision = len(stage.steps), self._options.precision
        builder = Builder(self._runtime, precision, self._makers[name], "", stage.steps)
        if x.counted:
            stage.results[name] = (x, dtype)
            return
        storage = dtype if kept or self._converts(dtype, x.storage, x.size) else x.storage
        y = self._form(builder, name, x, storage, False)
        if kept:
            stage.kept.add(name)
        stage.results[name] = (y, dtype)
        if y is not x:
            steps = stage.steps[first:]
            placement = Placement(
                (), "buffer", "", _kernels(steps), frozenset([name] * x.slot.image)
            )
            stage.groups.append(Group(placement, {name: x}, {name: y}, steps))


def _kernels(steps: list[Step]) -> tuple[str, ...]:
    names = (step.kernel.name if isinstance(step, Launch) else "copy" for step in steps)
    return tuple(dict.fromkeys(names))
