"""Tells a model which language to write: by its own tags, or by tags that a run adds."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from nmt.config.data import DataConfig
from nmt.corpus.languages import Direction, distance, language_of
from nmt.errors import UserError
from nmt.tokens.codec import Codec, TrainedDirection
from nmt.tokens.pieces import TAG, Pieces
from nmt.tokens.prefixes import with_prefixes

LANGUAGE_KEYS = ("source_language", "target_language")


def new_tags(codec: Codec, directions: Sequence[DataConfig]) -> list[str]:
    """What a model without tags of its own needs, to write several languages."""
    languages = distinct([data.target_language for data in directions])
    if len(languages) < 2 or _tags_both_sides(codec):
        return []
    firsts = (
        next(data for data in directions if _is_same(data.target_language, language))
        for language in languages
    )
    wanted = [str(data.target_language) for data in firsts if not _names_prefix(data)]
    tags = (f">>{re.sub(r'[^A-Za-z0-9-]', '_', language)}<<" for language in wanted)
    known = _tags(codec)
    return [tag for tag in tags if _closest(tag[2:-2], known, languages) is None]


def with_directions(codec: Codec, directions: Sequence[DataConfig], has_tags: bool) -> Codec:
    """Records a run's directions, each with the prefixes of its first corpus.

    `has_tags` tells that the corpus's lines begin with the source's tag themselves.
    """
    languages = distinct([data.target_language for data in directions])
    known: list[TrainedDirection] = []
    for data in directions:
        if data.target_language and not any(_fits(own, data, exactly=True) for own in known):
            bare = replace(codec, source_prefix=(), target_prefix=()) if languages[1:] else codec
            own = _tagged(bare, data, languages, has_tags)
            known.append(TrainedDirection(*_direction(data), own.source_prefix, own.target_prefix))
    if not known:  # it may be another language now, unless the model has several
        return (
            directed(codec, directions[0])
            if codec.directions[1:]
            else replace(codec, directions=())
        )
    if len({own[2:] for own in known}) == 1:
        codec = replace(codec, source_prefix=known[0][2], target_prefix=known[0][3])
    else:
        codec = replace(codec, source_prefix=(), target_prefix=())
    _refuse_alike(known)
    taken = {own[2:] for own in known}
    earlier = [
        old
        for old in codec.directions
        if any(old[2:]) and old[2:] not in taken and not any(old[:2] == own[:2] for own in known)
    ]
    return replace(codec, directions=(*known, *earlier))


def directed(codec: Codec, data: DataConfig, insists: bool = False) -> Codec:
    """With the prefixes for these languages. Unless it `insists`, languages that a model of
    unknown directions is given only choose among a file's columns."""
    known, wanted = codec.directions, _direction(data)
    found = [own for own in known if _fits(own, data, exactly=True)]
    found = found or [own for own in known if _fits(own, data)]
    if has_own_tags(codec) and any(wanted) and not found and (insists or known):
        return _tagged(codec, data, [data.target_language], has_tags=False)
    if known and not found:
        raise UserError(f"the model cannot translate {_named(*wanted)}; it knows {listed(known)}")
    prefixes, own = {own[2:] for own in found}, (codec.source_prefix, codec.target_prefix)
    if len(known) > 1 and len(prefixes) == 1:
        codec = replace(codec, source_prefix=found[0][2], target_prefix=found[0][3])
    elif len(prefixes) > 1 and own not in prefixes and not _names_prefix(data):
        side = "source" if data.target_language else "target"
        raise UserError(
            f"the model knows {listed(found)}; choose with --{side}_language, or that key of `data`"
        )
    return with_prefixes(codec, data)


def narrowed(codec: Codec, data: DataConfig, asked: Collection[str]) -> DataConfig:
    """A language that was not `asked` for is only a default, and gives way to one that was."""
    alone = data.model_copy(update={key: None for key in LANGUAGE_KEYS if key not in asked})
    both_fit, one_fits = (any(_fits(own, d) for own in codec.directions) for d in (data, alone))
    return alone if asked and one_fits and not both_fit else data


