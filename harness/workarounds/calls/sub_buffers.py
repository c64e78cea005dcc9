"""Sub-buffers that the driver never sees. A transfer uses the parent, and a kernel gets a copy."""

from collections.abc import Iterator
from functools import cached_property

from clproof.engine.opencl import queries
from clproof.engine.opencl.calls import LAUNCHES
from clproof.engine.opencl.handles import CONTEXT, DEVICE, HANDLE_SIZE, Buffer, Handle
from clproof.engine.opencl.transport import Call
from clproof.harness.workarounds.calls.objects import Known, MemorySubstitution, Transfer, described
from clproof.harness.workarounds.calls.substitution import Part, changed, ended_by, unchanged
from clproof.reference.memory.geometry import store_of
from clproof.reference.memory.refusals import refusal


class InParents(MemorySubstitution):
    """A sub-buffer is made after all once a call needs it, such as one that is invalid."""

    def __init__(self) -> None:
        super().__init__()
        self._unmade: dict[Handle, Call] = {}
        self._maps: dict[Handle, Handle] = {}
        self._arguments: dict[Handle, dict[int, Handle]] = {}
        """Each kernel's memory objects, by index."""
        self._unset_arguments: dict[Handle, set[int]] = {}

    def take(self, call: Call) -> None:
        if call.name == "clCreateSubBuffer" and call.gives and self._may_wait(call):
            self._unmade[call.gives] = call
        elif (ended := ended_by(call)) in self._unmade:
            del self._unmade[ended]
        elif call.name == "clEnqueueUnmapMemObject" and call["map"] in self._maps:
            self.inner.make(changed(call, memory=self._maps[call["map"]]))
            del self._maps[call["map"]]
        elif call.name == "clSetKernelArg":
            self._set(call)
        elif call.name in LAUNCHES:
            self._launch(call)
        elif (transfer := self.transfer(call)) and _suits_parents(transfer):
            self._transfer(call)
        else:
            self._prepare(call)
            self.inner.make(call)

    @cached_property
    def _alignment(self) -> int:
        return queries.info(self.inner, "Device", "MEM_BASE_ADDR_ALIGN", DEVICE) // 8

    def _may_wait(self, call: Call) -> bool:
        if not (new := self.new_object(call)) or new.handle.counted:
            return False
        objects, _ = described(new)
        return not refusal(objects, objects[-1], self._alignment)

    def _prepare(self, call: Call) -> None:
        """For a call that goes to the driver as it is."""
        ended = ended_by(call)
        if ended in self._arguments:
            del self._arguments[ended], self._unset_arguments[ended]
        for sub, creation in list(self._unmade.items()):
            if creation["parent"] is ended:
                self._make_real(sub)
        for handle in _handles(call.arguments):
            self._make_real(handle)
            unset = () if call.function.is_query else self._unset_arguments.get(handle, ())
            for index in sorted(unset):
                self._set_real(handle, index)

    def _make_real(self, handle: Handle) -> None:
        if creation := self._unmade.pop(handle, None):
            self.inner.make(creation)

    def _transfer(self, call: Call) -> None:
        given = call.function.parameters
        for role in ("buffer", "src", "dst"):
            if role in given and (creation := self._unmade.get(call[role])):
                key = next(x for x in (f"{role}_origin", f"{role}_offset", "offset") if x in given)
                at, origin = call[key], creation["region"][0]
                moved = (at[0] + origin, *at[1:]) if type(at) is tuple else at + origin
                call = changed(call, **{role: creation["parent"], key: moved})
                if call.gives:
                    self._maps[call.gives] = creation["parent"]
        self.inner.make(call)

    def _set(self, call: Call) -> None:
        kernel, index, memory = call["kernel"], call["index"], next(_handles(call["value"]), None)
        arguments = self._arguments.setdefault(kernel, {})
        unset = self._unset_arguments.setdefault(kernel, set())
        arguments.pop(index, None)
        unset.discard(index)
        if memory in self.known:
            arguments[index] = memory
        if memory in self._unmade:
            unset.add(index)
        else:
            self.inner.make(call)

    def _set_real(self, kernel: Handle, index: int) -> None:
        self._make_real(sub := self._arguments[kernel][index])
        self._unset_arguments[kernel].discard(index)
        self.call("clSetKernelArg", kernel, index, HANDLE_SIZE, (sub,))

    def _launch(self, call: Call) -> None:
        kernel, before, after = call["kernel"], list[Part](), list[Part]()
        arguments, copies = self._arguments.get(kernel, {}), dict[Handle, Buffer]()
        owners = [_owner(self.known[x]) for x in set(arguments.values()) if x in self.known]
        for index in sorted(self._unset_arguments.get(kernel, ())):
            creation = self._unmade.get(sub := arguments[index])
            # A copy would part it from another argument that shares its bytes.
            if not creation or owners.count(creation["parent"]) > 1:
                self._set_real(kernel, index)
                continue
            if sub not in copies:
                # It goes on to the parent's end, so that an access past the end still shows.
                parent, origin = creation["parent"], creation["region"][0]
                size = parent.size - origin
                copy = self.create(Buffer(size), "clCreateBuffer", CONTEXT, 0, size, None)
                copies[sub] = self.spend(copy)
                before.append(Part("CopyBuffer", (parent, copy, origin, 0, size)))
                after.append(Part("CopyBuffer", (copy, parent, 0, origin, size)))
            self.call("clSetKernelArg", kernel, index, HANDLE_SIZE, (copies[sub],))
        self.instead(call, [*before, unchanged(call), *after])


def _suits_parents(transfer: Transfer) -> bool:
    """Within one buffer, a copy of rectangles must have one set of pitches."""
    stores = {store_of(transfer.objects, index) for index in transfer.command.objects}
    return transfer.is_valid and (transfer.command.call != "CopyBufferRect" or len(stores) > 1)


def _owner(known: Known) -> Handle:
    return _owner(known.parent) if known.parent else known.handle


def _handles(value: object) -> Iterator[Handle]:
    if isinstance(value, Handle):
        yield value
    elif isinstance(value, tuple):
        for each in value:
            yield from _handles(each)
