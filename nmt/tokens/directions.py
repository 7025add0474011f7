"""Tells a model which language to write: by its own tags, or by tags that a run adds.

NLLB and M2M100 have a tag on each side, for that side's language. Any other model with several
target languages has one tag in the source, for the target's language.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from nmt.config.data import DataConfig
from nmt.corpus.languages import Direction, distance, language_of
from nmt.errors import UserError
from nmt.tokens.codec import Codec, Ids, TrainedDirection
from nmt.tokens.pieces import TAG
from nmt.tokens.prefixes import with_prefixes

LANGUAGE_KEYS = ("source_language", "target_language")
_LISTED_TAGS = 12


def new_tags(codec: Codec, corpora: Sequence[DataConfig]) -> list[str]:
    """The tags that the model lacks for a run with several target languages."""
    languages = distinct([data.target_language for data in corpora])
    if len(languages) < 2 or codec.target.needs_tag:
        return []
    known, tags = _tags(codec), []
    for language in languages:
        first = next(data for data in corpora if _is_same(data.target_language, language))
        code = re.sub(r"[^A-Za-z0-9-]", "_", str(language))
        if not _gives_prefix(first) and _closest_tag(code, known, languages) is None:
            tags.append(f">>{code}<<")
    return tags


def with_directions(codec: Codec, corpora: Sequence[DataConfig], has_tags: bool) -> Codec:
    """Records a run's directions in the codec, each with the prefixes of its first corpus.

    `has_tags` is true if the corpus's lines already begin with the source's tag.
    """
    trained = _trained_directions(codec, corpora, has_tags)
    if not trained:  # the run names no target language
        if len(codec.directions) > 1:
            return directed(codec, corpora[0])
        return replace(codec, directions=())  # it may be another language than the stored one
    _refuse_same_prefixes(trained)
    prefixes = {direction.prefixes for direction in trained}
    languages = {direction.languages for direction in trained}
    # The starting model's directions stay, if a prefix still selects them.
    inherited = [
        old
        for old in codec.directions
        if any(old.prefixes) and old.prefixes not in prefixes and old.languages not in languages
    ]
    common_prefixes = trained[0].prefixes if len(prefixes) == 1 else ((), ())
    return replace(codec.with_prefix_ids(*common_prefixes), directions=(*trained, *inherited))


def directed(codec: Codec, data: DataConfig, insists: bool = False) -> Codec:
    """The codec with the prefixes for the languages in `data`.

    For a model that records no directions, the languages may be there only to choose a file's
    columns. They then select its tags only if the caller `insists`.
    """
    known, languages = codec.directions, _languages(data)
    matches = [direction for direction in known if _fits(direction, data, exactly=True)]
    matches = matches or [direction for direction in known if _fits(direction, data)]
    if not matches and has_own_tags(codec) and any(languages) and (insists or known):
        return _with_tags(codec, data, [data.target_language], has_tags=False)
    if not matches and known:
        raise UserError(
            f"the model cannot translate {_named(*languages)}; it knows {listed(known)}"
        )
    prefixes = {direction.prefixes for direction in matches}
    if len(known) > 1 and len(prefixes) == 1:
        codec = codec.with_prefix_ids(*matches[0].prefixes)
    elif len(prefixes) > 1 and codec.prefixes not in prefixes and not _gives_prefix(data):
        side = "source" if data.target_language else "target"
        raise UserError(
            f"the model knows {listed(matches)}; choose with --{side}_language, or that key of "
            "`data`"
        )
    return with_prefixes(codec, data)


def narrowed(codec: Codec, data: DataConfig, asked: Collection[str]) -> DataConfig:
    """`data` without the language key that was not `asked` for, if only then a direction fits."""
    if not asked or any(_fits(direction, data) for direction in codec.directions):
        return data
    only_asked = data.model_copy(update={key: None for key in LANGUAGE_KEYS if key not in asked})
    fits = any(_fits(direction, only_asked) for direction in codec.directions)
    return only_asked if fits else data


def listed(directions: Sequence[TrainedDirection]) -> str:
    return ", ".join(_named(*direction.languages) for direction in directions)


def has_own_tags(codec: Codec) -> bool:
    """True for a pretrained model that expects a language tag in each source."""
    return codec.source.needs_tag


def distinct(languages: Sequence[str | None]) -> list[str | None]:
    """Each language once. `de` and `German` are one language; `pt-BR` and `pt-PT` are two."""
    found: list[str | None] = []
    for language in languages:
        if not any(_is_same(language, other) or language == other for other in found):
            found.append(language)
    return found


def _trained_directions(
    codec: Codec, corpora: Sequence[DataConfig], has_tags: bool
) -> list[TrainedDirection]:
    targets = distinct([data.target_language for data in corpora])
    if len(targets) > 1:  # the starting model's prefixes would fit only one of them
        codec = codec.with_prefix_ids((), ())
    trained: list[TrainedDirection] = []
    for data in corpora:
        is_known = any(_fits(direction, data, exactly=True) for direction in trained)
        if data.target_language and not is_known:
            tagged = _with_tags(codec, data, targets, has_tags)
            trained.append(TrainedDirection(*_languages(data), *tagged.prefixes))
    return trained


def _refuse_same_prefixes(trained: Sequence[TrainedDirection]) -> None:
    for index, one in enumerate(trained):
        for other in trained[:index]:
            if one.prefixes == other.prefixes and not _is_same(one.target, other.target):
                raise UserError(
                    f"data.corpora: {other.target} and {one.target} have the same prefixes, so the "
                    "model could not tell which to write; remove the prefixes, or make them differ"
                )


def _with_tags(
    codec: Codec, data: DataConfig, targets: Sequence[str | None], has_tags: bool
) -> Codec:
    """Sets the prefixes that `data` gives, and derives the others from its languages."""
    tags = _tags(codec)

    def prefix(side: str, language: str) -> Ids:
        tag = _closest_tag(language, tags, targets)
        if tag is None:
            more = f" and {len(tags) - _LISTED_TAGS} more" if len(tags) > _LISTED_TAGS else ""
            raise UserError(
                f"the model has no tag for {language}, only {' '.join(tags[:_LISTED_TAGS])}{more}; "
                f"set data.{side}_prefix to one of them, or add one with update_vocab"
            )
        return getattr(codec, side).tokens_to_ids([tag])

    source_prefix, target_prefix = codec.prefixes
    if codec.target.needs_tag:
        if data.source_language and data.source_prefix is None and not has_tags:
            source_prefix = prefix("source", data.source_language)
        if data.target_language and data.target_prefix is None:
            target_prefix = prefix("target", data.target_language)
    elif has_own_tags(codec) or len(targets) > 1 or len(codec.directions) > 1:
        if data.target_language and tags and not _gives_prefix(data) and not has_tags:
            source_prefix = prefix("source", data.target_language)
    return with_prefixes(codec.with_prefix_ids(source_prefix, target_prefix), data)


def _tags(codec: Codec) -> list[str]:
    """The source vocabulary's language tags, including those that a run added to subwords."""
    return list(filter(TAG.fullmatch, codec.source.tokens()))


