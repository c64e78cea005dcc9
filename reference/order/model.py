"""What must be complete before each command starts, and what the commands leave in buffers."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from clproof.reference.order.script import (
    BARRIERS,
    KERNELS,
    MARKERS,
    READERS,
    RECORDABLE,
    REPLAY,
    TRANSFERS,
    WITHOUT_WAIT_LIST,
    WRITERS,
    Action,
    Callback,
    Command,
    Complete,
    Finish,
    Invalid,
    Mistake,
    Queue,
    Recording,
    Release,
    Script,
    UserEvent,
    Wait,
)
from clproof.reference.shapes import Array

Link: TypeAlias = Literal["wait-list", "previous-command", "barrier", "empty-wait-list"]


class Undefined(ValueError):
    """The specification does not say what such a script does, or lets it wait for ever."""


@dataclass(frozen=True)
class Node:
    """A command or, without one, a user event. Nodes go by the places of their actions."""

    command: Command | None
    event: int
    links: dict[int, Link]
    """Its own prerequisites, and what makes each one so."""
    before: frozenset[int]
    """All that is complete before it starts."""
    reads: frozenset[int] = frozenset()
    writes: frozenset[int] = frozenset()
    seen: frozenset[int] = frozenset()
    """What the host knew to be complete when it made the call."""

    @property
    def call(self) -> str:
        return self.command.call if self.command else "UserEvent"


class Model:
    """Follows a script, action by action. An action that raises `Undefined` changes nothing."""

    def __init__(self, queues: tuple[Queue, ...], recordings: tuple[Recording, ...] = ()) -> None:
        self.queues, self.recordings = queues, recordings
        self.nodes: dict[int, Node] = {}
        self.events: dict[int, int] = {}
        """The node of each event that has not been released."""
        self.unset: set[int] = set()
        self.complete: set[int] = set()
        """What the host knows to be so."""
        self.replays_pending = False
        """Whether a command buffer is enqueued again before the host has seen it complete."""
        self._place = 0

    def held(self, place: int) -> bool:
        """Whether a user event that is not yet set keeps it back."""
        return place in self.unset or bool(self.nodes[place].before & self.unset)

    def sure_to_end(self, place: int) -> bool:
        """A driver may run all commands in the order of their calls, whatever their queues."""
        commands = (at for at, node in self.nodes.items() if node.command and at <= place)
        return not any(map(self.held, (place, *commands)))

    def on(self, queue: int) -> list[int]:
        return [at for at, n in self.nodes.items() if n.command and n.command.queue == queue]

    def take(self, action: Action) -> None:
        match action:
            case Command():
                self._enqueue(action)
            case UserEvent(event):
                _require(event > 0, "a user event has no number")
                self._add(Node(None, event, {}, frozenset()))
                self.unset.add(self._place)
            case Complete(event):
                _require(self._node_of(event) in self.unset, "it sets what is no unset user event")
                self.unset.remove(self.events[event])
                self.complete.add(self.events[event])
            case Callback(event):
                self._node_of(event)
            case Release(event):
                command = self.nodes[place := self._node_of(event)].command
                in_use = command and command.call in TRANSFERS and place not in self.complete
                _require(not in_use and place not in self.unset, "its event is still needed")
                del self.events[event]
            case Wait(events):
                _require(bool(events), "it waits for no event")
                self._await([self._node_of(event) for event in events])
            case Finish(queue):
                _require(queue < len(self.queues), "there is no such queue")
                self._await(self.on(queue))
            case Invalid(event, mistake):
                _require(mistake in self.mistakes(event), "the call would not be invalid so")
        self._place += 1

    def mistakes(self, event: int) -> list[Mistake]:
        """The invalid calls that can now be made about this event."""
        command = self.nodes[place := self._node_of(event)].command
        if not command:
            return ["user-event", "running-status" if place in self.unset else "set-twice"]
        if not self.queues[command.queue].profiling:
            return ["no-user-event", "not-profiled"] if place in self.complete else []
        return ["not-complete"] if self.held(place) else []

    def node(self, command: Command) -> Node:
        """As it would be if it came next."""
        _require(command.queue < len(self.queues), "there is no such queue")
        links: dict[int, Link] = {self._node_of(event): "wait-list" for event in command.after}
        earlier = self.on(command.queue)
        if not self.queues[command.queue].out_of_order:
            links |= dict.fromkeys(earlier[-1:], "previous-command")
        else:
            if command.call in MARKERS + BARRIERS and not command.after:
                links |= dict.fromkeys(earlier, "empty-wait-list")
            barriers = [at for at in earlier if self.nodes[at].call in BARRIERS]
            for at in barriers[-1:]:
                links.setdefault(at, "barrier")
        before = frozenset(links).union(self.complete, *(self.nodes[at].before for at in links))
        parts = parts_of(command, self.recordings)
        reads = frozenset(part.source for part in parts if part.call in READERS)
        writes = frozenset(part.target for part in parts if part.call in WRITERS)
        return Node(command, command.event, links, before, reads, writes, frozenset(self.complete))

    def rivals(self, node: Node) -> list[int]:
        """The earlier commands that it would race with."""
        return [
            at
            for at, other in self.nodes.items()
            if at not in node.before
            and (
                node.writes & (other.reads | other.writes)
                or node.reads & other.writes
                or _replay_the_same(node, other)
            )
        ]

    def _enqueue(self, command: Command) -> None:
        call = command.call
        if call == REPLAY:
            self._check_replay(command)
        node = self.node(command)
        _require(not self.rivals(node), "it races with an earlier command")
        _require(call == REPLAY or not node.reads & node.writes, "its source is its target")
        _require(not (command.after and call in WITHOUT_WAIT_LIST), "it takes no wait list")
        _require(call != "Barrier" or not command.event, "it gives no event")
        _require(call not in (*TRANSFERS, "Marker") or command.event > 0, "it needs an event")
        if command.blocking:
            _require(call == "ReadBuffer", "only a read blocks")
            free = not node.before & self.unset and all(map(self.sure_to_end, self._commands()))
            _require(free, "it may wait for ever")
        pending = (other for at, other in self.nodes.items() if at not in self.complete)
        again = any(_replay_the_same(node, other) for other in pending)
        self._add(node)
        self.replays_pending |= again
        if command.blocking:
            self._await([self._place])

    def _check_replay(self, command: Command) -> None:
        _require(command.recording < len(self.recordings), "there is no such command buffer")
        own = self.recordings[command.recording].queue
        _require(max(own, command.queue) < len(self.queues), "there is no such queue")
        alike = self.queues[own].flags == self.queues[command.queue].flags
        _require(own == command.queue or (command.names_queue and alike), "its queue does not fit")

    def _commands(self) -> list[int]:
        return [at for at, node in self.nodes.items() if node.command]

    def _add(self, node: Node) -> None:
        if node.event:
            _require(all(n.event != node.event for n in self.nodes.values()), "its event exists")
            self.events[node.event] = self._place
        self.nodes[self._place] = node

    def _await(self, places: list[int]) -> None:
        _require(all(map(self.sure_to_end, places)), "it may wait for ever")
        self.complete.update(places, *(self.nodes[at].before for at in places))

    def _node_of(self, event: int) -> int:
        _require(event in self.events, f"there is no event {event}")
        return self.events[event]


def followed(script: Script) -> Model:
    """The model at the end of the script, if that is well defined."""
    for queue in script.queues:
        listed = queue.properties in ("bits", "list")
        _require(listed or not queue.flags, "a queue has flags and no place for them")
    for recording in script.recordings:
        _require(recording.queue < len(script.queues), "a command buffer has no queue")
        for command in recording.commands:
            _require(command.call in RECORDABLE, f"{command.call} is not recorded")
        followed(as_script(recording, script.queues))
    invalid = any(isinstance(action, Invalid) for action in script.actions[:-1])
    _require(not invalid, "only the last call may be invalid")
    model = Model(script.queues, script.recordings)
    for action in script.actions:
        model.take(action)
    return model


def as_script(recording: Recording, queues: tuple[Queue, ...]) -> Script:
    """Its commands are ordered as they would be on its queue."""
    return Script((queues[recording.queue],), recording.commands)


def parts_of(command: Command, recordings: tuple[Recording, ...]) -> tuple[Command, ...]:
    return recordings[command.recording].commands if command.call == REPLAY else (command,)


def buffers_of(script: Script) -> list[int]:
    sources = {command.source for command in script.commands if command.call in READERS}
    return sorted(sources | {each.target for each in script.commands if each.call in WRITERS})


def data(words: int, number: int) -> Array:
    """Other words for each number. Buffer n starts with those of -1 - n."""
    start = np.uint32((number * 0x9E3779B1 + 1) % 2**32)
    return np.arange(words, dtype=np.uint32) * np.uint32(0x01000193) + start


def apply(command: Command, buffers: dict[int, Array]) -> None:
    """In a script without races, the order of the calls gives what every allowed order gives."""
    if command.call not in WRITERS:
        return
    target = buffers[command.target]
    if command.call == "WriteBuffer":
        target[:] = data(target.size, command.value)
    elif command.call == "FillBuffer":
        target[:] = data(1, command.value)
    elif command.call == "CopyBuffer":
        target[:] = buffers[command.source]
    elif command.call == "CopyBufferRect":
        # Of two rows, the first half of each goes to the second half.
        target.reshape(2, 2, -1)[:, 1] = buffers[command.source].reshape(2, 2, -1)[:, 0]
    elif command.call in KERNELS:
        target[:] = target * np.uint32(3) + buffers[command.source] + np.uint32(command.value)


def _replay_the_same(first: Node, second: Node) -> bool:
    a, b = first.command, second.command
    return bool(a and b and a.call == b.call == REPLAY and a.recording == b.recording)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Undefined(otherwise)
