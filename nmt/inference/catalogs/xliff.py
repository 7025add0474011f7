"""Fills an XLIFF file, of version 1.2 or 2.0, with its inline codes in their new places."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

from lxml import etree

from nmt.corpus.formats import xml
from nmt.corpus.formats.codes import CLOSING_TAGS, CODE_TAGS, OPENING_TAGS, link_of
from nmt.corpus.formats.xliff import FOR_REVIEW, UNTRANSLATED_STATES
from nmt.errors import UserError
from nmt.inference.catalogs.document import Document, Translate, translated_in_place, whole_text
from nmt.tokens.markup.placeholders import Protected

Element = Any  # lxml's, which keeps the prefixes, comments and order that the file had

_CODE = re.compile(r"(</?nmt:\d+/?>)")
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Job(Document):
    def __init__(self, path: str) -> None:
        for _ in xml.units(path, ["trans-unit", "unit"]):  # within our limits, and without entities
            pass
        text = re.sub(r"\A\s*<\?xml[^>]*\?>", "", whole_text(path, xml._ENCODING))
        parser = etree.XMLParser(resolve_entities=False, strip_cdata=False)
        try:
            self._root = etree.fromstring(text.lstrip(), parser)
        except etree.XMLSyntaxError as error:
            raise UserError(f"{path}: broken XML ({error.msg}); export the file again") from None
        named = [self._root, *self._root.iter("{*}file")]
        languages = (part.get("trgLang") or part.get("target-language") for part in named)
        self.language = next(filter(None, languages), None)

    def translated(self, translate: Translate, protects: bool) -> bytes:
        slots = [(_Segment(source), target) for source, target in self._slots()]
        texts = [segment.text for segment, _ in slots]
        found = translated_in_place(texts, translate if protects else _around_codes(translate))
        for (segment, target), text in zip(slots, found, strict=True):
            segment.write(text, target)
        self.filled = len(slots)
        tree = self._root.getroottree()
        return etree.tostring(tree, encoding="UTF-8", xml_declaration=True) + b"\n"

    def _slots(self) -> Iterator[tuple[Element, Element]]:
        """Each source that wants a translation, and the element for that, marked for review."""
        for unit in list(self._root.iter("{*}trans-unit", "{*}segment")):
            around = (part.get("translate") for part in (unit, *unit.iterancestors()))
            is_header = unit.get("restype") == "x-gettext-domain-header"
            source, target = unit.find("{*}source"), unit.find("{*}target")
            if next(filter(None, around), "yes") == "no" or is_header or not _has_content(source):
                continue
            segmented = unit.find("{*}seg-source")
            parts = _marked(segmented)
            status = unit if _name(unit) == "segment" else target
            # Tools begin a target as a copy of its source.
            is_new = status is not None and status.get("state") in UNTRANSLATED_STATES
            if not _has_content(target) or is_new and _text(target) == _text(source):
                target = _new_target(
                    source if segmented is None else segmented, target, bool(parts)
                )
            slots = [(parts[mid], mark) for mid, mark in _marked(target).items() if mid in parts]
            slots = [slot for slot in slots or [(source, target)] if not _has_content(slot[1])]
            if slots and _name(unit) == "segment":
                unit.attrib.update({"state": "translated", "subState": FOR_REVIEW})
            elif slots:
                target.set("state", "needs-review-translation")
                target.set("state-qualifier", "mt-suggestion")
            yield from slots


class _Segment:
    """A source as text, with a numbered tag for each inline code."""

    def __init__(self, source: Element) -> None:
        self._codes: dict[str, Element] = {}
        self._spans: set[str] = set()  # the tags of elements that hold text
        self.text = "".join(self._pieces(source, {}))

    def write(self, translation: str, target: Element) -> None:
        inside = [target]
        for piece in _CODE.split(_NOT_IN_XML.sub("", translation)):
            if piece in self._codes:
                code = deepcopy(self._codes[piece])
                code.tail = None
                inside[-1].append(code)
                if piece in self._spans:
                    _empty(code)
                    inside.append(code)
            elif piece.replace("/", "") in self._spans:
                inside.pop()
            elif len(inside[-1]):
                inside[-1][-1].tail = (inside[-1][-1].tail or "") + piece
            else:
                inside[-1].text = (inside[-1].text or "") + piece

    def _pieces(self, element: Element, opened: dict[str, int]) -> Iterator[str]:
        yield element.text or ""
        for child in element:
            number, name = len(self._codes), _name(child)
            is_kept = child.get("mtype") == "protected" or child.get("translate") == "no"
            if name in OPENING_TAGS:
                opened[link_of(child)] = number
                yield self._code(f"<nmt:{number}>", child)
            elif name in CLOSING_TAGS and link_of(child) in opened:
                yield self._code(f"</nmt:{opened.pop(link_of(child))}>", child)
            elif name in CODE_TAGS or is_kept or not name or not _has_content(child):
                yield self._code(f"<nmt:{number}/>", child)
            else:
                self._spans.add(tag := self._code(f"<nmt:{number}>", child))
                yield from (tag, *self._pieces(child, opened), f"</nmt:{number}>")
            yield child.tail or ""

    def _code(self, tag: str, element: Element) -> str:
        self._codes[tag] = element
        return tag


def _around_codes(translate: Translate) -> Translate:
    """For a model that knows no placeholders: it gets the text alone, and the codes go back in."""

    def translate_lines(lines: Sequence[str]) -> list[str]:
        hidden = [Protected(line, (), [m.span() for m in _CODE.finditer(line)]) for line in lines]
        found = translate(["".join(line.texts) for line in hidden])
        return [line.restored(text) for line, text in zip(hidden, found, strict=True)]

    return translate_lines


def _new_target(source: Element, old: Element | None, is_segmented: bool) -> Element:
    """An empty one. In a segmented one, only each sentence's own mark is empty."""
    target = deepcopy(source)
    target.tag = source.tag.removesuffix(_name(source)) + "target"
    target.attrib.clear()
    for part in _marked(target).values() if is_segmented else [target]:
        _empty(part)
    if old is not None:
        target.attrib.update(old.attrib)
        target.tail = old.tail
        old.getparent().replace(old, target)
        return target
    previous = source.getprevious()
    source.addnext(target)
    source.tail = source.getparent().text if previous is None else previous.tail
    return target


def _marked(side: Element | None) -> dict[str, Element]:
    marks = () if side is None else side.iter("{*}mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def _empty(element: Element) -> None:
    element.text, element[:] = None, []


def _has_content(element: Element | None) -> bool:
    if element is None:
        return False
    return bool(_text(element).strip()) or any(_name(part) in CODE_TAGS for part in element)


def _text(element: Element) -> str:
    return "".join(element.itertext())


def _name(element: Element) -> str:
    """Empty for a comment."""
    return etree.QName(element).localname if isinstance(element.tag, str) else ""
