"""Run a graph stage by stage, with a plan for each set of shapes: kept, patched or new."""

from collections import ChainMap, Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, cast

from clproof.engine.launch.runtime import Runtime
from clproof.engine.memory.allocator import Allocator, Slot
from clproof.engine.planning.boundary import checked_feeds, results
from clproof.engine.planning.jumps import Jump, Loops, Role
from clproof.engine.planning.options import Options
from clproof.engine.planning.plan import Observer, Plan
from clproof.engine.planning.plan_memory import Weights
from clproof.engine.planning.planner import Given, plan_stage
from clproof.engine.planning.schedule import Schedule
from clproof.engine.planning.stage import STEERS, Placement, Snapshot, Stage
from clproof.engine.support.errors import TooLargeError
from clproof.engine.umat.tensor import Tensor, Value, as_array
from clproof.reference.evaluation import run_node
from clproof.reference.graph import Graph, Node
from clproof.reference.shapes import Array, DType, Shape

# Each plan holds device memory, so only those of the most recent shapes are kept.
_PLANS_FOR_EACH_STAGE = 4


class _Key(NamedTuple):
    """What a plan depends on. A patch can change only `shapes`."""

    keep: frozenset[str]
    types: frozenset[tuple[str, DType, bool]]
    shapes: frozenset[tuple[str, Shape, bytes | None]]
    """With the elements of the values that decide others' shapes."""


