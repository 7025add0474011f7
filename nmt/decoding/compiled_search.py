"""Runs `graph_search` as XLA programs, so that the host waits only once for each batch.

Each shape costs a compile, so sources are padded to a power of two, and batches to a power of 8.
"""

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from nmt.config.schema import ParamsConfig
from nmt.decoding import graph_search
from nmt.decoding.decoder import Sentences, pad_sources
from nmt.decoding.next_token import keys_of
from nmt.decoding.search import Hypothesis
from nmt.model.memory import padded_length
from nmt.model.transformer import Transformer
from nmt.tokens.codec import Codec


def padded_rows(sentences: int, most: int) -> int:
    """The size to pad a batch to: 1, 8, 64 and so on, or the `most` that fit."""
    rows = 1
    while rows < sentences:
        rows *= 8
    return min(rows, most)


class CompiledSearch:
    """It has the methods of `search.Search`, and gives the same results."""

    def __init__(self, model: Transformer, codec: Codec, params: ParamsConfig) -> None:
        def search(ids: Tensor, is_real: Tensor, keys: Tensor, wanted: int) -> Any:
            if params.sampling_topk == 1:
                return graph_search.beam_search(model, ids, is_real, codec, params, wanted)
            return graph_search.sample(model, ids, is_real, keys, codec, params)

        self.program = tf.function(search, jit_compile=True, autograph=False)

    def beam_search(self, sources: Sentences, wanted: int) -> list[list[Hypothesis]]:
        return self._run(*self.inputs(sources), wanted)

    def sample(self, sources: Sentences, seeds: Sentences) -> list[Hypothesis]:
        return [drawn for (drawn,) in self._run(*self.inputs(sources, seeds), 1)]

    def inputs(self, sources: Sentences, seeds: Sentences = ()) -> tuple[Tensor, ...]:
        """The program's arguments, but for the number of hypotheses."""
        ids, is_real = pad_sources(sources, padded_length(max(map(len, sources))))
        keys = keys_of(seeds) if seeds else np.zeros((len(sources), 2), np.uint32)
        return tuple(map(tf.constant, (ids, is_real, keys)))

    def _run(self, *arguments: Any) -> list[list[Hypothesis]]:
        ids, lengths, scores = (part.numpy().tolist() for part in self.program(*arguments))
        return [
            [Hypothesis(score, ids[:length]) for ids, length, score in zip(*sentence, strict=True)]
            for sentence in zip(ids, lengths, scores, strict=True)
        ]
