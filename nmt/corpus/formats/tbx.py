"""Term bases, in TBX 2 and 3."""

from xml.etree.ElementTree import Element

from nmt.compression import File
from nmt.corpus.formats import xml
from nmt.corpus.formats.reading import OtherLanguages, Reading, Texts
from nmt.corpus.languages import Direction
from nmt.errors import UserError

_REJECTED = ("deprecated", "superseded", "notrecommended", "obsolete", "forbidden")


def read(file: File, reading: Reading) -> Texts:
    """Each source term goes with each translation that may be used, the preferred one first."""
    is_paired, seen = False, set[str]()
    for entry, inherited, line in xml.units(file, ["termEntry", "conceptEntry"]):
        sections = [part for part in entry if part.tag in ("langSet", "langSec")]
        codes = [section.get("xml:lang") or section.get("lang", "") for section in sections]
        seen.update(codes)
        direction = Direction(
            reading.direction[0] or inherited.get("xml:lang"), reading.direction[1]
        )
        sources = direction.closest(0, codes)
        others = [place for place in range(len(codes)) if place not in sources]
        targets = direction.closest(1, codes) if direction.target else others
        if not direction.target and len(seen) > 2:
            raise UserError(f"{file}: {_remedy(seen)}")
        for source in _terms(sections[sources[0]], file, line) if sources and targets else ():
            for target, status in _terms(sections[targets[0]], file, line).items():
                if not any(word in status for word in _REJECTED):
                    is_paired = True
                    yield source, target
    if not is_paired:
        raise OtherLanguages(f"{file}: no entry has both languages; {_remedy(seen)}")


def _terms(section: Element, file: File, line: int) -> dict[str, str]:
    """Each with its status."""
    found: dict[str, str] = {}
    for group in section:
        notes = (
            note
            for note in group.iter()
            if "status" in note.get("type", "").lower()
            or note.get("type") == "normativeAuthorization"
        )
        status = "".join(note.text or "" for note in notes).lower()
        found |= {xml.text_of(term, file, line): status for term in group.iter("term")}
    return dict(sorted(found.items(), key=lambda term: "preferred" not in term[1]))


def _remedy(seen: set[str]) -> str:
    listed = ", ".join(sorted(seen)[:50]) or "it has none"
    return f"set data.source_language and data.target_language to two of its languages ({listed})"
