"""XLIFF 1.2 and 2.0, in which translation tools exchange a job."""

from nmt.corpus.dropped import FOREIGN, FUZZY, UNTRANSLATED
from nmt.corpus.formats import xml
from nmt.corpus.formats.inline import text_of
from nmt.corpus.formats.reading import Reading, Texts
from nmt.corpus.formats.xml import Element
from nmt.text import File

UNIT_NAMES = ("trans-unit", "unit")
_UNTRANSLATED_STATES = {"new", "needs-translation", "needs-l10n", "initial"}
_FOR_REVIEW = "nmt:needs-review"  # a subState of version 2


class Segment:
    """A `<trans-unit>` of version 1.2, or a `<segment>` of version 2."""

    def __init__(self, element: Element, attributes: dict[str, str]) -> None:
        """`attributes` are those of its unit, and of all that encloses the unit."""
        # Suggestions from a memory have a source and a target too, but lie deeper.
        children = {xml.name_of(child): child for child in reversed(element)}  # the first wins
        self.source: Element = children.get("source")
        self.target: Element = children.get("target")
        self.split_source: Element = children.get("seg-source")
        self._element, self._is_version_2 = element, xml.name_of(element) == "segment"
        self.is_translatable = attributes.get("translate") != "no"
        self.is_new = self._status("state") in _UNTRANSLATED_STATES  # whatever its target holds
        get = attributes.get
        target_language = self._status(xml.LANG) or get("target-language") or get("trgLang")
        self.languages = get("source-language") or get("srcLang"), target_language

    @property
    def is_unreviewed(self) -> bool:
        """True if a memory or a machine gave the target, and nobody has looked at it since."""
        state = self._status("state")
        if state.startswith("needs"):
            return self._status("state-qualifier") in ("fuzzy-match", "mt-suggestion")
        return state == "translated" and self._status("subState") == _FOR_REVIEW

    def mark_unreviewed(self) -> None:
        if self._is_version_2:
            self._element.set("state", "translated")
            self._element.set("subState", _FOR_REVIEW)
        elif self.target is not None:
            self.target.set("state", "needs-review-translation")
            self.target.set("state-qualifier", "mt-suggestion")

    def sentences(self) -> list[tuple[Element | None, Element | None]]:
        """Returns each source with its target: several, if a tool has split a paragraph."""
        sources = sentence_marks(self.split_source)
        targets = sentence_marks(self.target) if sources else {}
        if not targets:
            return [(self.source, self.target)]
        return [(source, targets.get(mid)) for mid, source in sources.items()]

    def _status(self, key: str) -> str:
        holder = self._element if self._is_version_2 else self.target
        return "" if holder is None else holder.get(key, "")


def segments(unit: Element) -> list[Segment]:
    attributes = xml.inherited_attributes(unit)
    if attributes.get("restype") == "x-gettext-domain-header":
        return []
    elements = unit.iterchildren("{*}segment") if xml.name_of(unit) == "unit" else [unit]
    return [Segment(element, attributes) for element in elements]


def sentence_marks(side: Element | None) -> dict[str | None, Element]:
    """Returns the `<mrk>` around each sentence of a source or a target, by its id."""
    marks = () if side is None else side.iter("{*}mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def read(file: File, reading: Reading) -> Texts:
    foreign, is_used = "", False
    for unit in xml.units(file, UNIT_NAMES):
        data = {item.get("id", ""): item.text or "" for item in unit.iter("{*}data")}
        for segment in segments(unit):
            orientation = reading.orient(file, *segment.languages)
            if not orientation:
                foreign = " and ".join(filter(None, segment.languages))
                reading.left_out[FOREIGN] += len(segment.sentences())
                continue
            is_used = True
            for sides in segment.sentences():
                source, target = (text_of(side, file, reading.keeps_codes, data) for side in sides)
                if not target or segment.is_new or not segment.is_translatable:
                    reading.left_out[UNTRANSLATED] += 1
                elif segment.is_unreviewed:
                    reading.left_out[FUZZY] += 1
                else:
                    yield orientation.apply(source, target)
    if foreign and not is_used:
        raise reading.other_languages(file, foreign)
