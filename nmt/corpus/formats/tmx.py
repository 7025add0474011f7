"""Translation memories."""

from collections.abc import Iterator
from functools import lru_cache

from nmt.corpus.formats import xml
from nmt.corpus.formats.inline import text_of
from nmt.corpus.formats.reading import OtherLanguages, Reading, Texts
from nmt.corpus.formats.xml import Element
from nmt.corpus.languages import SOURCE, TARGET, Direction, as_written
from nmt.errors import UserError
from nmt.text import File

_LISTED = 50


def read(file: File, reading: Reading) -> Texts:
    """A unit that lacks one of the languages gives an empty side."""
    direction = Direction(*(as_written(side, _all_languages(file)) for side in reading.direction))
    is_paired, seen = False, set[str]()
    for unit in xml.units(file, ["tu"]):
        variants = list(unit.iterchildren("{*}tuv"))
        languages = tuple(map(xml.language_of, variants))
        if not is_paired and len(seen) < _LISTED:
            seen.update(languages)
        if not all(direction):
            break
        source, target = (
            "" if index is None else _text(variants[index], file, reading)
            for index in _chosen_variants(direction, languages)
        )
        is_paired = is_paired or bool(source and target)
        yield source, target
    if not is_paired:
        remedy = (
            "set data.source_language and data.target_language to two of its languages "
            f"({', '.join(sorted(seen)) or 'it has none'})"
        )
        if all(direction):
            raise OtherLanguages(f"{file}: no unit has both {direction}; {remedy}")
        raise UserError(f"{file}: {remedy}")


def _text(variant: Element, file: File, reading: Reading) -> str:
    return text_of(xml.child(variant, "seg"), file, reading.keeps_codes)


def _all_languages(file: File) -> Iterator[str]:
    for unit in xml.units(file, ["tu"]):
        yield from map(xml.language_of, unit.iterchildren("{*}tuv"))


@lru_cache(1024)
def _chosen_variants(
    direction: Direction, languages: tuple[str, ...]
) -> tuple[int | None, int | None]:
    """Returns the indices of the source and of the target, or None for one that is missing."""
    source = next(iter(direction.closest(SOURCE, languages)), None)
    targets = (index for index in direction.closest(TARGET, languages) if index != source)
    return source, next(targets, None)
