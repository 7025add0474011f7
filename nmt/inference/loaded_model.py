"""A trained model, as `nmt.load` returns it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nmt.checkpoints.stored_settings import for_translating
from nmt.config.layers import Rank, layers_of
from nmt.config.resolver import ResolvedConfig, resolve
from nmt.config.schema import ParamsConfig, RunConfig
from nmt.corpus.pairs import Pair
from nmt.errors import UserError
from nmt.evaluation.scorers import CallersScorer, Judge, checked_scorers
from nmt.evaluation.scoring import scored
from nmt.inference.opening import in_direction, load_translator, open_for_use
from nmt.inference.served import Export, open_export
from nmt.optim.options import suggest
from nmt.runtime.exceptions import as_our_errors
from nmt.runtime.process import LibraryProcess, tensorflow_options
from nmt.tokens.codec import Codec
from nmt.tokens.markup.settings import markup_of, with_markup
from nmt.tokens.prefixes import with_prefixes

if TYPE_CHECKING:
    from nmt.inference.translator import Translator

_KEYWORDS = {key: f"params.{key}" for key in ParamsConfig.DECODING_KEYS} | {
    "glossary": "data.glossary",
    "source_language": "data.source_language",
    "target_language": "data.target_language",
    "source_prefix": "data.source_prefix",
    "target_prefix": "data.target_prefix",
    "seed": "train.seed",
    "batch_size": "infer.batch_size",
    "batch_type": "infer.batch_type",
    "maximum_features_length": "infer.maximum_features_length",
}


class Model:
    """Translates, scores and evaluates with the settings of the run that made it.

    Keywords, such as `beam_width=1` or `target_language="fr"`, hold for one call.
    """

    def __init__(self, source: str, request: ResolvedConfig) -> None:
        self._engine: Export | _Weights
        if export := open_export(Path(source).expanduser()):
            data = request.config.data
            export.codec = with_markup(with_prefixes(export.codec, data), data)
            self._engine = export
        else:
            self._engine = _Weights(source, request)
        self.path, self.step = self._engine.path, self._engine.step
        self._request = request
        self.config = self._config()

    def __repr__(self) -> str:
        return f"<Model from {self.path} at step {self.step}>"

    def translate(self, sources: Iterable[str], **decoding: Any) -> list[str]:
        """The best translation of each."""
        with as_our_errors():
            return self._engine.translate(_sentences("sources", sources), *self._for(decoding))

    def score(self, sources: Iterable[str], targets: Iterable[str], **keywords: Any) -> list[float]:
        """The negative log-probability of each target, given its source."""
        pairs = _pairs(sources, "targets", targets)
        with as_our_errors():
            losses = self._engine.token_losses(pairs, *self._for(keywords))
        return [float(row.sum()) for row in losses]

    def evaluate(
        self,
        sources: Iterable[str],
        references: Iterable[str],
        *,
        scorers: Mapping[str, CallersScorer] | None = None,
        **keywords: Any,
    ) -> dict[str, Any]:
        """The loss and the scores, as `nmt-main eval` prints them."""
        if not (pairs := _pairs(sources, "references", references)):
            raise UserError("sources: no sentence to evaluate on; pass at least one")
        with as_our_errors():
            (config, codec), callers, texts = self._for(keywords), checked_scorers(scorers), []
            losses = self._engine.token_losses(pairs, config, codec)
            if config.eval.all_scorers or callers:
                texts = self._engine.translate([pair.source for pair in pairs], config, codec)
        loss = math.fsum(float(row.sum()) for row in losses) / sum(map(len, losses))
        markup = markup_of(config.data, codec)
        judge = Judge(config.eval.bleu_tokenize, config.data.target_language, markup, callers)
        return scored(config.eval, pairs, loss, texts, judge).record(self.step, "eval")

    def _for(self, keywords: dict[str, Any]) -> tuple[RunConfig, Codec]:
        config, codec = self._config(**keywords) if keywords else self.config, self._engine.codec
        codec = with_markup(codec, config.data) if keywords.get("glossary") else codec
        return config, in_direction(codec, config.data, self.step, keywords)

    def _config(self, **keywords: Any) -> RunConfig:
        for key in keywords.keys() - _KEYWORDS.keys():
            raise UserError(f"{key}: is not a decoding key; {suggest(key, _KEYWORDS)}")
        keys = {_KEYWORDS[key]: value for key, value in keywords.items()}
        given = resolve([*self._request.layers, *layers_of(keys, Rank.SET, "translate")])
        return given.over(*for_translating(self._engine.settings, given.config)).final()


class _Weights:
    """A model that we run ourselves, behind the methods of an `Export`."""

    def __init__(self, source: str, request: ResolvedConfig) -> None:
        with LibraryProcess() as process:
            model, config = open_for_use(request, source)
            self._first, self._batcher = load_translator(model, config, config.infer, process)
        self.path, self.step, self.settings = model.path, model.step, model.settings
        self.codec = model.codec
        self._translator = lru_cache(4)(self._new_translator)  # each traces its graphs anew

    def translate(self, lines: Sequence[str], config: RunConfig, codec: Codec) -> list[str]:
        self._batcher.config = config.infer
        translator = self._translator(config.model_dump_json(exclude={"data"}))._with_codec(codec)
        with tensorflow_options():
            return [best.text for (best,) in translator.translate(lines, self._batcher)]

    def token_losses(
        self, pairs: Sequence[Pair], config: RunConfig, codec: Codec
    ) -> list[np.ndarray]:
        self._batcher.config = config.score
        with tensorflow_options():
            return self._first._with_codec(codec).token_losses(pairs, self._batcher)

    def _new_translator(self, config: str) -> "Translator":
        first = self._first
        return type(first)(first.model, first.codec, RunConfig.model_validate_json(config))


def _sentences(name: str, given: Iterable[str]) -> list[str]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise UserError(f'{name}: expected a list of strings, such as ["A dog runs."]')
    sentences = list(given)
    for number, text in enumerate(sentences, 1):
        if not isinstance(text, str):
            raise UserError(f"{name}: item {number} is {text!r}; pass strings, and '' for none")
        if any("\ud800" <= character <= "\udfff" for character in text):
            raise UserError(f"{name}: item {number} is not valid Unicode; decode it anew")
    return [text.strip() for text in sentences]


def _pairs(sources: Iterable[str], name: str, targets: Iterable[str]) -> list[Pair]:
    sides = _sentences("sources", sources), _sentences(name, targets)
    if len(sides[0]) != len(sides[1]):
        raise UserError(
            f"there are {len(sides[0]):,} sources and {len(sides[1]):,} {name}; give one for each"
        )
    return [Pair(source, target) for source, target in zip(*sides, strict=True)]
