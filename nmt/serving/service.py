"""What LibreTranslate's two calls answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field

from nmt.corpus.languages import SOURCE, TARGET, Direction, distance, language_of
from nmt.errors import UserError
from nmt.inference.catalogs.entries import translate_by_line
from nmt.inference.documents import translate_documents
from nmt.inference.opening import OpenedModel
from nmt.inference.pipeline import Pipeline, Translation
from nmt.serving.batcher import Ranked, RequestBatcher

MAX_CHARACTERS, MAX_TEXTS = 50_000, 1_000
_WEBLATE_PROBE = ["test"], "en", "de"  # it saves no service that refuses this request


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
        """Returns the answer to `/languages`."""
        entries = []
        for code in dict.fromkeys(str(code) for pair in self._pipelines for code in pair):
            language = language_of(code)
            name = language.display_name() if language else code
            targets = [target for source, target in self._pipelines if source == code]
            entries.append({"code": code, "name": name, "targets": targets})
        return entries

    def translate(self, query: Query) -> dict[str, Any]:
        """Returns the answer to `/translate`. Its values are lists if `q` is one."""
        texts = query.q if isinstance(query.q, list) else [query.q]
        if len(texts) > MAX_TEXTS or sum(map(len, texts)) > MAX_CHARACTERS:
            raise UserError(f"q: send at most {MAX_TEXTS:,} texts, {MAX_CHARACTERS:,} characters")
        direction = _direction(query, list(self._pipelines))
        if direction is None and (query.q, query.source, query.target) == _WEBLATE_PROBE:
            return {"translatedText": [""]}
        if direction is None:
            raise UserError(f"{query.source} to {query.target} is not supported; see /languages")
        found = self._translations(texts, query.format, direction, query.alternatives + 1)
        answer: dict[str, list[Any]] = {"translatedText": [best for best, *_ in found]}
        if query.alternatives:
            answer["alternatives"] = [others for _, *others in found]
        if query.source == "auto":  # assumed, and not detected
            assumed = {"language": direction.source, "confidence": 0}
            answer["detectedLanguage"] = [assumed] * len(texts)
        return answer if isinstance(query.q, list) else {k: own[0] for k, own in answer.items()}

    def _translations(
        self, texts: list[str], format: str, direction: Direction, count: int
    ) -> list[list[str]]:
        """Returns up to `count` different translations of each text, best first."""
        pipeline = self._pipelines[direction].updated("infer", n_best=count, with_alignments=None)
        if count > 1:
            width = max(count, pipeline.config.params.beam_width)
            pipeline = pipeline.updated("params", beam_width=width, num_hypotheses=None)

        @cache  # each rank asks for the same lines, and one search answers them all
        def search(lines: tuple[str, ...]) -> Ranked:
            return self._batcher.translate(lines, pipeline, (direction, count))

        def at_rank(rank: int) -> list[str]:
            def translate(lines: Sequence[str]) -> list[Translation]:
                return [own[rank] if own[rank].text else own[0] for own in search(tuple(lines))]

            if format == "html":
                return translate_documents(texts, "html", translate, direction.target)
            return [text for text, _ in translate_by_line(texts, translate)]

        by_text = zip(*map(at_rank, range(count)), strict=True)
        return [list(dict.fromkeys(own)) for own in by_text]


def _pipelines(model: OpenedModel) -> dict[Direction, Pipeline]:
    """Returns one for each trained direction, unless a flag or a prefix chooses the config's."""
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
    """Returns `de` for `de-DE`, unless the model has another German: clients compare spellings."""
    language = language_of(spelling)
    base = str(language.prefer_macrolanguage().language) if language else spelling
    variants = [other for other in languages if distance(base, other) is not None]
    return base if variants == [spelling] else spelling


def _direction(query: Query, offered: list[Direction]) -> Direction | None:
    """Returns the closest to the one asked for. The source `auto` must leave no choice."""
    asked, found, is_auto = Direction(query.source, query.target), offered, query.source == "auto"
    for side in [TARGET] if is_auto else [TARGET, SOURCE]:
        closest = asked.closest(side, [direction[side] for direction in found])
        found = [found[place] for place in closest]
    return None if not found or (is_auto and len(found) > 1) else found[0]
