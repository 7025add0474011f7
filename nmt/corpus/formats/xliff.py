"""XLIFF 1.2 and 2.0, in which translation tools exchange a job."""

from nmt.corpus.dropped import FOREIGN, FUZZY, REJECTED, UNCONFIRMED, UNTRANSLATED
from nmt.corpus.formats import xml
from nmt.corpus.formats.inline import text_of
from nmt.corpus.formats.reading import Reading, Texts
from nmt.corpus.formats.xml import Element
from nmt.corpus.languages import Direction
from nmt.text import File

UNIT_NAMES = ("trans-unit", "unit")
_UNTRANSLATED_STATES = {"new", "needs-translation", "needs-l10n", "initial"}
_FOR_REVIEW = "nmt:needs-review"  # a subState of version 2
_FINAL_STATES = {"signed-off", "final"}
_SUGGESTIONS = ("fuzzy-match", "id-match", "leveraged-", "mt-suggestion", "tm-suggestion")
_TRADOS_SEGMENT = "{http://sdl.com/FileTypes/SdlXliff/1.0}seg"
_MEMOQ_STATUS = "{MQXliff}status"
_PHRASE_LEVEL = "{http://www.memsource.com/mxlf/2.0}confirmed"
_TOOL_FAULTS = {  # by the status that a tool gives; every other one means confirmed
    "NotStarted": UNTRANSLATED,
    **dict.fromkeys(["Draft", "Unspecified"], UNCONFIRMED),  # Trados
    **dict.fromkeys(["PreTranslated", "MachineTranslated", "PartiallyEdited"], UNCONFIRMED),
    **dict.fromkeys(["AssembledFromFragments", "AutoJoined", "AutoSplit"], UNCONFIRMED),  # memoQ
    **dict.fromkeys(["0", "false"], UNCONFIRMED),  # Phrase
    **dict.fromkeys(["Rejected", "RejectedTranslation", "RejectedSignOff"], REJECTED),
}


