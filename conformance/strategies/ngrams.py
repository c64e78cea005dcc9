"""TfIdfVectorizer, over so few tokens that every gram occurs."""

from itertools import product

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy


def tf_idf(d: Drawer) -> Call:
    pool, starts, count = list[int](), [], 0
    for length in range(1, (longest := d.length(3)) + 1):
        grams = d.permutation(list(product((0, 1, -1), repeat=length))[:9])[: d.length(3)]
        starts.append(len(pool))
        pool += [token for gram in grams for token in gram]
        count += len(grams)
    # ONNX's text and its evaluator differ on whether weights go by gram or by column.
    weighted, least = d.flag(), d.length(longest)
    attributes = {
        "mode": d.one_of(["TF", "IDF", "TFIDF"]),
        "min_gram_length": least,
        "max_gram_length": d.integer(least, longest),
        "max_skip_count": d.integer(0, 3),
        "ngram_counts": starts,
        "ngram_indexes": list(range(count)) if weighted else d.permutation(range(count)),
        "pool_int64s": pool,
        "weights": [d.factor(1.0) for _ in range(count)] if weighted else None,
    }
    rows = [4096] if d.large else [d.length(5)] * d.flag()
    return Call([d.indices((*rows, d.length(40)), 2).astype(d.dtype)], attributes)


STRATEGIES = {"TfIdfVectorizer": OpStrategy(tf_idf, ("int32", "int64"), examples=12, floats=False)}
