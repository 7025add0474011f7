"""Runs our own Transformer: a checkpoint's, an imported model's, or the one in training."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import tensorflow as tf

from nmt.batching.batch import Batch, Example, RowShape, make_batch
from nmt.config.schema import Batching, ParamsConfig, RunConfig
from nmt.decoding.compiled_search import CompiledSearch, padded_rows
from nmt.decoding.search import Search
from nmt.inference.engines.base import Engine, Hypothesis, IdPair, Ids, framed, unframed
from nmt.inference.engines.batcher import Batcher
from nmt.model import memory
from nmt.model.transformer import Transformer
from nmt.runtime.backend import Backend
from nmt.tokens.codec import Codec

_Searcher = Search | CompiledSearch


class CheckpointEngine(Engine):
    def __init__(
        self, model: Transformer, precision: str, allowance: int, backend: Backend
    ) -> None:
        """`allowance` is the bytes that a batch may take, beside the weights."""
        self._is_compiled = backend.compiles_search
        self.model = model.for_inference(backend.inference_precision(precision))
        self.batcher = Batcher(allowance)
        # Each searcher holds traced graphs, so only those of the latest decoding keys are kept.
        self._searchers: Callable[..., dict[Any, _Searcher]] = lru_cache(4)(lambda *keys: {})
        ids, weights = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, None])
        batch = Batch(*[ids] * 7, weights, tf.TensorSpec([None], tf.uint32))  # type: ignore[call-arg]
        graph = partial(tf.function, input_signature=[batch], autograph=False)
        self._log_probs, self._alignment = graph(self.model.log_probs), graph(self.model.alignment)

    def search(
        self, sources: Sequence[Ids], seeds: Sequence[int], codec: Codec, config: RunConfig
    ) -> list[list[Hypothesis]]:
        params, count = config.params, config.params.candidate_count(config.infer.n_best)
        searcher = self.searcher(codec, params)
        sentence_bytes = partial(self.sentence_bytes, codec, params)
        whole = [codec.frame_source(ids) for ids in sources]
        lengths = [self._padded_length(len(ids)) for ids in whole]

        def search_batch(indices: list[int]) -> list[list[Hypothesis]]:
            rows = indices
            if self._is_compiled:  # spare rows repeat the first, so that they end no later
                most = self.batcher.size(lengths[indices[0]], config.infer, sentence_bytes)
                rows = indices + indices[:1] * (padded_rows(len(indices), most) - len(indices))
            batch = [whole[row] for row in rows]
            if params.sampling_topk == 1:
                found = searcher.beam_search(batch, max(count, params.num_hypotheses or 0))
            else:
                keys = [(config.train.seed, seeds[row]) for row in rows]
                draws = [searcher.sample(batch, [(*s, n) for s in keys]) for n in range(count)]
                found = [sorted(drawn, reverse=True) for drawn in zip(*draws, strict=True)]
            return [[Hypothesis(*one) for one in best] for best in found[: len(indices)]]

        each = range(len(sources))
        return self.batcher.map(search_batch, each, lengths, config.infer, sentence_bytes)

    def token_losses(
        self, pairs: Sequence[IdPair], codec: Codec, batching: Batching
    ) -> list[np.ndarray]:
        rows = self.log_probs(framed(pairs, codec), batching, self.batcher)
        return [-row[len(codec.target_prefix) :] for row in rows]

    def attention(
        self, pairs: Sequence[IdPair], codec: Codec, batching: Batching
    ) -> list[np.ndarray]:
        """A second pass finds the attention that a search had, so the searches need not keep it."""
        found = self._forced(self._alignment, framed(pairs, codec), batching, self.batcher)
        return [unframed(rows, codec, *pair) for rows, pair in zip(found, pairs, strict=True)]

    def log_probs(
        self, examples: Sequence[Example], batching: Batching, batcher: Batcher
    ) -> list[np.ndarray]:
        """For each framed pair, the log-probability of each label."""
        return self._forced(self._log_probs, examples, batching, batcher)

    def searcher(self, codec: Codec, params: ParamsConfig) -> _Searcher:
        by_prefix = self._searchers(*(getattr(params, key) for key in params.DECODING_KEYS))
        if codec.target_prefix not in by_prefix:
            kind = CompiledSearch if self._is_compiled else Search
            by_prefix[codec.target_prefix] = kind(self.model, codec, params)
        return by_prefix[codec.target_prefix]

    def sentence_bytes(self, codec: Codec, params: ParamsConfig, length: int) -> int:
        """The memory that searching takes for one source of that length."""
        beams = params.beam_width if params.sampling_topk == 1 else 1
        outputs = params.maximum_decoding_length + len(codec.target_prefix)
        compiled_bytes = self.model.dtype.size if self._is_compiled else 0
        return memory.decoding(self.model.layout, beams, outputs, length, compiled_bytes)

    def search_program(
        self, codec: Codec, params: ParamsConfig, batching: Batching, length: int
    ) -> tuple[Any, tuple[Any, ...]]:
        """The compiled search, and its arguments for a full batch of sources of that length."""
        searcher, length = self.searcher(codec, params), self._padded_length(length)
        assert isinstance(searcher, CompiledSearch)
        rows = self.batcher.size(length, batching, partial(self.sentence_bytes, codec, params))
        wanted = max(params.candidate_count(1), params.num_hypotheses or 0)
        return searcher.program, (*searcher.inputs([[0] * length] * rows), wanted)

    def _forced(
        self,
        function: Callable[[Batch], tf.Tensor],
        examples: Sequence[Example],
        batching: Batching,
        batcher: Batcher,
    ) -> list[np.ndarray]:
        """What `function` gives for each example's labels, when the model is fed its target."""

        def run(batch: list[Example]) -> list[np.ndarray]:
            labels = [len(example.target) - 1 for example in batch]
            shape = RowShape(max(len(example.source) for example in batch), max(labels))
            rows = function(make_batch([[example] for example in batch], shape)).numpy()
            return [row[:count] for row, count in zip(rows, labels, strict=True)]

        lengths = [max(len(example.source), len(example.target)) for example in examples]
        pair_bytes = partial(memory.scoring, self.model.layout)
        return batcher.map(run, examples, lengths, batching, pair_bytes)

    def _padded_length(self, length: int) -> int:
        return memory.padded_length(length) if self._is_compiled else length
