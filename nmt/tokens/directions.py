"""Tells a model which language to write: by its own tags, or by tags that a run adds.

NLLB and M2M100 have a tag on each side, for that side's language. Any other model with several
target languages has one tag in the source, for the target's language.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations

from nmt.config.data import DataConfig
from nmt.corpus.languages import Direction, as_written, base_of, distance
from nmt.errors import UserError
from nmt.tokens.characters import abridged
from nmt.tokens.codec import Codec, Ids, TrainedDirection
from nmt.tokens.pieces import TAG
from nmt.tokens.prefixes import with_prefixes

LANGUAGE_KEYS = ("source_language", "target_language")


def new_tags(codec: Codec, corpora: Sequence[DataConfig]) -> list[str]:
    """The tags that the model lacks for a run with several target languages."""
    languages = distinct([data.target_language for data in corpora])
    if len(languages) < 2 or codec.target.needs_tag:
        return []
    known, tags = list(filter(TAG.fullmatch, codec.source.tokens())), []
    for language in languages:
        first = next(data for data in corpora if _is_same(data.target_language, language))
        code = re.sub(r"[^A-Za-z0-9-]", "_", str(language))
        if not _gives_prefix(first) and not _closest_tags(code, known, languages):
            tags.append(f">>{code}<<")
    return tags


def with_directions(codec: Codec, corpora: Sequence[DataConfig], has_tags: bool) -> Codec:
    """Records a run's directions, each with the prefixes of its first corpus. `has_tags` is true
    if the corpus's lines already begin with the source's tag."""
    targets = distinct([data.target_language for data in corpora])
    # With several target languages, the starting model's prefixes would fit only one.
    bare = codec.with_prefix_ids((), ()) if len(targets) > 1 else codec
    trained: list[TrainedDirection] = []
    for data in corpora:
        if data.target_language and not _matching(trained, data, exactly=True):
            learned = [old for old in codec.directions if old.languages == _languages(data)]
            if learned and has_own_tags(codec) and not has_tags:  # the tags that it was tuned with
                tagged = with_prefixes(codec.with_prefix_ids(*learned[0].prefixes), data)
            else:
                tagged = _with_tags(bare, data, targets, has_tags)
            trained.append(TrainedDirection(*_languages(data), *tagged.prefixes))
    if not trained and len(codec.directions) > 1:
        return directed(codec, corpora[0])
    if not trained:  # the run may be in another language than the stored one
        return replace(codec, directions=())
    for one, other in combinations(trained, 2):
        if one.prefixes == other.prefixes and not _is_same(other.target, one.target):
            raise UserError(
                f"data.corpora: {one.target} and {other.target} have the same prefixes, so the "
                "model could not tell which to write; remove the prefixes, or make them differ"
            )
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
    """The codec with the prefixes for the languages in `data`. They may be there only to choose a
    file's columns, so a model without directions follows them only if the caller `insists`."""
    known, languages = codec.directions, _languages(data)
    matches = _matching(known, data, exactly=True) or _matching(known, data)
    if not matches and has_own_tags(codec) and any(languages) and (insists or known):
        return _with_tags(codec, data, [data.target_language], has_tags=False)
    if not matches and known:
        raise UserError(f"the model cannot translate {_named(languages)}; it knows {listed(known)}")
    prefixes = {direction.prefixes for direction in matches}
    if len(known) > 1 and len(prefixes) == 1:
        codec = codec.with_prefix_ids(*matches[0].prefixes)
    elif len(prefixes) > 1 and codec.prefixes not in prefixes and not _gives_prefix(data):
        side = "source" if data.target_language else "target"
        raise UserError(
            f"the model knows {listed(matches)}; choose with --{side}_language, or that `data` key"
        )
    return with_prefixes(codec, data)


def narrowed(codec: Codec, data: DataConfig, asked: Collection[str]) -> DataConfig:
    """`data` without the language key that was not `asked` for, if only then a direction fits."""
    only_asked = data.model_copy(update={key: None for key in LANGUAGE_KEYS if key not in asked})
    both_fit, asked_fits = (_matching(codec.directions, own) for own in (data, only_asked))
    return only_asked if asked and asked_fits and not both_fit else data


def listed(directions: Sequence[TrainedDirection]) -> str:
    return ", ".join(_named(direction.languages) for direction in directions)


def has_own_tags(codec: Codec) -> bool:
    return codec.source.needs_tag


def distinct(languages: Sequence[str | None]) -> list[str | None]:
    """Each language once. `de` and `German` are one language; `pt-BR` and `pt-PT` are two."""
    found: list[str | None] = []
    for language in languages:
        if not any(_is_same(language, other) or language == other for other in found):
            found.append(language)
    return found


def _with_tags(
    codec: Codec, data: DataConfig, targets: Sequence[str | None], has_tags: bool
) -> Codec:
    """Sets the prefixes that `data` gives, and derives the others from its languages."""
    tags = list(filter(TAG.fullmatch, codec.source.tokens()))  # also those added to subwords

    def prefix(side: str, language: str) -> Ids:
        return getattr(codec, side).tokens_to_ids([tag_for(language, tags, targets, side)])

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


def tag_for(language: str, tags: Sequence[str], targets: Sequence[str | None], side: str) -> str:
    """The one of a model's `tags` that means `language`. Refuses if none or several do."""
    found = _closest_tags(language, tags, targets)
    if len(distinct(list(map(_code, found)))) == 1:
        # Opus-MT's `cmn` has both scripts in it, and its `cmn_Hans` only the one that is wanted.
        return max(found, key=len)
    remedy = f"set data.{side}_prefix to one of them"
    if found:
        raise UserError(f"the model has several tags for {language}: {' '.join(found)}; {remedy}")
    related = [tag for tag in tags if base_of(_code(tag)) == base_of(language)]
    raise UserError(
        f"the model has no tag for {language}, only {abridged(related or tags, 12)}; "
        f"{remedy}, or add one with update_vocab"
    )


def _closest_tags(language: str, tags: Sequence[str], targets: Sequence[str | None]) -> list[str]:
    """A tag that fits another of the `targets` too, as `>>pt<<` might, does not count."""
    codes = list(map(_code, tags))
    others = [other for other in targets if other and not _is_same(other, language)]
    rival = min(others, key=lambda other: distance(language, other) is None, default=None)
    # Beside `zh-TW` in one run, a bare `zh` is the other script, even if the model lacks that.
    has_sibling = base_of(language) in map(base_of, others)
    wanted = language if has_sibling else as_written(language, codes)
    return [tags[place] for place in Direction(wanted, rival).closest(0, codes)]


def _code(tag: str) -> str:
    return tag.strip("><_")


def _gives_prefix(data: DataConfig) -> bool:
    return data.source_prefix is not None or data.target_prefix is not None


def _languages(data: DataConfig) -> tuple[str | None, str | None]:
    return data.source_language, data.target_language


def _matching(
    directions: Sequence[TrainedDirection], data: DataConfig, exactly: bool = False
) -> list[TrainedDirection]:
    """A missing language matches any. Unless `exactly`, so does another region's variant."""

    def fits(trained: str | None, wanted: str | None) -> bool:
        if not trained or not wanted:
            return True
        return _is_same(wanted, trained) if exactly else distance(wanted, trained) is not None

    return [own for own in directions if all(map(fits, own.languages, _languages(data)))]


def _is_same(one: str | None, other: str | None) -> bool:
    return bool(one and other and distance(one, other) in (0, 1))


def _named(languages: Sequence[str | None]) -> str:
    parts = zip(("from", "into"), languages, strict=True)
    return " ".join(f"{word} {language}" for word, language in parts if language)
