"""A kind of case that fails in a chosen way. A child imports it, so it is a module of its own."""

import os
from pathlib import Path

from clproof.harness.core.case import Case, Judgement, Rule, Violation

_armed, _hoard = [], []


class Misbehaving(Case, tag="misbehaving", frozen=True):
    act: str
    number: int = 0
    file: str = ""

    verdict = "driver"

    def execute(self, rig):
        if self.act == "arm":
            _armed.append(self)
        if self.act == "hoard":
            _hoard.append(b"x" * (self.number << 20))
        if self.act == "crash" or (self.act == "crash-if-armed" and _armed):
            os.abort()
        if self.act == "raise":
            return 1 / 0
        if self.act == "wrong-in-one-layout":
            with Path(self.file).open("a+") as addresses:
                print(id(Case), file=addresses)
                addresses.seek(0)
                seen = addresses.readlines()
            return seen[-1] == seen[0]
        if not self.file:
            return self.act == "wrong"
        with Path(self.file).open("a") as count:
            earlier = count.tell()
            count.write(".")
        return earlier == 0 if self.act == "wrong-once" else earlier % 2 == 0

    def judge(self, observed, device):
        return Judgement([Violation(Rule("wrong", "Be right."), "it was not")] * observed, judged=1)

    def describe(self):
        return f"{self.act} {self.number}"

    def place(self, breadcrumbs):
        return "thing", ""

    def facts(self, breadcrumbs):
        return {"number": self.number}

    def hazards(self):
        return [(self.place(None), self.facts(None))]