def listed(directions: Sequence[TrainedDirection]) -> str:
    return ", ".join(_named(*own[:2]) for own in directions)


def has_own_tags(codec: Codec) -> bool:
    return isinstance(codec.source, Pieces) and codec.source.needs_tag


def distinct(languages: Sequence[str | None]) -> list[str | None]:
    """`de` and `German` are one language. `pt-BR` and `pt-PT` are two."""
    found: list[str | None] = []
    for language in languages:
        if not any(_is_same(language, other) or language == other for other in found):
            found.append(language)
    return found


def _tagged(codec: Codec, data: DataConfig, targets: Sequence[str | None], has_tags: bool) -> Codec:
    """The prefixes that `data` does not give follow from its languages."""
    tags, (source, target) = _tags(codec), _direction(data)
    wanted: dict[str, str | None] = {}
    if _tags_both_sides(codec):
        wanted = {"source": None if has_tags else source, "target": target}
    elif (has_own_tags(codec) or targets[1:] or codec.directions[1:]) and not has_tags:
        wanted = {"source": target} if tags and not _names_prefix(data) else {}
    for side, language in wanted.items():
        if language and getattr(data, f"{side}_prefix") is None:
            if (tag := _closest(language, tags, targets)) is None:
                raise UserError(
                    f"the model has no tag for {language}, only {_some(tags)}; "
                    f"set data.{side}_prefix to one of them, or add one with update_vocab"
                )
            index = getattr(codec, side).tokens().index(tag)
            codec = replace(codec, **{f"{side}_prefix": (index,)})  # type: ignore[arg-type]
    return with_prefixes(codec, data)


def _tags_both_sides(codec: Codec) -> bool:
    return isinstance(codec.target, Pieces) and codec.target.needs_tag


def _tags(codec: Codec) -> list[str]:
    return [token for token in codec.source.tokens() if len(token) > 4 and TAG.fullmatch(token)]


def _closest(language: str, tags: Sequence[str], rivals: Sequence[str | None]) -> str | None:
    """No tag serves two of a run's languages, as `>>pt<<` might."""
    codes = [tag.strip("><_") for tag in tags]
    others = [other for other in rivals if other and not _is_same(other, language)]
    rival = min(others, key=lambda other: distance(language, other) is None, default=None)
    places = Direction(language, rival).closest(0, codes)
    # Among Arabic's kinds, the standard one comes by the macrolanguage's own code.
    base = (own := language_of(language)) and own.prefer_macrolanguage().language
    places.sort(key=lambda place: not _has_base(codes[place], base))
    return tags[places[0]] if places else None


def _has_base(code: str, base: object) -> bool:
    return bool((own := language_of(code)) and own.prefer_macrolanguage().language == base)


def _some(tags: Sequence[str]) -> str:
    return " ".join(tags[:12]) + f" and {len(tags) - 12} more" * (len(tags) > 12)


def _refuse_alike(known: Sequence[TrainedDirection]) -> None:
    for index, own in enumerate(known):
        for other in known[:index]:
            if own[2:] == other[2:] and not _is_same(own.target, other.target):
                raise UserError(
                    f"data.corpora: {other.target} and {own.target} have the same prefixes, so the "
                    "model could not tell which to write; remove the prefixes, or make them differ"
                )


def _names_prefix(data: DataConfig) -> bool:
    return data.source_prefix is not None or data.target_prefix is not None


def _direction(data: DataConfig) -> tuple[str | None, str | None]:
    return data.source_language, data.target_language


def _fits(own: TrainedDirection, data: DataConfig, exactly: bool = False) -> bool:
    def fits(has: str | None, wants: str | None) -> bool:
        if not has or not wants:
            return True
        return _is_same(wants, has) if exactly else distance(wants, has) is not None

    return all(map(fits, own[:2], _direction(data)))


def _is_same(one: str | None, other: str | None) -> bool:
    return bool(one and other) and distance(str(one), str(other)) in (0, 1)


def _named(source: str | None, target: str | None) -> str:
    return " ".join([f"from {source}"] * bool(source) + [f"into {target}"] * bool(target))
