"""Translation memories (TMX) and term bases (TBX 2 and 3), whose units have any languages."""

from collections.abc import Iterator
from functools import lru_cache

from nmt.corpus.formats import xml
from nmt.corpus.formats.inline import text_of
from nmt.corpus.formats.reading import OtherLanguages, Reading, Texts, listed
from nmt.corpus.languages import SOURCE, TARGET, Direction, as_written
from nmt.errors import UserError
from nmt.text import File

_REJECTED = ("deprecated", "superseded", "notrecommended", "obsolete", "forbidden")


def read_tmx(file: File, reading: Reading) -> Texts:
    """A unit that lacks one of the languages gives an empty side."""
    direction = Direction(*(as_written(side, _all_languages(file)) for side in reading.direction))
    is_paired, seen = False, set[str]()
    for unit in xml.units(file, ["tu"]):
        variants = list(unit.iterchildren("{*}tuv"))
        languages = tuple(map(xml.language_of, variants))
        seen.update(languages)
        if not all(direction):
            raise UserError(f"{file}: {_remedy(seen)}")
        source, target = (
            "" if i is None else text_of(xml.child(variants[i], "seg"), file, reading.keeps_codes)
            for i in _chosen_variants(direction, languages)
        )
        is_paired = is_paired or bool(source and target)
        yield source, target
    if not is_paired:
        error_type = OtherLanguages if all(direction) else UserError
        raise error_type(f"{file}: no unit has both {direction}; {_remedy(seen)}")


def _all_languages(file: File) -> Iterator[str]:
    for unit in xml.units(file, ["tu"]):
        yield from map(xml.language_of, unit.iterchildren("{*}tuv"))


@lru_cache(1024)
def _chosen_variants(direction: Direction, languages: tuple[str, ...]) -> list[int | None]:
    """Returns the indices of the source and of the target, or None for one that is missing."""
    source = next(iter(direction.closest(SOURCE, languages)), None)
    targets = (index for index in direction.closest(TARGET, languages) if index != source)
    return [source, next(targets, None)]


def read_tbx(file: File, reading: Reading) -> Texts:
    """Each source term goes with each translation that may be used, the preferred one first."""
    is_paired, seen = False, set[str]()
    for entry in xml.units(file, ["termEntry", "conceptEntry"]):
        sections = list(entry.iterchildren("{*}langSet", "{*}langSec"))
        languages = [xml.language_of(section) for section in sections]
        seen.update(languages)
        file_language = xml.inherited_attributes(entry.getparent()).get(xml.LANG)
        direction = Direction(reading.direction.source or file_language, reading.direction.target)
        sources = direction.closest(SOURCE, languages)
        if direction.target:
            targets = direction.closest(TARGET, languages)
        elif len(seen) > 2:
            raise UserError(f"{file}: {_remedy(seen)}")
        else:
            targets = [index for index in range(len(sections)) if index not in sources]
        if not (sources and targets):
            continue
        for source, _ in _terms(sections[sources[0]], file):
            for target, status in _terms(sections[targets[0]], file):
                if not any(word in status for word in _REJECTED):
                    is_paired = True
                    yield source, target
    if not is_paired:
        raise OtherLanguages(f"{file}: no entry has both languages; {_remedy(seen)}")


def _terms(section: xml.Element, file: File) -> list[tuple[str, str]]:
    """Returns each term with its status, the preferred terms first."""
    statuses: dict[str, str] = {}
    for group in section:
        status = "".join(note.text or "" for note in group.iter() if _is_status(note)).lower()
        statuses |= {text_of(term, file): status for term in group.iter("{*}term")}
    return sorted(statuses.items(), key=lambda item: "preferred" not in item[1])


def _is_status(note: xml.Element) -> bool:
    return "status" in note.get("type", "").lower() or note.get("type") == "normativeAuthorization"


def _remedy(seen: set[str]) -> str:
    found = listed(sorted(seen), most=50) or "it has none"
    return f"set data.source_language and data.target_language to two of its languages ({found})"
