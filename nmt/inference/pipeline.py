"""The one way from text to translations and scores, whichever engine runs the model.

    line -> sentences without their codes -> ids -> Engine -> ids -> text with its codes -> line

`translate` shows the steps. No line is ever dropped, and none is cut.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.corpus.pairs import Pair
from nmt.corpus.placeholder_syntax import INLINE_CODE
from nmt.inference import alignments
from nmt.inference.alignments import Alignment
from nmt.inference.engines.base import Engine, IdPair, Ids
from nmt.inference.lines import Line, Sentence, known_form
from nmt.inference.projection import Projection, answers_to
from nmt.inference.searching import Output, Outputs, Searcher
from nmt.tokens.calibration import Calibration
from nmt.tokens.codec import Codec
from nmt.tokens.units import unit_name
from nmt.tokens.words import UNKNOWN

_LONGEST_SCORED_TARGET = 1024
_UNMENDED = "would break its placeholders, so it is left as in the source"
_UNWRITTEN = "lacks a character that the model cannot write; fine-tuning adds those"


class _Written(NamedTuple):
    output: Output
    text: str | None  # with the codes of its sentence; None if that cannot be made valid
    fault: str | None  # what is plainly wrong with it


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # the sum of its sentences' log-probabilities, after any penalties
    confidence: float  # from 0 to 1
    alignment: Alignment | None = None
    surprisal: float = field(default=0.0, repr=False, compare=False)  # what a calibration reads


@dataclass(frozen=True)
class Pipeline:
    """Cheap to make: the engine holds the weights and the graphs, and many pipelines may share it.

    `first_line` is the number of the first line given, in its file. Warnings name lines by their
    numbers, and a line's number seeds its sampling.
    """

    engine: Engine
    codec: Codec
    config: RunConfig
    reports_faults: bool = True  # a model in training is expected to have them
    quotes_faults: bool = False  # a catalog's texts have no line numbers

    def translate(self, texts: Sequence[str], first_line: int = 1) -> list[list[Translation]]:
        """`infer.n_best` translations of each line, best first. Missing ones score -inf."""
        self.engine.check_search(self.codec, self.config)
        self.warn_of_unused_keys()
        lines = self.lines(texts, first_line)
        searcher, count = Searcher(self.engine, self.codec, self.config), self.config.infer.n_best
        outputs = {sentence: own[:count] for sentence, own in searcher.outputs(lines).items()}
        ranked = self._with_codes(outputs, searcher)
        if self.reports_faults:
            self._report_faults([best for best, *_ in ranked.values()])
        return [[self._joined(line, ranked, rank) for rank in range(count)] for line in lines]

    def lines(self, texts: Sequence[str], first_line: int = 1) -> list[Line]:
        numbered = enumerate(texts, first_line)
        return [Line(number, text, self.codec, self.config) for number, text in numbered]

    def _with_codes(self, outputs: Outputs, searcher: Searcher) -> dict[Sentence, list[_Written]]:
        found = [(sentence, output) for sentence, own in outputs.items() for output in own]
        projections = [_projection(output) for _, output in found]
        answers = answers_to(projections, self.engine, self.codec, self.config.infer)
        ranked = defaultdict(list)
        for (sentence, output), projection, own in zip(found, projections, answers, strict=True):
            text = sentence.line.written(output.sentence, projection.placed(own))
            fault = _UNMENDED if text is None else searcher.fault(output) or self._unwritten(output)
            ranked[sentence].append(_Written(output, text, fault))
        return ranked

    def _unwritten(self, output: Output) -> str | None:
        """A subword model's `<unk>` leaves no trace in its text."""
        has_unknown = self.codec.target.unknown_id in output.tokens
        return _UNWRITTEN if has_unknown and UNKNOWN not in output.text else None

    def _report_faults(self, translations: Sequence[_Written]) -> None:
        faulty = defaultdict(list)
        for output, _, fault in translations:
            if fault:
                faulty[fault].append(output.sentence)
        for fault, sentences in faulty.items():
            if self.quotes_faults:
                for source in (re.sub(INLINE_CODE, "", str(s.source)) for s in sentences):
                    warn(f"the translation of {source!r} {fault}")
            else:
                numbers = [*dict.fromkeys(str(sentence.line.number) for sentence in sentences)]
                noun = "lines" if len(numbers) > 1 else "line"
                warn(f"{noun} {', '.join(numbers)}: the translation of a sentence {fault}")

    def _joined(self, line: Line, ranked: dict[Sentence, list[_Written]], rank: int) -> Translation:
        """A line's Nth translation has each sentence's Nth, or else its last."""
        chosen = {sentence: ranked[sentence][: rank + 1][-1] for sentence in line}
        outputs = [written.output for written in chosen.values()]
        text = line.joined({s: own.text for s, own in chosen.items() if own.text is not None})
        score = math.fsum(output.score for output in outputs)
        surprisal = _surprisal(list(chosen.values()))
        if rank and all(len(ranked[sentence]) <= rank for sentence in line):
            outputs, text, score, surprisal = [], "", -math.inf, math.inf
        calibration = self.codec.calibrations.get(self.codec.prefix_tokens, Calibration())
        found = Translation(text, score, calibration.confidence(surprisal), surprisal=surprisal)
        if not (kind := self.config.infer.with_alignments):
            return found
        blocks = [
            alignments.of_output(o.sentence.text, o.sentence.ids, o.tokens, o.attention, self.codec)
            for o in outputs
        ]
        # A vocabulary's tokens count as the model wrote them, unless codes have come between.
        is_as_written = unit_name(self.codec.target) == "tokens" and not line.format.text.codes
        target = None if is_as_written else text
        alignment = alignments.joined(kind, blocks, line.text, target, self.codec)
        return replace(found, alignment=alignment)

    def best(self, texts: Sequence[str], first_line: int = 1) -> list[Translation]:
        """The best translation of each line, whatever else `infer` asks for."""
        plain = self.updated("infer", n_best=1, with_alignments=None)
        return [best for (best,) in plain.translate(texts, first_line)]

    def best_texts(self, texts: Sequence[str], first_line: int = 1) -> list[str]:
        return [best.text for best in self.best(texts, first_line)]

    def token_losses(self, pairs: Sequence[Pair], first_line: int = 1) -> list[np.ndarray]:
        """For each pair, the negative log-probability of each target token and of the end."""
        _, encoded = self._as_in_training(pairs, first_line)
        return self.engine.token_losses(encoded, self.codec, self.config.score)

    def alignments(self, pairs: Sequence[Pair], kind: str, first_line: int = 1) -> list[Alignment]:
        """Links each given target to its source. `kind` is `hard` or `soft`."""
        shown, encoded = self._as_in_training(pairs, first_line)
        found = alignments.attention_of(encoded, self.engine, self.codec, self.config.score)
        blocks = (
            alignments.of_pair(*each, self.codec)
            for each in zip(shown, encoded, found, strict=True)
        )
        return [
            alignments.joined(kind, [block], pair.source, pair.target, self.codec)
            for pair, block in zip(pairs, blocks, strict=True)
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

    def _as_in_training(
        self, pairs: Sequence[Pair], first_line: int
    ) -> tuple[list[tuple[str, str]], list[IdPair]]:
        """Each pair as the model sees it, and its ids. A given translation cannot be split to match
        its source's sentences, so a pair is scored whole."""
        markup, shown, sources = self.codec.markup, [], []
        for pair in pairs:
            source, target = markup.masked(pair.source.strip(), pair.target)
            source, ids = known_form(markup.with_terms(source), self.codec)
            shown.append((source, target))
            sources.append(ids)
        targets = self.codec.target.encode([target for _, target in shown])
        limit = max(self.config.train.length_limits[1], _LONGEST_SCORED_TARGET)
        sources = _cut(
            sources, first_line, self.config.source_limit, "infer.maximum_features_length"
        )
        targets = _cut(targets, first_line, limit, "train.maximum_labels_length")
        return shown, list(zip(sources, targets, strict=True))


def _surprisal(sentences: Sequence[_Written]) -> float:
    """The negative log-probability for each byte that the model wrote. A plain fault makes it
    infinite, since a model is very sure of a loop."""
    if any(own.fault for own in sentences):
        return math.inf
    size = sum(len(own.output.text.encode()) + 1 for own in sentences)  # with each end
    return -math.fsum(own.output.log_prob for own in sentences) / (size or 1)


def _projection(output: Output) -> Projection:
    line, masked = output.sentence.line, output.sentence.masked
    return Projection(masked, line.format.read(masked, output.text), line.prefix)


def _cut(encoded: list[Ids], first_line: int, limit: int, key: str) -> list[Ids]:
    if long := [number for number, ids in enumerate(encoded, first_line) if len(ids) > limit]:
        lines = f"line {long[0]}" + (f" and {len(long) - 1:,} more" if long[1:] else "")
        warn(f"{lines}: only the first {limit} tokens are scored; split it, or raise {key}")
    return [ids[:limit] for ids in encoded]
