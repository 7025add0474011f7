"""The model with all its pieces, for a run that trains on a shortlist of them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import tensorflow as tf

from nmt.batching.batch import Example, RowShape, make_batch
from nmt.batching.mixture import Mixture
from nmt.model.layout import Layout
from nmt.model.memory import loss_chunk_size
from nmt.model.transformer import Transformer
from nmt.optim.weights import release, restore

_SAMPLED_TOKENS, _PAIRS_PER_BATCH = 4096, 8


class WholeVocabulary:
    """`model` shares the trained model's layers. Its tables take memory only while `loaded`."""

    def __init__(self, trained: Transformer, layout: Layout) -> None:
        """`trained` has the kernels for inference, and `layout` is the whole model's."""
        self.tables = {}
        for name in layout.tables:
            shape = layout.shapes[name]
            dtype = trained.dtype if len(shape) == 2 else tf.float32  # so that no use copies it
            self.tables[name] = tf.Variable(tf.zeros(shape, dtype), trainable=False, name=name)
            release(self.tables[name])
        self.model = trained.with_tables(replace(layout, added_rows=()), self.tables)

    @contextmanager
    def loaded(self, weights: Mapping[str, np.ndarray]) -> Iterator[None]:
        try:
            for name, table in self.tables.items():
                restore(table, weights[name].astype(table.dtype.as_numpy_dtype, copy=False))
            yield
        finally:
            for table in self.tables.values():
                release(table)

    def expected_counts(self, mixture: Mixture) -> np.ndarray:
        """[vocabulary]: each piece's probability, summed over the labels of a sample of pairs."""
        model, examples = self.model, _sample(mixture)
        size = model.layout.target_vocabulary_size
        counts, chunk = np.zeros(size), loss_chunk_size(size)
        for start in range(0, len(examples), _PAIRS_PER_BATCH):
            own = examples[start : start + _PAIRS_PER_BATCH]
            shape = RowShape(max(len(e.source) for e in own), max(len(e.target) for e in own) - 1)
            batch = make_batch([[example] for example in own], shape)
            states = model.target_states(tf.nest.map_structure(tf.constant, batch))
            states = tf.boolean_mask(states, batch.target_segments.ravel() > 0)
            for first in range(0, len(states), chunk):
                probs = tf.nn.softmax(model.logits(states[first : first + chunk]))
                counts += tf.reduce_sum(probs, 0).numpy()
        return counts


def _sample(mixture: Mixture) -> list[Example]:
    """Pairs from all over each corpus, shortest first. They depend on no seed and no batch."""
    examples = []
    for corpus in mixture.corpora:
        wanted = _SAMPLED_TOKENS // len(mixture.corpora) * len(corpus) // corpus.stats.target_tokens
        examples += corpus.sample(wanted + 1).examples()
    return sorted(examples, key=lambda example: len(example.target))
