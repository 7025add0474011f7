"""Term bases, in TBX 2 and 3."""

from nmt.corpus.formats import xml
from nmt.corpus.formats.inline import text_of
from nmt.corpus.formats.reading import OtherLanguages, Reading, Texts
from nmt.corpus.formats.xml import Element
from nmt.corpus.languages import SOURCE, TARGET, Direction
from nmt.errors import UserError
from nmt.text import File

_REJECTED = ("deprecated", "superseded", "notrecommended", "obsolete", "forbidden")


def read(file: File, reading: Reading) -> Texts:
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
        for source in _terms(sections[sources[0]], file):
            for target, status in _terms(sections[targets[0]], file).items():
                if not any(word in status for word in _REJECTED):
                    is_paired = True
                    yield source, target
    if not is_paired:
        raise OtherLanguages(f"{file}: no entry has both languages; {_remedy(seen)}")


def _terms(section: Element, file: File) -> dict[str, str]:
    """Returns the status of each term, with the preferred terms first."""
    statuses: dict[str, str] = {}
    for group in section:
        status = "".join(note.text or "" for note in group.iter() if _is_status(note)).lower()
        statuses |= {text_of(term, file): status for term in group.iter("{*}term")}
    terms = sorted(statuses, key=lambda term: "preferred" not in statuses[term])
    return {term: statuses[term] for term in terms}


def _is_status(note: Element) -> bool:
    kind = note.get("type", "")
    return "status" in kind.lower() or kind == "normativeAuthorization"


def _remedy(seen: set[str]) -> str:
    listed = ", ".join(sorted(seen)[:50]) or "it has none"
    return f"set data.source_language and data.target_language to two of its languages ({listed})"
