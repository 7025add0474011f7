"""Runs `graph_search` as XLA programs. Each shape costs a compile, so batches are padded to few."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from nmt.config.schema import ParamsConfig
from nmt.decoding import graph_search
from nmt.decoding.next_token import keys_of
from nmt.decoding.search import Hypothesis
from nmt.model.memory import padded_length
from nmt.model.transformer import Transformer
from nmt.tokens.codec import Codec

Sentences = Sequence[Sequence[int]]


def padded_rows(sentences: int, most: int) -> int:
    """1, 8, 64 and so on, or the `most` that fit."""
    return min(8 ** -(-(sentences - 1).bit_length() // 3), most)


class CompiledSearch:
    """Answers as `search.Search` does, with one call to the device for each batch."""

    def __init__(self, model: Transformer, codec: Codec, params: ParamsConfig) -> None:
        def search(ids: tf.Tensor, real: tf.Tensor, keys: tf.Tensor, wanted: int) -> Any:
            if params.sampling_topk == 1:
                return graph_search.beam_search(model, ids, real, codec, params, wanted)
            return graph_search._sample(model, ids, real, keys, codec, params)

        self.program = tf.function(search, jit_compile=True, autograph=False)

    def beam_search(self, sources: Sentences, wanted: int) -> list[list[Hypothesis]]:
        return self._run(*self.inputs(sources), wanted)

    def sample(self, sources: Sentences, seeds: Sentences) -> list[Hypothesis]:
        return [drawn for (drawn,) in self._run(*self.inputs(sources, seeds), 1)]

    def inputs(self, sources: Sentences, seeds: Sentences = ()) -> tuple[tf.Tensor, ...]:
        """The program's arguments, but for the number of hypotheses."""
        lengths = np.array([len(source) for source in sources])
        real = np.arange(padded_length(int(lengths.max()))) < lengths[:, None]
        ids = np.zeros(real.shape, np.int32)
        ids[real] = np.concatenate(sources)
        keys = keys_of(seeds) if seeds else np.zeros((len(sources), 2), np.uint32)
        return tuple(map(tf.constant, (ids, real, keys)))

    def _run(self, *arguments: Any) -> list[list[Hypothesis]]:
        found = (part.numpy().tolist() for part in self.program(*arguments))
        return [
            [Hypothesis(score, ids[:length]) for ids, length, score in zip(*row, strict=True)]
            for row in zip(*found, strict=True)
        ]
