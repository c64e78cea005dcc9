"""Einsum: one to three operands, with diagonals, ellipses and broadcasting."""

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy

_LETTERS = "ijkA"


def einsum(d: Drawer) -> Call:
    if d.large:
        batch, rows, inner = 8 + d.length(9), 255 + d.length(17), 127 + d.length(17)
        shapes = (batch, rows, inner), (batch, d.length(9), inner)
        return Call(list(map(d.tensor, shapes)), {"equation": "bik,bjk->bij"})
    lengths = {letter: d.length_or_zero(33 if letter == "j" else 5) for letter in _LETTERS}
    hidden = tuple(d.length(3) for _ in range(d.integer(1, 2))) if d.rarely(3) else ()
    terms, inputs = [], []
    for _ in range(d.one_of([2, 2, 1, 3])):
        letters = d.permutation(_LETTERS)[: d.one_of([2, 3, 1, 0])]
        letters += letters[:1] * d.rarely()
        shape = [lengths[letter] for letter in letters]
        if hidden:
            at = d.integer(0, len(letters))
            letters.insert(at, "...")
            shape[at:at] = (1 if d.rarely() else length for length in hidden)
        terms.append("".join(letters))
        inputs.append(d.tensor(tuple(shape)))
    equation = ", ".join(terms)
    if not d.rarely():
        used = d.permutation([letter for letter in _LETTERS if letter in equation])
        kept = used[d.integer(0, len(used)) :] + ["..."] * bool(hidden)
        equation += " -> " + "".join(d.permutation(kept))
    return Call(inputs, {"equation": equation})


STRATEGIES = {"Einsum": OpStrategy(einsum, examples=45)}
