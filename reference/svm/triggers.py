"""Rewrites that each take one trigger of a known race out of a program."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from clproof.reference.svm.program import Allocate, Free, Map, Migrate, Program, Step


def _without_migrations_and_frees(program: Program) -> Iterator[Step]:
    for step in program.steps:
        if not (isinstance(step, Migrate) or (isinstance(step, Free) and step.enqueued)):
            yield step


def _of_a_buffer(program: Program, step: Map) -> bool:
    name = step.ranges[0].start.object
    return name is not None and not isinstance(program.objects[name], Allocate)


def _with_plain_maps(program: Program) -> Iterator[Step]:
    for step in program.steps:
        match step:
            case Map(flags=("WRITE_INVALIDATE_REGION",)) if not _of_a_buffer(program, step):
                yield replace(step, flags=("WRITE",))
            case _:
                yield step


def _with_no_map_behind_a_write(program: Program) -> Iterator[Step]:
    """Of a buffer's maps, the first that writes is the last."""
    written: set[int | None] = set()
    for step in program.steps:
        if isinstance(step, Map) and _of_a_buffer(program, step):
            if (name := step.ranges[0].start.object) in written:
                continue
            written.update([name] * (step.flags != ("READ",)))
        yield step


REWRITES: dict[str, Callable[[Program], Iterator[Step]]] = {
    "migration_or_enqueued_free": _without_migrations_and_frees,
    "invalidating_map": _with_plain_maps,
    "buffer_mapped_after_writing_map": _with_no_map_behind_a_write,
}
"""By the name of the trigger, which is also the fact that a program has it."""
