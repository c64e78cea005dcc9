"""TfIdfVectorizer, which counts runs of tokens. Its tokens are whole numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from clproof.reference.arithmetic import Arithmetic
from clproof.reference.errors import UnsupportedError, require, require_choice
from clproof.reference.interval import Values, as_interval
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, format_shape, limited


@dataclass(frozen=True)
class Vocabulary:
    """TfIdfVectorizer's attributes. Weights go by column, as in ONNX's evaluator."""

    mode: str
    min_gram_length: int
    max_gram_length: int
    max_skip_count: int
    ngram_counts: Sequence[int]
    ngram_indexes: Sequence[int]
    pool_int64s: Sequence[int] = ()
    pool_strings: Sequence[bytes] = ()
    weights: Sequence[float] = ()

    def shape(self, x: Shape) -> Shape:
        if self.pool_strings:
            raise UnsupportedError("clproof does not implement strings")
        require_choice("mode", self.mode, ("TF", "IDF", "TFIDF"))
        require(len(x) in (1, 2), f"the input is {format_shape(x)}; expected one or two axes")
        require(self.max_skip_count >= 0, "max_skip_count is negative")
        require(min(self.ngram_indexes, default=-1) >= 0, "ngram_indexes must name columns")
        columns = max(self.ngram_indexes) + 1
        require(len(self.weights) in (0, columns), f"weights must hold {columns} numbers")
        return limited((*x[:-1], columns))

    def grams(self) -> list[tuple[int, int, int]]:
        """Of each that counts, in the order of columns: column, start in the pool and length."""
        grams = []
        for length, (start, end) in enumerate(
            pairwise([*self.ngram_counts, len(self.pool_int64s)]), 1
        ):
            require(0 <= start <= end and (end - start) % length == 0, "ngram_counts is wrong")
            require(end <= len(self.pool_int64s), "ngram_counts leads out of the pool")
            grams += [(at, length) for at in range(start, end, length)]
        require(len(grams) == len(self.ngram_indexes), f"ngram_indexes must hold {len(grams)}")
        return sorted(
            (column, start, length)
            for column, (start, length) in zip(self.ngram_indexes, grams, strict=True)
            if self.min_gram_length <= length <= self.max_gram_length
        )

    def factors(self, columns: int) -> Array:
        return np.array(self.weights) if self.weights and self.mode != "TF" else np.ones(columns)


def tf_idf(x: Array, *, arithmetic: Arithmetic | None, **attributes: Values) -> Values:
    vocabulary = Vocabulary(**attributes)
    counts, tokens = np.zeros(vocabulary.shape(x.shape)), x.shape[-1]
    for column, start, length in vocabulary.grams():
        gram = np.array(vocabulary.pool_int64s[start : start + length])
        for step in range(1, min(vocabulary.max_skip_count + 1, tokens) + 1 if length > 1 else 2):
            places = np.arange(tokens - (length - 1) * step)[:, None] + step * np.arange(length)
            counts[..., column] += (x[..., places] == gram).all(-1).sum(-1)
    counts = np.minimum(counts, 1) if vocabulary.mode == "IDF" else counts
    factors = vocabulary.factors(counts.shape[-1])
    return (as_interval(counts, arithmetic) if arithmetic else counts) * factors


OPS = {"TfIdfVectorizer": Op(tf_idf, rounds=True)}
