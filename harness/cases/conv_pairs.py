"""A graph whose pointwise and depthwise convolutions run in pairs, as they do on a large GPU."""

from dataclasses import replace

from clproof.engine.planning.options import Options
from clproof.harness.cases.graph import GraphCase


class PairsCase(GraphCase, tag="pairs", frozen=True):
    @property
    def options(self) -> Options:
        return replace(super().options, always_pairs=True)

    def describe(self) -> str:
        return f"{super().describe()}\nwith convolutions in pairs wherever they fit"
