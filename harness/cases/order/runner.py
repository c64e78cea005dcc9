"""Runs a script on the device and on the model, side by side."""

from contextlib import ExitStack, suppress

import numpy as np

from clproof.engine.opencl import queries
from clproof.engine.opencl.constants import (
    COMMAND_TYPE,
    EVENT_INFO,
    EXECUTION_STATUS,
    PROFILING_INFO,
    QUEUE_PROPERTIES,
)
from clproof.engine.opencl.handles import CONTEXT, Event, Order
from clproof.engine.support.errors import DriverError
from clproof.harness.cases.order import rules
from clproof.harness.cases.order.callbacks import NOTE, Callbacks, may_wait, noted_memory
from clproof.harness.cases.order.commands import Commands, retain_and_release
from clproof.harness.cases.order.listing import call_name, queue_call
from clproof.harness.cases.order.observations import Observations
from clproof.harness.cases.order.pacer import event_numbers
from clproof.harness.cases.order.profiling import Times
from clproof.harness.core.case import Fact, Judgement, Place, Rig
from clproof.harness.core.element import Element
from clproof.reference.order.model import Model, apply, data, parts_of
from clproof.reference.order.script import (
    Action,
    Callback,
    Command,
    Complete,
    Finish,
    Invalid,
    Release,
    Script,
    UserEvent,
    Wait,
)
from clproof.reference.shapes import Array

_COMPLETE, _RUNNING, _SUBMITTED, _QUEUED = range(4)
_STATUS = "COMMAND_EXECUTION_STATUS"
_TYPES = {name.replace("_", ""): number for name, number in COMMAND_TYPE.values.items()}


def observe(rig: Rig, script: Script) -> Judgement:
    with ExitStack() as resources:
        run = _Run(rig, script, resources)
        try:
            for step, action in enumerate(script.actions):
                rig.mark(step)
                run.take(step, action)
            rig.mark(len(script.actions))
            run.end()
        finally:
            run.let_go()
    return run.seen.judgement


