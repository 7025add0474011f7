"""Text in, text and scores out. No line is ever dropped."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nmt.batching.batch import Batch, Example, RowShape, make_batch
from nmt.config.schema import RunConfig
from nmt.corpus.pairs import Pair
from nmt.decoding.compiled_search import CompiledSearch, padded_rows
from nmt.decoding.decoder import Decoder
from nmt.decoding.search import Hypothesis, Search
from nmt.inference.alignments import by_unit, output_bounds, with_unknowns_replaced, without_frames
from nmt.inference.batching import Batcher
from nmt.inference.lines import encode_sources, encode_targets, translation_of, warn_of_unused_keys
from nmt.inference.reranking import Candidate
from nmt.inference.terms import following_terms
from nmt.model import memory
from nmt.model.transformer import Transformer
from nmt.runtime.backend import Backend, current_backend
from nmt.tokens.codec import Codec
from nmt.tokens.units import Units

_Ids = tuple[list[int], list[int]]  # a source and a target, without their frames


class Translation(NamedTuple):
    score: float
    text: str


class Translator:
    def __init__(
        self, model: Transformer, codec: Codec, config: RunConfig, backend: Backend | None = None
    ) -> None:
        self.codec, self.config = codec, config
        self._is_compiled = (backend or current_backend()).compiles_search
        self.model = model.for_inference(config.train.precision if self._is_compiled else "float32")
        self._searches: dict[tuple[int, ...], Search | CompiledSearch] = {}
        self.search = self._search_for(codec)
        ids, weights = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, None])
        signature = Batch(*[ids] * 7, weights, tf.TensorSpec([None], tf.uint32))  # type: ignore[call-arg]
        self._log_probs = tf.function(
            self.model.log_probs, input_signature=[signature], autograph=False
        )
        self._alignment = tf.function(
            self.model.alignment, input_signature=[signature], autograph=False
        )
        warn_of_unused_keys(config.params, codec)

    def _with_codec(self, codec: Codec) -> "Translator":
        """For other prefixes or terms. What has been traced is shared."""
        other = copy(self)
        other.codec, other.search = codec, self._search_for(codec)
        return other

    def _search_for(self, codec: Codec) -> Search | CompiledSearch:
        if (prefix := codec.target_prefix) not in self._searches:
            self._searches[prefix] = (
                CompiledSearch(self.model, codec, self.config.params)
                if self._is_compiled
                else Search(Decoder(self.model), codec.target, self.config.params, prefix)
            )
        return self._searches[prefix]

    def translate(
        self, lines: Sequence[str], batcher: Batcher, n_best: int = 1, first_line: int = 1
    ) -> list[list[Translation]]:
        """`n_best` translations of each line. Missing ones are empty, and score -inf."""
        found = self._translate(lines, batcher, n_best, first_line, aligned=False)
        return [[Translation(score, text) for score, text, _ in best] for best in found]

    def _translate(
        self, lines: Sequence[str], batcher: Batcher, n_best: int, first_line: int, aligned: bool
    ) -> list[list[Candidate]]:
        """If `aligned`, each comes with its alignment."""
        params = self.config.params
        count = params.candidate_count(n_best)

        def translate(lines: Sequence[str], codec: Codec) -> list[list[Candidate]]:
            return self._with_codec(codec)._once(lines, batcher, count, first_line, aligned)

        return [found[:n_best] for found in following_terms(lines, self.codec, params, translate)]

    def _once(
        self, lines: Sequence[str], batcher: Batcher, n_best: int, first_line: int, aligned: bool
    ) -> list[list[Candidate]]:
        codec, replaces = self.codec, self.config.params.replace_unknown_target
        sources = encode_sources(lines, codec, self.config, first_line)
        found = self._hypotheses(sources, batcher, n_best, first_line)
        wanted = {
            (index, rank): (sources[index], ids)
            for index, best in enumerate(found)
            for rank, (_, ids) in enumerate(best)
            if aligned or replaces and codec.target.unknown_id in ids
        }
        attention = dict(zip(wanted, self._attention([*wanted.values()], batcher), strict=True))
        units = Units(codec.source)

        def finished(index: int, rank: int) -> Candidate:
            (score, ids), line, alignment = found[index][rank], lines[index].strip(), None
            shares = attention.get((index, rank))
            tokens = with_unknowns_replaced(ids, shares, line, codec) if replaces else ids
            if aligned and shares is not None:
                bounds = units.bounds(line, sources[index]), output_bounds(tokens, codec)
                alignment = by_unit(shares, *bounds)
            return Candidate(score, translation_of(line, tokens, codec), alignment)

        return [[finished(index, rank) for rank in range(n_best)] for index in range(len(lines))]

    def _hypotheses(
        self, sources: list[list[int]], batcher: Batcher, n_best: int, first_line: int
    ) -> list[list[Hypothesis]]:
        params = self.config.params
        jobs = [(index, self.codec.frame_source(ids)) for index, ids in enumerate(sources) if ids]

        def search(batch: list[tuple[int, list[int]]]) -> list[list[Hypothesis]]:
            count = len(batch)
            if self._is_compiled:  # spare rows repeat the first, so that they end no later
                most = batcher._size(self._length(batch[0][1]), self._memory)
                batch = batch + batch[:1] * (padded_rows(count, most) - count)
            framed = [ids for _, ids in batch]
            if params.sampling_topk == 1:
                wanted = max(n_best, params.num_hypotheses or 0)
                return self.search.beam_search(framed, wanted)[:count]
            draws = [
                self.search.sample(
                    framed, [[self.config.train.seed, first_line + i, draw] for i, _ in batch]
                )[:count]
                for draw in range(n_best)
            ]
            return [sorted(hypotheses, reverse=True) for hypotheses in zip(*draws, strict=True)]

        found = batcher.map(search, jobs, [self._length(ids) for _, ids in jobs], self._memory)
        # An empty line has one translation, which is empty.
        results = [[Hypothesis(0, []), *[Hypothesis(-np.inf, [])] * (n_best - 1)] for _ in sources]
        for (index, _), hypotheses in zip(jobs, found, strict=True):
            results[index] = hypotheses[:n_best]
        return results

    def token_losses(
        self, pairs: Sequence[Pair], batcher: Batcher, first_line: int = 1
    ) -> list[np.ndarray]:
        """For each pair, the negative log-probability of each target token and of the end."""
        encoded, first = self._encoded(pairs, first_line), len(self.codec.target_prefix)
        rows = self._forced(self._log_probs, encoded, batcher)
        return [-row[first:] for row in rows]

    def _pairs_aligned(
        self, pairs: Sequence[Pair], batcher: Batcher, first_line: int = 1
    ) -> list[np.ndarray]:
        """For each pair, [target units, source units]."""
        encoded = self._encoded(pairs, first_line)
        source, target = Units(self.codec.source), Units(self.codec.target)
        return [
            by_unit(shares, source.bounds(pair.source, ids[0]), target.bounds(pair.target, ids[1]))
            for pair, ids, shares in zip(
                pairs, encoded, self._attention(encoded, batcher), strict=True
            )
        ]

    def _encoded(self, pairs: Sequence[Pair], first_line: int) -> list[_Ids]:
        codec, config = self.codec, self.config
        sources = encode_sources([pair.source for pair in pairs], codec, config, first_line)
        targets = encode_targets(pairs, codec, config, first_line)
        return list(zip(sources, targets, strict=True))

    def _attention(self, pairs: Sequence[_Ids], batcher: Batcher) -> list[np.ndarray]:
        """A second pass finds the attention that the search had, so no search has to keep it."""
        found = self._forced(self._alignment, pairs, batcher)
        return [
            without_frames(shares, self.codec, *pair)
            for shares, pair in zip(found, pairs, strict=True)
        ]

    def _forced(
        self, function: Callable[[Batch], tf.Tensor], pairs: Sequence[_Ids], batcher: Batcher
    ) -> list[np.ndarray]:
        """What `function` gives for each label, when the model is fed these targets."""
        examples = [
            Example(self.codec.frame_source(source), self.codec.frame_target(target))
            for source, target in pairs
        ]
        return self._fed(function, examples, batcher)

    def _fed(
        self, function: Callable[[Batch], tf.Tensor], examples: list[Example], batcher: Batcher
    ) -> list[np.ndarray]:
        def run(batch: list[Example]) -> list[np.ndarray]:
            shape = RowShape(
                max(len(e.source) for e in batch), max(len(e.target) - 1 for e in batch)
            )
            rows = function(make_batch([[example] for example in batch], shape)).numpy()
            return [row[: len(e.target) - 1] for row, e in zip(rows, batch, strict=True)]

        lengths = [max(len(example.source), len(example.target)) for example in examples]
        return batcher.map(run, examples, lengths, partial(memory.scoring, self.model.layout))

    def _length(self, source: Sequence[int]) -> int:
        return memory.padded_length(len(source)) if self._is_compiled else len(source)

    def _memory(self, length: int) -> int:
        """Of decoding one sentence."""
        params, layout = self.config.params, self.model.layout
        beams = params.beam_width if params.sampling_topk == 1 else 1
        outputs = params.maximum_decoding_length + len(self.codec.target_prefix)
        return memory.decoding(
            layout, beams, outputs, length, self.model.dtype.size * self._is_compiled
        )

    def _program(self, batcher: Batcher, length: int) -> tuple[Any, tuple[Any, ...]]:
        """The compiled search, and its arguments for a full batch of sources of that length."""
        assert isinstance(self.search, CompiledSearch)
        length = memory.padded_length(length)
        sources = [[0] * length] * batcher._size(length, self._memory)
        wanted = max(self.config.params.candidate_count(1), self.config.params.num_hypotheses or 0)
        return self.search.program, (*self.search.inputs(sources), wanted)
