"""TfIdfVectorizer: one work-item for each result."""

from typing import Any

import numpy as np

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.memory.storage import FLOAT
from clproof.reference.ops.ngrams import Vocabulary


def tf_idf(builder: Builder, x: Operand, **attributes: Any) -> Operand:
    vocabulary = Vocabulary(**attributes)
    y = builder.output(vocabulary.shape(x.shape), FLOAT)
    grams, tokens, columns = (
        np.array(vocabulary.grams(), int).reshape(-1, 3),
        x.shape[-1],
        y.shape[-1],
    )
    builder.launch(
        "count_grams", x.storage, y.size,
        x, builder.constant(vocabulary.pool_int64s, np.int64), builder.constant(grams[:, 1:]),
        builder.constant(np.searchsorted(grams[:, 0], np.arange(columns + 1))),
        builder.constant(vocabulary.factors(columns), FLOAT), y,
        tokens, columns, min(vocabulary.max_skip_count + 1, tokens), vocabulary.mode == "IDF",
    )  # fmt: skip
    return y


LAUNCHERS = {"TfIdfVectorizer": tf_idf}
