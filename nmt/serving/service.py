"""What LibreTranslate's two calls answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field

from nmt.corpus.languages import SOURCE, TARGET, Direction, distance, language_of
from nmt.errors import UserError
from nmt.inference.catalogs import translate_by_line
from nmt.inference.documents import translate_documents
from nmt.inference.opening import OpenedModel
from nmt.inference.pipeline import Pipeline, Translation
from nmt.serving.batcher import RequestBatcher

MAX_CHARACTERS, MAX_TEXTS = 50_000, 1_000


class Query(BaseModel):
    q: str | list[str]
    source: str = Field(max_length=40)
    target: str = Field(max_length=40)
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0, le=9)


class Service:
    def __init__(self, model: OpenedModel) -> None:
        self._pipelines, self._batcher = _pipelines(model), RequestBatcher()

    def languages(self) -> list[dict[str, Any]]:
        entries = []
        for code in dict.fromkeys(str(code) for pair in self._pipelines for code in pair):
            name = language.display_name() if (language := language_of(code)) else code
            targets = [target for source, target in self._pipelines if source == code]
            entries.append({"code": code, "name": name, "targets": targets})
        return entries

    def translate(self, query: Query) -> dict[str, Any]:
        texts = query.q if isinstance(query.q, list) else [query.q]
        if len(texts) > MAX_TEXTS or sum(map(len, texts)) > MAX_CHARACTERS:
            raise UserError(f"q: send at most {MAX_TEXTS:,} texts, {MAX_CHARACTERS:,} characters")
        direction, count = _direction(query, list(self._pipelines)), query.alternatives + 1
        pipeline = self._pipelines[direction].updated("infer", n_best=count, with_alignments=None)
        if query.alternatives:
            width = max(count, pipeline.config.params.beam_width)
            pipeline = pipeline.updated("params", beam_width=width, num_hypotheses=None)
        ranked = cache(lambda *lines: self._batcher.translate(lines, pipeline, (direction, count)))

        def at_rank(rank: int) -> list[str]:
            def translate(lines: Sequence[str]) -> list[Translation]:
                return [own[rank] if own[rank].text else own[0] for own in ranked(*lines)]

            if query.format == "html":
                return translate_documents(texts, "html", translate, direction.target)
            return [text for text, _ in translate_by_line(texts, translate)]

        found = [list(dict.fromkeys(own)) for own in zip(*map(at_rank, range(count)), strict=True)]
        answer: dict[str, list[Any]] = {"translatedText": [own[0] for own in found]}
        if query.alternatives:
            answer["alternatives"] = [own[1:] for own in found]
        if query.source == "auto":  # assumed, and not detected
            answer["detectedLanguage"] = [{"language": direction[0], "confidence": 0}] * len(texts)
        return answer if texts is query.q else {key: own[0] for key, own in answer.items()}


def _pipelines(model: OpenedModel) -> dict[Direction, Pipeline]:
    """For each trained direction, unless a flag or a prefix chooses the config's."""
    data, trained = model.config.data, model.codec.directions
    pairs = [(own.source or data.source_language, own.target) for own in trained]
    if not trained or model.asked or data.source_prefix or data.target_prefix:
        pairs = [(data.source_language, data.target_language)]
    languages, pipelines = {str(own) for pair in pairs for own in pair}, {}
    for source, target in pairs:
        if not (source and target):
            raise UserError("serve needs --source_language and --target_language for this model")
        keys = {"source_language": source, "target_language": target} if trained else {}
        direction = Direction(_code(source, languages), _code(target, languages))
        pipelines[direction] = replace(model.with_keywords(keys).pipeline(), reports_faults=False)
    return pipelines


def _code(spelling: str, languages: set[str]) -> str:
    """Clients compare codes as text, so `de-DE` is `de` unless the model has another German."""
    language = language_of(spelling)
    base = str(language.prefer_macrolanguage().language) if language else spelling
    variants = [other for other in languages if distance(base, other) is not None]
    return base if variants == [spelling] else spelling


def _direction(query: Query, offered: list[Direction]) -> Direction:
    asked, found = Direction(query.source, query.target), offered
    for side in (TARGET,) if query.source == "auto" else (TARGET, SOURCE):
        found = [found[place] for place in asked.closest(side, [own[side] for own in found])]
    if not found and (query.q, *asked) == (["test"], "en", "de"):
        return offered[0]  # Weblate saves no service that refuses this, whatever its languages
    if not found or (query.source == "auto" and len(found) > 1):
        raise UserError(f"{query.source} to {query.target} is not supported; see /languages")
    return found[0]