class _Run:
    def __init__(self, rig: Rig, script: Script, resources: ExitStack) -> None:
        driver = self._driver = rig.runtime.driver
        self._script, self._model = script, Model(script.queues, script.recordings)
        self.seen, self._made = (
            Observations(driver, script),
            Commands(rig.runtime, script, resources),
        )
        self._due = {number: data(script.words, -1 - number) for number in self._made.buffers}
        self._callbacks = Callbacks(driver, self._model, self._made.pacer, self.seen)
        self._events: dict[int, Event] = {}
        """By node."""
        self._reads: dict[int, tuple[Array, Array]] = {}
        self._checked: set[int] = set()
        self._check_queues()
        self._times = Times(driver, self._model, self.seen)

    def take(self, step: int, action: Action) -> None:
        driver = self._driver
        match action:
            case Command():
                self._enqueue(step, action)
            case UserEvent():
                driver.call("clCreateUserEvent", CONTEXT, gives=(event := Event()))
                self._events[step] = event
            case Complete(number, at_once):
                if not at_once:
                    self._check_held()
                driver.call("clSetUserEventStatus", self._event(number), _COMPLETE)
            case Callback(number):
                retain_and_release(driver, self._event(number))
                read = self._reads.get(self._model.events[number])
                self._callbacks.register(step, action, self._event(number), read)
            case Release(number):
                driver.release(self._events.pop(self._model.events[number]))
            case Wait(numbers):
                driver.wait(*map(self._event, numbers))
            case Finish(queue):
                driver.finish(self._made.queues[queue])
            case Invalid():
                self._must_refuse(step, action)
        self._model.take(action)
        # Over a link, a call's error would otherwise come with a later one.
        if not isinstance(action, Complete):
            driver.settle()
        if isinstance(action, Wait | Finish) or (isinstance(action, Command) and action.blocking):
            self._check_complete(call_name(action))

    def end(self) -> None:
        model, driver = self._model, self._driver
        at_once = any(isinstance(action, Invalid) for action in self._script.actions)
        # The last first, so that what comes later in the script has the chance to overtake.
        for node in sorted(model.unset, reverse=True):
            self.take(-1, Complete(model.nodes[node].event, at_once))
        for queue in self._made.queues:
            driver.flush(queue)
        for number in range(len(model.queues)):
            self.take(-1, Finish(number))
        for number, buffer in self._made.buffers.items():
            driver.read(buffer, found := np.zeros(self._script.words, np.uint32))
            self._check_words(-1, f"buffer{number}", found, self._due[number])
        if self._script.asks_types:
            self._check_types()
        if not self.seen.rules & {rules.EARLY, rules.PROPERTIES}:
            self._times.check(self._events)
        self._release_events()
        self._callbacks.check_all()

    def let_go(self) -> None:
        """Nothing but an event may be released while a user event holds a command back."""
        for node in self._model.unset:
            with suppress(DriverError):
                self._driver.call("clSetUserEventStatus", self._events[node], _COMPLETE)
                self._driver.settle()
        with suppress(DriverError):
            for queue in (*self._made.queues, self._made.pacer.queue):
                self._driver.finish(queue)
        self._release_events()

    def _release_events(self) -> None:
        while self._events:
            self._driver.release(self._events.popitem()[1])

    def _event(self, number: int) -> Event:
        return self._events[self._model.events[number]]

    def _enqueue(self, step: int, command: Command) -> None:
        model, queues, host = self._model, self._made.queues, None
        awaited = (model.nodes[model.events[number]].command for number in command.after)
        # An event of another queue may be waited for only once that queue has been flushed.
        for other in sorted({each.queue for each in awaited if each} - {command.queue}):
            self._driver.flush(queues[other])
        if command.call == "WriteBuffer":
            host = data(self._script.words, command.value)
        elif command.call == "ReadBuffer":
            memory = noted_memory(self._driver, self._script.words)
            self._reads[step], host = (memory, self._due[command.source].copy()), memory[NOTE:]
        event, after = Event() if command.event else None, tuple(map(self._event, command.after))
        self._made.enqueue(command, Order(queues[command.queue], after, False, event), host)
        if event:
            self._events[step] = event
        for part in parts_of(command, model.recordings):
            apply(part, self._due)

    def _check_held(self) -> None:
        model, events = self._model, self._events
        held = [node for node in events if model.held(node)]
        free = [events[n] for n in events if n not in model.complete and model.sure_to_end(n)]
        self._made.pacer.let_run(self._made.queues, free)
        self._times.paused(1)
        states = event_numbers(self._driver, [events[node] for node in held])
        # Whatever follows the first that goes early may only be its consequence.
        for node, state in zip(held, states, strict=True):
            command = model.nodes[node].command
            least = _RUNNING if command and may_wait(command.call) else _SUBMITTED
            most = _QUEUED if command else _SUBMITTED
            self._expect_event(node, _STATUS, least, most)
            if rules.EARLY not in self.seen.rules:
                self._check_not_started(node, state, least <= state <= most)
        if rules.EARLY not in self.seen.rules:
            self._callbacks.check_held()

    def _check_not_started(self, node: int, state: int, holds: bool) -> None:
        model, command = self._model, self._model.nodes[node].command
        place: Place = "clCreateUserEvent", "valid"
        why = "it has not been set"
        if command:
            awaited, link = next(x for x in model.nodes[node].links.items() if model.held(x[0]))
            place = link, model.queues[command.queue].kind
            why = f"it comes after line {awaited + 1} ({link}), which is not complete"
        detail = f"its status is {_status(state)}, though {why}"
        self.seen.check(holds, rules.EARLY, place, node, detail, Element.of(np.int32(state), 0))

    def _check_complete(self, call: str) -> None:
        new = sorted(self._model.complete - self._checked)
        self._checked.update(new)
        nodes = [node for node in new if node in self._events]
        states = event_numbers(self._driver, [self._events[node] for node in nodes])
        for node, state in zip(nodes, states, strict=True):
            self._expect_event(node, _STATUS, _COMPLETE, _COMPLETE)
            holds = state == _COMPLETE or rules.EARLY in self.seen.rules
            detail = f"its status is {_status(state)} after {call}"
            element = Element.of(np.int32(state), 0)
            facts: dict[str, Fact] = {"status": _status(state)}
            self.seen.check(
                holds, rules.UNFINISHED, (call, "valid"), node, detail, element, **facts
            )
        for node in filter(self._reads.__contains__, new):
            memory, due = self._reads[node]
            self._check_words(node, "what was read", memory[NOTE:], due)

    def _check_words(self, step: int, what: str, got: Array, due: Array) -> None:
        if not self.seen.rules & {rules.EARLY, rules.UNFINISHED, rules.WRONG}:
            place = "command-buffer" if self._script.recordings else "events", "valid"
            self.seen.compare(rules.WRONG, place, step, what, got, due)

    def _check_types(self) -> None:
        types = event_numbers(self._driver, list(self._events.values()), "COMMAND_TYPE")
        for node, got in zip(self._events, types, strict=True):
            command = self._model.nodes[node].command
            due = _TYPES[command.call.removesuffix("WithWaitList").upper() if command else "USER"]
            self._expect_event(node, "COMMAND_TYPE", due, due)
            detail = f"its event has the type {got:#x}, where {due:#x} is due"
            place = call_name(self._script.actions[node]), "valid"
            element = Element.of(np.int32(got), 0)
            name = COMMAND_TYPE.name(got)
            self.seen.check(got == due, rules.COMMAND_TYPE, place, node, detail, element, type=name)

    def _check_queues(self) -> None:
        for queue, made in zip(self._script.queues, self._made.queues, strict=True):
            got = queries.info(self._driver.unchecked, "CommandQueue", "PROPERTIES", made)
            due = QUEUE_PROPERTIES.joined(queue.flags)
            self.seen.expect("expect_queue_properties", made, due)
            detail = f"CL_QUEUE_PROPERTIES is {got:#x}, where {due:#x} is due"
            place, element = (queue_call(queue), "valid"), Element.of(np.uint64(got), 0)
            self.seen.check(got == due, rules.PROPERTIES, place, -1, detail, element)

    def _expect_event(self, node: int, key: str, least: int, most: int) -> None:
        what = f"CL_EVENT_{key} of line {node + 1}"
        self.seen.expect("expect_event", what, self._events[node], EVENT_INFO[key], least, most)

    def _must_refuse(self, step: int, action: Invalid) -> None:
        driver, (call, due, why) = self._driver, rules.MISTAKES[action.mistake]
        arguments: tuple[object, ...] = PROFILING_INFO["START"], 8, np.zeros(1, np.uint64), None
        if call == "clSetUserEventStatus":
            arguments = (_RUNNING if action.mistake == "running-status" else _COMPLETE,)
        driver.settle()
        if driver.tracer:
            driver.tracer.must_refuse(call, f"{due}, because {why}")
        status = "CL_SUCCESS"
        try:
            driver.call(call, self._event(action.event), *arguments)
            driver.settle()
        except DriverError as error:
            status = error.status
        detail = f"the call returned {status}, where {due} is due, because {why}"
        place = call, action.mistake
        self.seen.check(status != "CL_SUCCESS", rules.NOT_REFUSED, place, step, detail)
        if status not in (due, "CL_SUCCESS"):
            note = f"{call} ({action.mistake}) is refused with {status}, not {due}"
            self.seen.judgement.notes.append(note)


def _status(state: int) -> str:
    return f"CL_{EXECUTION_STATUS.name(state)}" if 0 <= state <= _QUEUED else str(state)
