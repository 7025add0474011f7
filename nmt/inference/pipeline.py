"""The one way from text to translations and scores, whichever engine runs the model.

    line -> hidden codes -> token ids -> Engine -> token ids -> mended text -> reranked

`_translate_once` shows the steps. No line is ever dropped.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nmt.config.schema import Batching, RunConfig
from nmt.console import warn
from nmt.corpus.pairs import Pair
from nmt.errors import UserError
from nmt.inference.alignments import Alignment, aligned, output_bounds, with_unknowns_replaced
from nmt.inference.engines.base import Engine, Hypothesis, IdPair, Ids
from nmt.inference.lines import Line, numbered, restored, source_ids, target_ids
from nmt.tokens.codec import Codec
from nmt.tokens.lexicons import lexicon_of
from nmt.tokens.units import Units


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # the log-probability, after any length penalty and the lexicon's
    alignment: Alignment | None = None


@dataclass(frozen=True)
class Pipeline:
    """Cheap to make: the engine holds the weights and the graphs, and many pipelines may share it.

    `first_line` is the number of the first line given, in its file. Warnings name lines by their
    numbers, and a line's number seeds its sampling.
    """

    engine: Engine
    codec: Codec
    config: RunConfig

    def translate(self, texts: Sequence[str], first_line: int = 1) -> list[list[Translation]]:
        """`infer.n_best` translations of each line, best first. Missing ones score -inf."""
        self._check_alignments(self.config.infer.with_alignments)
        self.engine.check_search(self.codec, self.config)
        self.warn_of_unused_keys()
        found = self._following_terms(numbered(texts, first_line))
        return [translations[: self.config.infer.n_best] for translations in found]

    def _following_terms(self, lines: Sequence[Line]) -> list[list[Translation]]:
        """Gives a line its glossary terms only if the model misses one unaided, and keeps a gain.

        A model finds most terms itself, and then writes a better sentence than around given words.
        """
        codec, markup = self.codec, self.codec.markup
        if markup.glossary is None:
            return self._translate_once(lines, codec)

        def misses(line: Line, translations: list[Translation]) -> int:
            return len(markup.missed_terms(line.text, translations[0].text))

        found = self._translate_once(lines, replace(codec, markup=markup.without_terms()))
        missed = list(map(misses, lines, found))
        if indices := [index for index, count in enumerate(missed) if count]:
            with_terms = codec.markup_in_use.with_carried_terms
            again = [Line(lines[index].number, with_terms(lines[index].text)) for index in indices]
            for index, aided in zip(indices, self._translate_once(again, codec), strict=True):
                if misses(lines[index], aided) < missed[index]:
                    found[index] = aided
        return found

    def _translate_once(self, lines: Sequence[Line], codec: Codec) -> list[list[Translation]]:
        """One attempt at each line. `codec` decides whether the model is shown its terms."""
        sources = source_ids(lines, codec, self.config)
        hypotheses = self.search(lines, sources)
        translations = self._mended(lines, sources, hypotheses, codec)
        return self.reranked(lines, translations)

    def search(self, lines: Sequence[Line], sources: Sequence[Ids]) -> list[list[Hypothesis]]:
        """Equally many hypotheses for each source. An empty source has one, which is empty."""
        numbers = [line.number for line, ids in zip(lines, sources, strict=True) if ids]
        filled = [ids for ids in sources if ids]
        found = iter(self.engine.search(filled, numbers, self.codec, self.config) if filled else ())
        results = [next(found) if ids else [Hypothesis(0.0, [])] for ids in sources]
        count = self.config.params.candidate_count(self.config.infer.n_best)
        missing = [Hypothesis(-math.inf, [])] * count
        return [(hypotheses + missing)[:count] for hypotheses in results]

    def _mended(
        self, lines: Sequence[Line], sources: list[Ids], found: list[list[Hypothesis]], codec: Codec
    ) -> list[list[Translation]]:
        """Turns ids into text: replaces unknown words, puts the codes back, and aligns."""
        kind, units = self.config.infer.with_alignments, Units(codec.source)
        replaces = self.config.params.replace_unknown_target

        def lacks_attention(hypothesis: Hypothesis) -> bool:
            has_unknown = replaces and codec.target.unknown_id in hypothesis.ids
            return hypothesis.attention is None and bool(kind or has_unknown)

        each = list(zip(lines, sources, found, strict=True))
        lacking = [(ids, one.ids) for _, ids, best in each for one in best if lacks_attention(one)]
        second_pass = iter(self._attention(lacking, self.config.infer))

        def mended(line: Line, source: Ids, hypothesis: Hypothesis) -> Translation:
            attention = next(second_pass) if lacks_attention(hypothesis) else hypothesis.attention
            tokens: Sequence[int | str] = hypothesis.ids
            alignment = None
            if replaces and attention is not None:
                tokens = with_unknowns_replaced(hypothesis.ids, attention, line.text, codec)
            if kind and attention is not None:
                bounds = units.bounds(line.text, source), output_bounds(tokens, codec)
                alignment = aligned(kind, attention, *bounds)
            return Translation(restored(tokens, line, codec), hypothesis.score, alignment)

        return [[mended(line, ids, one) for one in best] for line, ids, best in each]

    def reranked(
        self, lines: Sequence[Line], found: list[list[Translation]]
    ) -> list[list[Translation]]:
        """Best first. Each source word with none of its translations costs `lexicon_weight`."""
        if not self.config.params.uses_lexicon:
            return found
        if (lexicon := lexicon_of(self.codec)) is None:
            warn(
                "params.lexicon_weight has no effect: the model was not trained with that key, or "
                "not in this direction"
            )
            return found

        def ranked(line: Line, translations: list[Translation]) -> list[Translation]:
            words, charged = lexicon.terms(line.text), []
            for translation in translations:
                misses = sum(not word.is_used_in(translation.text) for word in words)
                score = translation.score - self.config.params.lexicon_weight * misses
                charged.append(replace(translation, score=score))
            return sorted(charged, key=lambda translation: -translation.score)

        return list(map(ranked, lines, found))

    def best_texts(self, texts: Sequence[str], first_line: int = 1) -> list[str]:
        """The best translation of each line, whatever else `infer` asks for."""
        plain = self.updated("infer", n_best=1, with_alignments=None)
        return [best.text for (best,) in plain.translate(texts, first_line)]

    def token_losses(self, pairs: Sequence[Pair], first_line: int = 1) -> list[np.ndarray]:
        """For each pair, the negative log-probability of each target token and of the end."""
        encoded = self._pair_ids(pairs, first_line)
        return self.engine.token_losses(encoded, self.codec, self.config.score)

    def alignments(self, pairs: Sequence[Pair], kind: str, first_line: int = 1) -> list[Alignment]:
        """Links each given target to its source. `kind` is `hard` or `soft`."""
        self._check_alignments(kind)
        encoded = self._pair_ids(pairs, first_line)
        found = self._attention(encoded, self.config.score)
        sources, targets = Units(self.codec.source), Units(self.codec.target)
        return [
            aligned(kind, rows, sources.bounds(pair.source, src), targets.bounds(pair.target, tgt))
            for pair, (src, tgt), rows in zip(pairs, encoded, found, strict=True)
        ]

    def warn_of_unused_keys(self) -> None:
        params, target = self.config.params, self.codec.target
        if params.replace_unknown_target and target.unknown_id in target.never_output:
            warn("params.replace_unknown_target has no effect: this model never writes <unk>")
        if params.sampling_topk != 1 and params.beam_width > 1:
            warn("params.beam_width has no effect: sampling_topk draws each hypothesis on its own")
        if params.length_normalization and not params.length_penalty:
            warn("params.length_normalization has no effect: length_penalty is 0; try 1")

    def updated(self, section: str, **keys: Any) -> "Pipeline":
        return replace(self, config=self.config.updated(section, **keys))

    def _check_alignments(self, kind: str | None) -> None:
        if kind and self.codec.markup:
            raise UserError(
                "with_alignments: this model sees its placeholders and terms as other words, so "
                "its links would be wrong; remove the key"
            )

    def _pair_ids(self, pairs: Sequence[Pair], first_line: int) -> list[IdPair]:
        lines = numbered([pair.source for pair in pairs], first_line)
        sources = source_ids(lines, self.codec, self.config)
        targets = target_ids(lines, [pair.target for pair in pairs], self.codec, self.config)
        return list(zip(sources, targets, strict=True))

    def _attention(self, pairs: Sequence[IdPair], batching: Batching) -> list[np.ndarray]:
        """[target tokens, source tokens] for each pair. The engine never sees an empty side."""
        filled = [(source, target) for source, target in pairs if source and target]
        # A saved_model has no `attention`, but its search gives all that is needed.
        found = iter(self.engine.attention(filled, self.codec, batching) if filled else ())
        shapes = [(len(target), len(source)) for source, target in pairs]
        return [next(found) if all(shape) else np.zeros(shape) for shape in shapes]