def _closest_tag(language: str, tags: Sequence[str], targets: Sequence[str | None]) -> str | None:
    """None if no tag fits, or if it would fit another of the run's `targets` too, as `>>pt<<`
    fits both `pt-BR` and `pt-PT`."""
    codes = [tag.strip("><_") for tag in tags]
    others = [other for other in targets if other and not _is_same(other, language)]
    rival = min(others, key=lambda other: distance(language, other) is None, default=None)
    places = Direction(language, rival).closest(0, codes)
    # `ar` fits all of NLLB's Arabic dialects. The standard one has the macrolanguage's own code.
    wanted = _macrolanguage(language)
    standard = [place for place in places if wanted and _macrolanguage(codes[place]) == wanted]
    places = standard or places
    return tags[places[0]] if places else None


def _macrolanguage(code: str) -> str | None:
    language = language_of(code)
    return language.prefer_macrolanguage().language if language else None


def _gives_prefix(data: DataConfig) -> bool:
    return data.source_prefix is not None or data.target_prefix is not None


def _languages(data: DataConfig) -> tuple[str | None, str | None]:
    return data.source_language, data.target_language


def _fits(direction: TrainedDirection, data: DataConfig, exactly: bool = False) -> bool:
    """A missing language fits any. Unless `exactly`, so does another region's variant."""

    def fits(trained: str | None, wanted: str | None) -> bool:
        if not trained or not wanted:
            return True
        return _is_same(wanted, trained) if exactly else distance(wanted, trained) is not None

    return all(map(fits, direction.languages, _languages(data)))


def _is_same(one: str | None, other: str | None) -> bool:
    """True for two spellings of one language and region."""
    return bool(one and other and distance(one, other) in (0, 1))


def _named(source: str | None, target: str | None) -> str:
    parts = {"from": source, "into": target}
    return " ".join(f"{word} {language}" for word, language in parts.items() if language)
