"""Fills an XLIFF file, of version 1.2 or 2.0, with its inline codes in their new places."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy

from lxml import etree

from nmt.corpus.formats import xliff, xml
from nmt.corpus.formats.inline import CLOSING_TAGS, CODE_TAGS, OPENING_TAGS, link_of
from nmt.corpus.formats.xml import Element, name_of
from nmt.inference.catalogs.document import Document, Translate, refuse_too_large, translate_by_line
from nmt.tokens.markup.placeholders import Protected

_CODE = re.compile(r"(</?nmt:\d+/?>)")
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class XliffDocument(Document):
    def __init__(self, path: str) -> None:
        refuse_too_large(path, xml.text_blocks(path))
        self._root = xml.whole_tree(path, xliff.UNIT_NAMES)
        parts = [self._root, *self._root.iter("{*}file")]
        languages = (part.get("trgLang") or part.get("target-language") for part in parts)
        self.language = next(filter(None, languages), None)

    def translated(self, translate: Translate, protects: bool) -> bytes:
        gaps = []
        for unit in list(self._root.iter("{*}trans-unit", "{*}unit")):
            for segment in xliff.segments(unit):
                gaps += [(_TaggedSource(source), target) for source, target in _gaps(segment)]
        if not protects:
            translate = _around_codes(translate)
        translations = translate_by_line([source.text for source, _ in gaps], translate)
        for (source, target), translation in zip(gaps, translations, strict=True):
            source.write(translation, target)
        self.filled = len(gaps)
        tree = self._root.getroottree()
        return etree.tostring(tree, encoding="UTF-8", xml_declaration=True) + b"\n"


def _gaps(segment: xliff.Segment) -> list[tuple[Element, Element]]:
    """Returns each source that needs a translation, with an empty target marked for review."""
    if not segment.is_translatable or not _has_content(segment.source):
        return []
    # Tools begin a target as a copy of its source.
    is_copy = segment.is_new and _text(segment.target) == _text(segment.source)
    if is_copy or not _has_content(segment.target):
        segment.target = _new_target(segment)
    gaps = [
        (source, target)
        for source, target in segment.sentences()
        if target is not None and not _has_content(target)
    ]
    if gaps:
        segment.mark_unreviewed()
    return gaps


class _TaggedSource:
    """A source as text, with a numbered tag for each inline code."""

    def __init__(self, source: Element) -> None:
        self._codes: dict[str, Element] = {}  # by tag
        self._spans: set[str] = set()  # the opening tags of elements that hold text
        self.text = "".join(self._pieces(source, {}))

    def write(self, translation: str, target: Element) -> None:
        """Fills `target` with the text, and with a copy of its code in place of each tag."""
        open_elements = [target]
        for piece in _CODE.split(_NOT_IN_XML.sub("", translation)):
            parent = open_elements[-1]
            if piece in self._codes:
                code = deepcopy(self._codes[piece])
                code.tail = None
                parent.append(code)
                if piece in self._spans:
                    _empty(code)
                    open_elements.append(code)
            elif piece.replace("/", "") in self._spans:
                open_elements.pop()
            elif len(parent):
                parent[-1].tail = (parent[-1].tail or "") + piece
            else:
                parent.text = (parent.text or "") + piece

    def _pieces(self, element: Element, opened: dict[str, int]) -> Iterator[str]:
        """`opened` has the number of each opening code that is not yet closed, by its link."""
        yield element.text or ""
        for child in element:
            number, name = len(self._codes), name_of(child)
            is_kept = child.get("mtype") == "protected" or child.get("translate") == "no"
            if name in OPENING_TAGS:
                opened[link_of(child)] = number
                yield self._add_code(f"<nmt:{number}>", child)
            elif name in CLOSING_TAGS and link_of(child) in opened:
                yield self._add_code(f"</nmt:{opened.pop(link_of(child))}>", child)
            elif name in CODE_TAGS or is_kept or not name or not _has_content(child):
                yield self._add_code(f"<nmt:{number}/>", child)
            else:
                self._spans.add(f"<nmt:{number}>")
                yield self._add_code(f"<nmt:{number}>", child)
                yield from self._pieces(child, opened)
                yield f"</nmt:{number}>"
            yield child.tail or ""

    def _add_code(self, tag: str, element: Element) -> str:
        self._codes[tag] = element
        return tag


def _around_codes(translate: Translate) -> Translate:
    """For a model that knows no placeholders: it gets the text alone, and the codes go back in."""

    def translate_lines(lines: Sequence[str]) -> list[str]:
        hidden = [Protected(line, (), [m.span() for m in _CODE.finditer(line)]) for line in lines]
        found = translate(["".join(line.texts) for line in hidden])
        return [line.restored(text) for line, text in zip(hidden, found, strict=True)]

    return translate_lines


def _new_target(segment: xliff.Segment) -> Element:
    """Puts an empty target into the tree. That of a split source has a mark for each sentence."""
    source: Element = segment.source if segment.split_source is None else segment.split_source
    target = deepcopy(source)
    target.tag = source.tag.removesuffix(name_of(source)) + "target"
    target.attrib.clear()
    is_split = bool(xliff.sentence_marks(segment.split_source))
    for part in xliff.sentence_marks(target).values() if is_split else [target]:
        _empty(part)
    old = segment.target
    if old is not None:
        target.attrib.update(old.attrib)
        target.tail = old.tail
        old.getparent().replace(old, target)
    else:
        previous = source.getprevious()
        source.addnext(target)
        # The target is indented as the source is.
        source.tail = source.getparent().text if previous is None else previous.tail
    return target


def _empty(element: Element) -> None:
    element.text = None
    del element[:]


def _has_content(element: Element | None) -> bool:
    if element is None:
        return False
    return bool(_text(element).strip()) or any(name_of(part) in CODE_TAGS for part in element)


def _text(element: Element | None) -> str:
    return "" if element is None else "".join(element.itertext())
