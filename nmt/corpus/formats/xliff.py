"""XLIFF 1.2 and 2.0, in which translation tools exchange a job."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from nmt.compression import File
from nmt.corpus.dropped import FOREIGN, FUZZY, UNTRANSLATED
from nmt.corpus.formats import xml
from nmt.corpus.formats.reading import Reading, Texts

FOR_REVIEW = "nmt:needs-review"  # a subState of version 2
UNTRANSLATED_STATES = {"new", "needs-translation", "needs-l10n", "initial"}


class _Segment(NamedTuple):
    source: Element | None
    target: Element | None
    status: dict[str, str]


def read(file: File, reading: Reading) -> Texts:
    foreign, is_used = "", False
    for unit, inherited, line in xml.units(file, ["trans-unit", "unit"]):
        keys = inherited | unit.attrib
        if keys.get("restype") == "x-gettext-domain-header":
            continue
        codes = {data.get("id", ""): data.text or "" for data in unit.iter("data")}
        for segment in _segments(unit):
            languages = (
                keys.get("source-language") or keys.get("srcLang"),
                segment.status.get("xml:lang")
                or keys.get("target-language")
                or keys.get("trgLang"),
            )
            if not (step := reading.step(file, *languages)):
                foreign = " and ".join(filter(None, languages))
                reading.left_out[FOREIGN] += 1
                continue
            is_used = True
            source, target = (
                xml.text_of(side, file, line, codes, reading.keeps_codes) for side in segment[:2]
            )
            state = segment.status.get("state", "")
            if not target or state in UNTRANSLATED_STATES or keys.get("translate") == "no":
                reading.left_out[UNTRANSLATED] += 1
            elif _is_a_guess(segment.status):
                reading.left_out[FUZZY] += 1
            else:
                yield (source, target) if step > 0 else (target, source)
    if foreign and not is_used:
        raise reading.other_languages(file, foreign)


def _is_a_guess(status: dict[str, str]) -> bool:
    """Whether a memory or a machine gave it, and nobody has looked at it since."""
    if status.get("state", "").startswith("needs"):
        return status.get("state-qualifier") in ("fuzzy-match", "mt-suggestion")
    return status.get("state") == "translated" and status.get("subState") == FOR_REVIEW


def _segments(unit: Element) -> Iterator[_Segment]:
    """Suggestions from a memory have a source and a target too, but lie deeper."""
    if unit.tag == "unit":
        for segment in unit.findall("segment"):
            yield _Segment(segment.find("source"), segment.find("target"), segment.attrib)
        return
    target = unit.find("target")
    status = {} if target is None else target.attrib
    sources, targets = _marked(unit.find("seg-source")), _marked(target)
    if not (sources and targets):
        yield _Segment(unit.find("source"), target, status)
        return
    for name, source in sources.items():
        yield _Segment(source, targets.get(name), status)


def _marked(side: Element | None) -> dict[str | None, Element]:
    """The sentences into which a tool has cut a paragraph."""
    marks = () if side is None else side.iter("mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}