class Segment:
    """A `<trans-unit>` of version 1.2, or a `<segment>` of version 2."""

    def __init__(self, element: Element, attributes: dict[str, str], data: dict[str, str]) -> None:
        """`attributes` are those of its unit, and of all that encloses the unit. `data` is what
        the unit's codes stand for in version 2, by id."""
        self.data = data
        # Suggestions from a memory have a source and a target too, but lie deeper.
        children = {xml.name_of(child): child for child in reversed(element)}  # the first wins
        self.source: Element = children.get("source")
        self.target: Element = children.get("target")
        self.split_source: Element = children.get("seg-source")
        self._element, self._is_version_2 = element, xml.name_of(element) == "segment"
        self.is_translatable = attributes.get("translate") != "no"
        self.is_new = self._status("state") in _UNTRANSLATED_STATES  # whatever its target holds
        self._is_final = element.get("approved") == "yes" or self._status("state") in _FINAL_STATES
        self._trados = {own.get("id"): own for own in element.iter(_TRADOS_SEGMENT)}
        get = attributes.get
        target_language = self._status(xml.LANG) or get("target-language") or get("trgLang")
        self.languages = Direction(get("source-language") or get("srcLang"), target_language)

    def is_locked(self, source: Element) -> bool:
        """True if no tool may change the target of this source, or of this sentence of it."""
        if not self.is_translatable or self._is_final:
            return True
        records = self._trados_records(source)
        return _has_lock(self._element) or bool(records) and all(map(_has_lock, records))

    def fault(self, source: Element) -> str | None:
        """Returns why the target of this source or sentence is not to be learned, if it is not."""
        if not self.is_translatable:
            return UNTRANSLATED
        # These tools keep their own status up to date, and leave XLIFF's as they found it.
        statuses = [self._element.get(key) for key in (_MEMOQ_STATUS, _PHRASE_LEVEL)]
        for record in self._trados_records(source):
            statuses.append(record.get("conf", "Unspecified" if record.get("origin") else None))
        if any(statuses):
            return next(filter(None, map(_TOOL_FAULTS.get, statuses)), None)
        state, qualifier = self._status("state"), self._status("state-qualifier")
        if self.is_new:
            return UNTRANSLATED
        if qualifier.startswith("rejected-"):
            return REJECTED
        if self._is_final:
            return None
        if state == "translated":
            return FUZZY if self._status("subState") == _FOR_REVIEW else None
        return FUZZY if qualifier.startswith(_SUGGESTIONS) else None

    def mark_unreviewed(self, source: Element) -> None:
        """Marks the target of this source or sentence, for XLIFF and for the file's tool."""
        if self._is_version_2:
            self._element.set("state", "translated")
            self._element.set("subState", _FOR_REVIEW)
        else:
            self.target.set("state", "needs-review-translation")
            self.target.set("state-qualifier", "mt-suggestion")
        for record in self._trados_records(source):
            record.attrib.update({"conf": "Draft", "origin": "mt"})
        for key, status in ((_MEMOQ_STATUS, "MachineTranslated"), (_PHRASE_LEVEL, "0")):
            if key in self._element.attrib:
                self._element.set(key, status)

    def add_note(self, target: Element, label: str, value: str) -> None:
        """Adds a note on the target, or on this sentence of it, in place of one with that label."""
        holder, name = self._element, target.get("mid")
        keys = {"from": "nmt", "annotates": "target"}
        if self._is_version_2:  # only the unit has notes
            unit, keys = holder.getparent(), {"category": "nmt", "appliesTo": "target"}
            if len(siblings := unit.findall("{*}segment")) > 1:
                name = holder.get("id") or str(siblings.index(holder) + 1)
            if (holder := xml.child(unit, "notes")) is None:
                first = next(unit.iterchildren("{*}originalData", "{*}segment", "{*}ignorable"))
                holder = xml.insert(unit, unit.index(first), "notes")
        label = f"segment {name}, {label}" if name else label
        notes = holder.iterchildren("{*}note")
        note = next((own for own in notes if (own.text or "").startswith(label)), None)
        if note is None:
            places = (holder.index(own) + 1 for own in holder.iterchildren("{*}target", "{*}note"))
            note = xml.insert(holder, max(places, default=0), "note", **keys)
        note.text = label + value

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

    def _trados_records(self, source: Element) -> list[Element]:
        """Returns the `<sdl:seg>` of a sentence, or all of them for the whole source."""
        if source is self.source:
            return list(self._trados.values())
        name = source.get("mid", "").replace("_x0020_", " ")  # a split one is `5 a`
        return [self._trados[name]] if name in self._trados else []


def _has_lock(element: Element) -> bool:
    """Each tool has its own namespace for the attribute."""
    locks = (value for key, value in element.items() if key.rpartition("}")[2] == "locked")
    return any(value.lower() in ("true", "locked", "yes", "1") for value in locks)


def segments(unit: Element) -> list[Segment]:
    attributes = xml.inherited_attributes(unit)
    if attributes.get("restype") == "x-gettext-domain-header":
        return []
    elements = unit.iterchildren("{*}segment") if xml.name_of(unit) == "unit" else [unit]
    data = {item.get("id", ""): item.text or "" for item in unit.iter("{*}data")}
    return [Segment(element, attributes, data) for element in elements]


def sentence_marks(side: Element | None) -> dict[str | None, Element]:
    """Returns the `<mrk>` around each sentence of a source or a target, by its id."""
    marks = () if side is None else side.iter("{*}mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def read(file: File, reading: Reading) -> Texts:
    foreign, is_used = "", False
    for unit in xml.units(file, UNIT_NAMES):
        for segment in segments(unit):
            orientation = reading.orient(file, *segment.languages)
            if not orientation:
                foreign = " and ".join(filter(None, segment.languages))
                reading.left_out[FOREIGN] += len(segment.sentences())
                continue
            is_used = True
            for sides in segment.sentences():
                source, target = (
                    text_of(side, file, reading.keeps_codes, segment.data) for side in sides
                )
                if fault := segment.fault(sides[0]) if target else UNTRANSLATED:
                    reading.left_out[fault] += 1
                else:
                    yield orientation.apply(source, target)
    if foreign and not is_used:
        raise reading.other_languages(file, foreign)
