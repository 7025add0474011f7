"""Finds each sentence's translations, as the model writes them: without their codes.

A sentence is searched again if its best translation misses a term, or has a plainly wrong length.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.decoding.length_penalty import log_prob_of
from nmt.inference.alignments import attention_of, decoded, with_unknowns_replaced
from nmt.inference.engines.base import Engine, Hypothesis
from nmt.inference.lines import Line, Piece, Sentence
from nmt.tokens.codec import Codec
from nmt.tokens.lexicons import lexicon_of

EMPTY, UNFINISHED = "is empty", "stops at params.maximum_decoding_length"
SHORT, LONG = "is far too short", "is far too long"
_SHORTEST_JUDGED = 10  # tokens of a source; a shorter one may rightly become a single word
_GAIN = 1.3  # how much longer its parts must come out, to show that a translation had lost text


class Output(NamedTuple):
    sentence: Sentence  # as the model was shown it
    tokens: Sequence[int | str]  # a string is the source's, in place of an unknown word
    text: str
    score: float
    attention: np.ndarray | None  # [target tokens, source tokens], if the config needs it
    log_prob: float = 0.0  # the score without any penalty


Outputs = dict[Sentence, list[Output]]  # at least one for each, best first


@dataclass(frozen=True)
class Searcher:
    engine: Engine
    codec: Codec
    config: RunConfig

    def outputs(self, lines: Sequence[Line]) -> Outputs:
        """For all sentences of the lines. A line gets other pieces where they translate better."""
        found = self._following_terms([sentence for line in lines for sentence in line])
        others = {s: s.line.other_pieces(s) for s, (best, *_) in found.items() if self.fault(best)}
        parts = {s: [p for p in own if isinstance(p, Sentence)] for s, own in others.items()}
        found |= self._following_terms([part for own in parts.values() for part in own])
        better: dict[Piece, list[Piece]] = {
            sentence: others[sentence]
            for sentence, own in parts.items()
            if self._is_better([found[part][0] for part in own], found[sentence][0])
        }
        for line in lines if better else ():
            line.replace(better)
        return {sentence: found[sentence] for line in lines for sentence in line}

    def fault(self, output: Output) -> str | None:
        """What is plainly wrong with the output. Scripts differ in bytes, and vocabularies in
        tokens, so a length must be wrong in both."""
        if not output.text:
            return EMPTY
        tokens, source_tokens = len(output.tokens), len(output.sentence.ids)
        size, source_size = len(output.text.encode()), len(output.sentence.masked.text.encode())
        if tokens >= self.config.params.maximum_decoding_length:
            return UNFINISHED
        if source_tokens >= max(_SHORTEST_JUDGED, 2 * tokens) and source_size >= 2 * size:
            return SHORT
        return LONG if tokens > 4 * source_tokens + 6 and size > 4 * source_size + 24 else None

    def hypotheses(self, sentences: Sequence[Sentence]) -> list[list[Hypothesis]]:
        """The engine's. It never sees a source without tokens."""
        sources, seeds = [s.ids for s in sentences if s.ids], [s.seed for s in sentences if s.ids]
        found = iter(self.engine.search(sources, seeds, self.codec, self.config) if sources else ())
        count = self.config.params.candidate_count(self.config.infer.n_best)
        results = [next(found)[:count] if sentence.ids else [] for sentence in sentences]
        finished = [[one for one in best if one.score > -math.inf] for best in results]
        return [best or [Hypothesis(0.0, [])] for best in finished]

    def reranked(self, outputs: list[Output]) -> list[Output]:
        """Best first. Each source word with none of its translations costs `lexicon_weight`."""
        if not self.config.params.uses_lexicon:
            return outputs
        if (lexicon := lexicon_of(self.codec)) is None:
            warn(
                "params.lexicon_weight has no effect: the model was not trained with that key, or "
                "not in this direction"
            )
            return outputs
        words, charged = lexicon.terms(outputs[0].sentence.masked.text), []
        for output in outputs:
            misses = sum(not word.is_used_in(output.text) for word in words)
            score = output.score - self.config.params.lexicon_weight * misses
            charged.append(output._replace(score=score))
        return sorted(charged, key=lambda output: -output.score)

    def _is_better(self, parts: Sequence[Output], whole: Output) -> bool:
        if not parts or any(map(self.fault, parts)):
            return False
        length = sum(len(part.tokens) for part in parts)
        return self.fault(whole) != SHORT or length > _GAIN * len(whole.tokens)

    def _following_terms(self, sentences: Sequence[Sentence]) -> Outputs:
        """Gives a sentence its terms only if the model misses one unaided, and keeps a gain.

        A model finds most terms itself, and then writes a better sentence than around given words.
        """
        markup = self.codec.markup
        found = dict(zip(sentences, self._searched(sentences), strict=True))
        if markup.glossary is None:
            return found

        def misses(outputs: list[Output]) -> int:
            return len(markup.missed_terms(outputs[0].sentence.masked.text, outputs[0].text))

        def with_terms(sentence: Sentence) -> Sentence:
            text = markup.with_carried_terms(sentence.source, self.codec.carried)
            return replace(sentence.line.sentence(text, with_terms=True), seed=sentence.seed)

        again = [sentence for sentence in sentences if misses(found[sentence])]
        for sentence, aided in zip(again, self._searched([*map(with_terms, again)]), strict=True):
            if misses(aided) < misses(found[sentence]):
                found[sentence] = aided
        return found

    def _searched(self, sentences: Sequence[Sentence]) -> list[list[Output]]:
        codec, params = self.codec, self.config.params
        replaces = params.replace_unknown_target
        found = list(zip(sentences, self.hypotheses(sentences), strict=True))

        def lacks_attention(hypothesis: Hypothesis) -> bool:
            has_unknown = replaces and codec.target.unknown_id in hypothesis.ids
            is_needed = bool(self.config.infer.with_alignments or has_unknown)
            return is_needed and hypothesis.attention is None

        lacking = [(s.ids, one.ids) for s, best in found for one in best if lacks_attention(one)]
        second_pass = iter(attention_of(lacking, self.engine, codec, self.config.infer))

        def output(sentence: Sentence, hypothesis: Hypothesis) -> Output:
            attention = next(second_pass) if lacks_attention(hypothesis) else hypothesis.attention
            tokens: Sequence[int | str] = hypothesis.ids
            if replaces and attention is not None:
                tokens = with_unknowns_replaced(hypothesis.ids, attention, sentence.text, codec)
            length = min(len(tokens) + 1, params.maximum_decoding_length)  # with the end token
            score, log_prob = hypothesis.score, log_prob_of(hypothesis.score, length, params)
            return Output(sentence, tokens, decoded(tokens, codec), score, attention, log_prob)

        return [self.reranked([output(s, one) for one in best]) for s, best in found]
