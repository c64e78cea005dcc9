"""Smaller plans, made from their stored form. A plan refuses what would not be valid."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import msgspec

from clproof.harness.core.case import Pass
from clproof.reference.builds import AnyPlan
from clproof.reference.builds.arguments import Arguments

_Edit: TypeAlias = Callable[[Any], Iterator[Any]]
# Larger numbers are seeds and values, which are no plainer for being halved.
_LARGEST_COUNT = 1 << 14


def _shorter(node: Any) -> Iterator[Any]:
    if isinstance(node, list | tuple):
        for run in sorted({-(-len(node) >> n) for n in range(len(node).bit_length() + 1)} - {0})[
            ::-1
        ]:
            for start in range(0, len(node), run):
                yield [*node[:start], *node[start + run :]]


def _with_defaults(node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        for name in node:
            yield {key: value for key, value in node.items() if key != name}


def _inner(node: Any) -> Iterator[Any]:
    """Such as a member in place of its struct."""
    if isinstance(node, dict):
        yield from node.get("fields", ())


def _smaller(node: Any) -> Iterator[Any]:
    if type(node) is int and 1 < node <= _LARGEST_COUNT:
        yield from (1, node // 2, node - 1)


def _everywhere(edit: _Edit, node: Any) -> Iterator[Any]:
    yield from edit(node)
    if isinstance(node, dict):
        for name, value in node.items():
            yield from (node | {name: edited} for edited in _everywhere(edit, value))
    elif isinstance(node, list | tuple):
        for at, item in enumerate(node):
            yield from ([*node[:at], edited, *node[at + 1 :]] for edited in _everywhere(edit, item))


def _edited(edit: _Edit, plan: AnyPlan) -> Iterator[AnyPlan]:
    for stored in _everywhere(edit, msgspec.to_builtins(plan)):
        with suppress(msgspec.ValidationError):
            yield msgspec.convert(stored, type(plan))


def without(plan: AnyPlan, trigger: str) -> AnyPlan:
    """A trigger is a field's name, or `name=value`. Each such field gets its default, and each
    such value leaves its list."""
    if trigger == "packed" and isinstance(plan, Arguments):
        return plan.unpacked()
    field, _, named = trigger.partition("=")

    def kept(node: Any) -> Any:
        if isinstance(node, list | tuple):
            return [kept(item) for item in node]
        if not isinstance(node, dict):
            return node
        others = {name: kept(value) for name, value in node.items() if name != field}
        if not named or node.get(field, named) == named:
            return others
        value = node[field]
        return others | {
            field: value if isinstance(value, str) else [x for x in value if x != named]
        }

    return msgspec.convert(kept(msgspec.to_builtins(plan)), type(plan))


PASSES: list[Pass[AnyPlan]] = [
    partial(_edited, edit) for edit in (_shorter, _with_defaults, _inner, _smaller)
]