class Executor:
    def __init__(
        self,
        graph: Graph,
        runtime: Runtime,
        allocator: Allocator,
        options: Options,
        fallback: bool,
    ) -> None:
        self.options = options
        self.options.check(runtime)
        self.schedule = Schedule(graph)
        self.graph = self.schedule.graph
        self.on_host: dict[Node, str] = {}
        """The nodes that ran on the reference, with the reason."""
        self._last_run: dict[tuple[int, bool], Plan | Node] = {}
        self._times: Counter[tuple[int, bool]] = Counter()
        self.admit: Callable[[Stage], None] = lambda stage: None
        """Is shown each new plan's stage before it runs, and may refuse it."""
        self._runtime, self._allocator, self._fallback = runtime, allocator, fallback
        self._plans: dict[int, dict[_Key, Plan]] = defaultdict(dict)
        self._recent: dict[int, deque[_Key]] = defaultdict(
            partial(deque, maxlen=_PLANS_FOR_EACH_STAGE)
        )
        self._weights: Weights = {}
        made = {name for node in self.graph.nodes for name in node.outputs}
        self._inner = made - {*self.graph.outputs, *self.schedule.deciding}

    @property
    def last_run(self) -> list[Plan | Node]:
        """Its plans, and its nodes on the host. Of a loop, those of the last iteration."""
        return list(self._last_run.values())

    def times_run(self) -> list[int]:
        """How often the last run came to each of those."""
        return list(self._times.values())

    def run(
        self,
        feeds: Mapping[str, Value],
        observe: Observer | None = None,
        behind: Callable[[], object] | None = None,
    ) -> dict[str, Array]:
        """`observe` is shown each group that has ended. The plan is the same with it and without.

        `behind` is for each plan's `run`.
        """
        return cast("dict[str, Array]", self.run_keeping(feeds, frozenset(), observe, behind))

    def run_keeping(
        self,
        feeds: Mapping[str, Value],
        keep: frozenset[str],
        observe: Observer | None = None,
        behind: Callable[[], object] | None = None,
    ) -> dict[str, Value]:
        """The outputs that `keep` names stay on the device, as does what passes between stages."""
        graph, position, last_use = self.graph, 0, self.schedule.last_use
        values = checked_feeds(graph, feeds, pool := self._allocator.pool)
        self._last_run, self._times = {}, Counter()
        pool.reopen()
        loops, sent = Loops(as_array), dict[int, tuple[object, dict[Slot, Value]]]()
        while position < len(graph.nodes):
            if isinstance(node := graph.nodes[position], Jump) and node.op != "If":
                position, values = self._iterate(node, position, values, loops, observe)
                continue
            plan = self._plan(position, values, keep)
            stage = plan.stage
            if stage.refusal and not self._fallback:
                raise type(stage.refusal)(f"{stage.refusal}, and fallback is off")
            if loops and (position not in sent or sent[position][0] != (plan, plan.patches)):
                sent[position] = (plan, plan.patches), {}
            values |= plan.run(values, observe, behind, sent[position][1] if loops else None)
            self._note(position, plan)
            position = stage.stop
            if stage.refusal:
                values |= self._fall_back(graph.nodes[position], values, stage.refusal, observe)
                self._note(position, graph.nodes[position])
                position += 1
            values = {name: value for name, value in values.items() if last_use[name] >= position}
        outputs = results(graph, values, keep, pool)
        pool.expect(sum(outputs[name].nbytes for name in keep))
        if keep:
            # With no read to wait for, a loop would queue work without end, and see errors late.
            self._runtime.driver.finish()
        return outputs

    def device_bytes(self) -> int:
        """What the kept plans and the weights hold."""
        plans = (plan for kept in self._plans.values() for plan in kept.values())
        return sum(plan.own_bytes for plan in plans) + sum(x.size for x in self._weights.values())

    def close(self) -> None:
        for plans in self._plans.values():
            while plans:
                plans.popitem()[1].release()
        while self._weights:
            self._allocator.release(self._weights.popitem()[1])
        self._allocator.pool.close()

    def _note(self, position: int, part: Plan | Node) -> None:
        self._last_run[key := (position, isinstance(part, Plan))] = part
        self._times[key] += 1

    def _iterate(
        self,
        jump: Jump,
        position: int,
        values: dict[str, Value],
        loops: Loops,
        observe: Observer | None,
    ) -> tuple[int, dict[str, Value]]:
        """Begin a loop's next iteration, or end it. Gives the position and the values by then."""
        with jump.named_in_errors():
            again = loops.arrive(jump, ChainMap(values, self.graph.constants)).goes_on()  # type: ignore[arg-type]
            made = loops.leave(jump, again)
        if observe:
            placement = Placement((jump,), "host", STEERS, enters="body" * again)
            observe(Snapshot(placement, {}, {} if again else made))
        following = self.schedule.jumps[jump.source, Role.ENTER if again else Role.REPEAT] + 1
        last_use, first = self.schedule.last_use, max(position + 0.5, following)
        live = {name: x for name, x in values.items() if last_use[name] >= first}
        return following, live | {n: x for n, x in made.items() if last_use[n] >= following}

    def _fall_back(
        self, node: Node, values: dict[str, Value], refusal: Exception, observe: Observer | None
    ) -> dict[str, Array]:
        read = {name: as_array(values[name]) for name in set(node.inputs) if name in values}
        known = {**self.graph.constants, **read}
        outputs = run_node(node, known)
        self.on_host[node] = str(refusal)
        if observe:
            placement = Placement((node,), "host", str(refusal).removeprefix(f"{node}: "))
            observe(Snapshot(placement, {n: known[n] for n in node.inputs if n}, outputs))
        return outputs

    def _plan(self, position: int, values: dict[str, Value], keep: frozenset[str]) -> Plan:
        """A tensor among `values` that decides a shape becomes an array."""
        types, shapes = [], list[tuple[str, Shape, bytes | None]]()
        for name, x in values.items():
            if name in self.schedule.deciding:
                values[name] = x = as_array(x)
                shapes.append((name, x.shape, x.tobytes()))
            else:
                shapes.append((name, x.shape, None))
            types.append((name, x.dtype, isinstance(x, Tensor)))
        key = _Key(keep, frozenset(types), frozenset(shapes))
        plans, recent = self._plans[position], self._recent[position]
        if (plan := plans.pop(key, None)) is None:
            # Shapes that come back get a plan of their own, and are not patched to and fro.
            plan = None if key in recent else self._patched(plans, key, values)
            if not plan:
                if len(plans) >= _PLANS_FOR_EACH_STAGE:
                    plans.pop(next(iter(plans))).release()
                kept = keep and keep | self._inner
                stage = plan_stage(
                    self._runtime, self.schedule, position, values, self.options, kept
                )
                plan = Plan(stage, self._allocator, self._weights)
            try:
                self.admit(plan.stage)
            except BaseException:
                plan.release()
                raise
            recent.append(key)
        plans[key] = plan
        return plan

    def _patched(self, plans: dict[_Key, Plan], key: _Key, values: dict[str, Value]) -> Plan | None:
        """The latest of `plans` that can be made to fit. It is taken out of them."""
        for old in reversed(list(plans)):
            if (old.keep, old.types) != (key.keep, key.types):
                continue
            given: dict[str, Given | Array] = {}
            for name, _, elements in key.shapes - old.shapes:
                x = values[name]
                outline = Given(x.shape, x.dtype, isinstance(x, Tensor))
                given[name] = outline if elements is None else as_array(x).copy()
            try:
                if plans[old].patch(given):
                    return plans.pop(old)
            except BaseException as error:
                plans.pop(old).release()
                # A new plan leaves no room to grow, and may fit.
                if not isinstance(error, TooLargeError):
                    raise
        return None
