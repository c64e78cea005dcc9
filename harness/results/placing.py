"""What a finding comes down to. It is the only evidence by which findings share a cause."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import msgspec


class Placing(msgspec.Struct, frozen=True):
    culprits: tuple[str, ...] = ()
    """A built-in, a call or the like. It vanishes without any one of them, or is just that call."""
    manner: str = ""
    """What keeps it apart from a wrong result or a crash of the same culprit, such as an error."""
    traits: tuple[str, ...] | None = None
    """If its case has been reduced to the culprit's call: what that call still needs."""
    answer: str = ""
    """The rule, if what is wrong is an answer of that call's, such as a pitch, and not bytes."""

    def explains(self, other: "Placing") -> bool:
        """A call that fails only on a sub-buffer does not explain one that fails without. Nor does
        a wrong answer explain another symptom that needs more: that would have shrunk as far."""
        if self.manner != other.manner or set(self.culprits).isdisjoint(other.culprits):
            return False
        if other.traits is None or (self.traits or ()) == other.traits:
            return True
        return self.answer == other.answer and set(self.traits or ()) < set(other.traits)


def grouped(placings: Mapping[str, Placing]) -> list[tuple[str, list[str]]]:
    """The culprit and the names of each cause.

    A finding with several culprits goes with one of them, and never joins their causes.
    """
    calls = [each for each in placings.values() if each.traits is not None]
    calls.sort(key=lambda each: (len(each.traits or ()), each.traits))
    shown = {(culprit, each.manner) for each in calls for culprit in each.culprits}
    votes = Counter((culprit, x.manner) for x in placings.values() for culprit in x.culprits)
    groups = defaultdict[tuple[str, object], list[str]](list)
    for name, own in placings.items():
        keys = [(culprit, own.manner) for culprit in own.culprits]
        if not keys:
            groups["", name].append(name)
            continue
        culprit, manner = max(keys, key=lambda key: (key in shown, votes[key], key))
        chosen = Placing((culprit,), manner, own.traits, own.answer)
        plainest = next((call.traits for call in calls if call.explains(chosen)), None)
        groups[culprit, (manner, plainest)].append(name)
    return [(culprit, names) for (culprit, _), names in groups.items()]
