"""Translation memories."""

from collections.abc import Iterator
from functools import lru_cache
from xml.etree.ElementTree import Element

from nmt.compression import File
from nmt.corpus.formats import xml
from nmt.corpus.formats.reading import OtherLanguages, Reading, Texts
from nmt.corpus.languages import Direction, as_written
from nmt.errors import UserError

_LISTED = 50


def read(file: File, reading: Reading) -> Texts:
    """A unit that lacks one of the languages gives an empty side."""
    direction = Direction(*(as_written(side, _all_codes(file)) for side in reading.direction))
    is_paired, seen = False, set[str]()
    for unit, _, line in xml.units(file, ["tu"]):
        variants = unit.findall("tuv")
        codes = tuple(map(_code, variants))
        if not is_paired and len(seen) < _LISTED:
            seen.update(codes)
        if not all(direction):
            break
        sides = (
            None if at is None else variants[at].find("seg") for at in _places(direction, codes)
        )
        source, target = (xml.text_of(side, file, line, {}, reading.keeps_codes) for side in sides)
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


def _code(variant: Element) -> str:
    return variant.get("xml:lang") or variant.get("lang", "")


def _all_codes(file: File) -> Iterator[str]:
    return (_code(tuv) for unit, *_ in xml.units(file, ["tu"]) for tuv in unit.findall("tuv"))


@lru_cache(1024)
def _places(direction: Direction, codes: tuple[str, ...]) -> tuple[int | None, int | None]:
    source = next(iter(direction.closest(0, codes)), None)
    return source, next((place for place in direction.closest(1, codes) if place != source), None)
