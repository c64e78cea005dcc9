"""The device for a replay of causes. A driver that does not load must not be taken for a mended
one, as it would be if another stood in for it."""

import ctypes
import os
from collections.abc import Sequence
from functools import partial

from clproof.engine.devices import icd
from clproof.engine.devices.bundled import is_bundled
from clproof.engine.devices.device import Listing, select
from clproof.engine.opencl.loader import survey_at
from clproof.engine.support.child_process import Child, Died, Hung
from clproof.engine.support.errors import DeviceError
from clproof.harness.isolation.supervisor import START_SECONDS
from clproof.harness.results.record import DeviceRecord

_NO_DRIVERS_FAILURE = ("no-icd-file", "no-driver", "no-device-node", "container")


def listing_for(found_on: Sequence[DeviceRecord], selector: str, via: str, strict: bool) -> Listing:
    """By default, a device like one of `found_on`. With `strict`, no other is a default."""
    survey, selector = survey_at(via), selector.strip().casefold()
    alike = [each for each in survey.devices if any(is_like(each, old) for old in found_on)]
    if selector or not alike:
        listing = survey.select(selector)
    else:
        first, names = select(alike, ""), {old.name for old in found_on}
        listing = next((d for d in alike if d.library == first.library and d.name in names), first)
    by_name = selector not in ("", "cpu", "gpu") and not selector.isdecimal()
    other_platform = all(old.platform != listing.platform for old in found_on)
    if selector in ("bundled", "embedded") or (found_on and by_name and other_platform):
        return listing
    libraries = [old.library for old in found_on]
    libraries += os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)
    failed = [
        problem
        for problem in survey.problems
        if problem.cause not in _NO_DRIVERS_FAILURE
        and (
            any(library and library in problem.what for library in libraries)
            or (listing not in alike and (found_on or not by_name))
        )
    ]
    if failed:
        lines = [
            f"{listing} may not be the driver that you mean, since another does not load. "
            "To test one alone, name its library in OCL_ICD_VENDORS.",
            *map(str, failed),
        ]
        raise DeviceError("\n".join(lines))
    if strict and found_on and not (alike or selector or icd.only_driver()):
        raise DeviceError(
            f"no device here is like {found_on[0].description}. Name another with --device."
        )
    return listing


def is_like(listing: Listing, old: DeviceRecord) -> bool:
    """Whether it may be a later build of that driver, which can change its devices' names."""
    bundled = is_bundled(old.version, old.driver_version)
    return (listing.platform, listing.kind, listing.embedded) == (old.platform, old.kind, bundled)


def closest(listing: Listing, found_on: Sequence[DeviceRecord]) -> list[DeviceRecord]:
    """Of a farm's devices, those that `listing` stands for. All, if it is like none."""

    def likeness(old: DeviceRecord) -> tuple[bool, bool]:
        return is_like(listing, old), listing.name == old.name

    best = max(map(likeness, found_on), default=None)
    return [old for old in found_on if likeness(old) == best]


def require_layers(via: str) -> None:
    """The user's layers count as the driver, and the loader drops a broken one without a word."""
    layers = os.environ.get("OPENCL_LAYERS", "") if via in ("", "local") else ""
    for layer in filter(None, layers.split(os.pathsep)):
        with Child({}) as child:
            reply = child.ask(partial(_load_layer, layer), lambda waited: waited > START_SECONDS)
        if reply:
            how = {Died: "it crashed", Hung: "it hung"}.get(type(reply), reply)
            raise DeviceError(f"the layer {layer} of OPENCL_LAYERS cannot be loaded: {how}")


def _load_layer(layer: str) -> None:
    # A layer may count on the symbols of the loader, which this process lacks.
    loader = icd.pyopencls_loader()
    if loader:
        ctypes.CDLL(str(loader), ctypes.RTLD_GLOBAL)
    getattr(ctypes.CDLL(layer), "clGetLayerInfo")  # noqa: B009
