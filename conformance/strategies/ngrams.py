"""TfIdfVectorizer, over so few tokens that every gram occurs."""

from itertools import product

import numpy as np

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy

# The last is the first again in its low 16 bits.
_TOKENS = (1, -1, 65537)


def tf_idf(d: Drawer) -> Call:
    pool, starts, count, longest = list[int](), [], 0, d.one_of([2, 3, 3, 1])
    for length in range(1, longest + 1):
        grams = list(product(_TOKENS, repeat=length))
        chosen = np.argsort(d.uniform((len(grams),)))[: 1 + d.length(3)]
        starts.append(len(pool))
        pool += [token for each in chosen for token in grams[each]]
        count += len(chosen)
    # ONNX's text and its evaluator differ on whether weights go by gram or by column.
    weighted, least = d.flag(), d.length(longest)
    attributes = {
        "mode": d.one_of(["TF", "TFIDF", "TF", "IDF"]),
        "min_gram_length": least,
        "max_gram_length": d.integer(least, longest) if d.rarely() else longest,
        "max_skip_count": d.one_of([1, 0, 2, 3, 50]),
        "ngram_counts": starts,
        "ngram_indexes": list(range(count)) if weighted else d.permutation(range(count)),
        "pool_int64s": pool,
        "weights": [d.factor(1.0) for _ in range(count)] if weighted else None,
    }
    # In short rows, it is their length that limits the skips.
    rows = [4096] if d.large else [] if d.rarely() else [1 + d.length(20)]
    shape = (*rows, d.length(6) if d.rarely(3) else 6 + d.length(34))
    return Call([np.array(_TOKENS, d.dtype)[d.indices(shape, len(_TOKENS))]], attributes)


STRATEGIES = {"TfIdfVectorizer": OpStrategy(tf_idf, ("int32", "int64"), examples=12, floats=False)}
