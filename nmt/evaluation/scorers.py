"""Every scorer. Those that are not sacreBLEU's give each sentence a sum and a count."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args

import numpy as np
from sacrebleu.metrics import CHRF

from nmt.config.schema import Metric, Scorer
from nmt.console import warn
from nmt.corpus.pairs import Pair
from nmt.corpus.placeholder_syntax import find, is_intact
from nmt.errors import UserError
from nmt.evaluation.bleu_tokenizers import bleu, chosen_tokenizer, ter
from nmt.evaluation.word_scores import WORD_SCORERS, Tallies
from nmt.tokens.markup.markup import Markup

# Sources, translations and references, to a score or one for each sentence. Higher is better.
CallersScorer = Callable[[list[str], list[str], list[str]], float | Sequence[float]]

PERCENTAGES = ("placeholders", "terms")
_SACREBLEU = {"chrf": CHRF, "chrf++": partial(CHRF, word_order=2)}
_RESERVED_NAMES = {*get_args(Metric), *get_args(Scorer), "step", "system", "eval_set"}


@dataclass(frozen=True)
class Judge:
    """Runs the scorers, with the settings that they need beside the sentences."""

    tokenizer: str = "auto"
    language: str | None = None
    markup: Markup = Markup()
    callers: Mapping[str, CallersScorer] = field(default_factory=dict)

    def sacrebleu(self, name: str, pairs: Sequence[Pair]) -> Any:
        """sacreBLEU's metric of that name, or None for another scorer."""
        references = (pair.target for pair in pairs)
        if name == "ter":
            return ter(self.language, references)
        if name == "bleu" and self.tokenizer == "auto":
            return bleu(chosen_tokenizer(self.language, references))
        if name == "bleu":
            return bleu(self.tokenizer)
        return _SACREBLEU[name]() if name in _SACREBLEU else None

    def tallies(self, name: str, pairs: Sequence[Pair], texts: Sequence[str]) -> Tallies:
        if name in WORD_SCORERS:
            return WORD_SCORERS[name](texts, [pair.target for pair in pairs])
        if name in self.callers:
            return {name: self._run_callers(name, pairs, texts)}
        if not self.can_score(name, pairs):
            return {}
        count = self._placeholders if name == "placeholders" else self._terms
        counts = [count(pair.source, text) for pair, text in zip(pairs, texts, strict=True)]
        return {name: [(100 * kept, total) for kept, total in counts]}

    def can_score(self, name: str, pairs: Sequence[Pair]) -> bool:
        """False for a percentage of nothing: no source has a placeholder, or none has a term."""
        found = self._has_placeholders if name == "placeholders" else self.markup.terms
        return name not in PERCENTAGES or any(found(pair.source) for pair in pairs)

    def check(self, asked: Iterable[str], pairs: Sequence[Pair]) -> None:
        """`asked` are the user's own scorers: a default one is left out without a word."""
        for name in asked:
            if name == "terms" and self.markup.glossary is None:
                raise UserError("eval.scorers: terms needs a glossary; set data.glossary")
            if pairs and not self.can_score(name, pairs):
                warn(f"{name} is not scored on a set whose sources have no {name}")

    def _has_placeholders(self, source: str) -> bool:
        return bool(find(source, self.markup.patterns or ()))

    def _placeholders(self, source: str, text: str) -> tuple[int, int]:
        """Kept and counted, each 0 or 1. A sentence that neither has nor gains one is skipped."""
        if not is_intact(source, text, self.markup.patterns or ()):
            return 0, 1
        return (1, 1) if self._has_placeholders(source) else (0, 0)

    def _terms(self, source: str, text: str) -> tuple[int, int]:
        asked = self.markup.terms(source)
        return sum(hit.is_used_in(text) for hit in asked), len(asked)

    def _run_callers(self, name: str, pairs: Sequence[Pair], texts: Sequence[str]) -> list[Any]:
        sources, references = [p.source for p in pairs], [p.target for p in pairs]
        result = self.callers[name](sources, list(texts), references)
        try:
            scores = np.asarray(result, float)
        except (TypeError, ValueError):
            scores = np.empty(0)
        if result is None or scores.shape not in ((), (len(pairs),)):
            raise UserError(f"scorers: {name} must return a number, or one for each sentence")
        return [(score, 1) for score in scores.ravel().tolist()]


def total(tally: Sequence[tuple[float, float]]) -> float:
    """The score of a whole set."""
    sums, counts = (math.fsum(column) for column in zip(*tally, strict=True))
    return sums / counts if counts else 0.0


def checked_scorers(scorers: Mapping[str, CallersScorer] | None) -> dict[str, CallersScorer]:
    if not isinstance(scorers, Mapping | None):
        raise UserError("scorers: expected functions by name, such as {'comet': comet}")
    for name, scorer in (scorers or {}).items():
        if not re.fullmatch(r"\w[\w-]*", str(name)) or str(name).lower() in _RESERVED_NAMES:
            raise UserError(f"scorers: {name!r} cannot name a score; choose a word of your own")
        if not callable(scorer):
            raise UserError(
                f"scorers: {name} must be a function(sources, translations, references)"
            )
    return dict(scorers or {})
