"""Fills an XLIFF file."""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy

from nmt.corpus.formats import xliff, xml
from nmt.corpus.formats.inline import CLOSING_TAGS, CODE_TAGS, OPENING_TAGS, link_of, markup_of
from nmt.corpus.formats.xml import Element, name_of
from nmt.corpus.languages import Direction, language_of
from nmt.corpus.placeholder_syntax import INLINE_CODE, pair_tags
from nmt.errors import UserError
from nmt.inference.catalogs.entries import NOTE, Translators, translate_by_line, without_indents

_KINDS = {"<br/>": "br", "&nbsp;": "point"}  # of the codes that stand for no words
_CODE = re.compile(f"({INLINE_CODE})")


class XliffDocument:
    def __init__(self, path: str) -> None:
        self._root = xml.whole_tree(path, xliff.UNIT_NAMES)
        self._path, self.filled = path, 0
        self._segments: dict[Direction, list[xliff.Segment]] = {}
        for unit in self._root.iter("{*}trans-unit", "{*}unit"):
            for segment in xliff.segments(unit):
                self._segments.setdefault(segment.languages, []).append(segment)
        self.directions = list(self._segments) or [Direction()]

    def declare_language(self, language: str | None) -> None:
        """Version 2 must name its target language as soon as it has a target."""
        if self._root.get("version", "").startswith("2") and not self._root.get("trgLang"):
            if not language:
                raise UserError(
                    f"{self._path}: XLIFF 2 needs a trgLang, and the model does not record its "
                    "language; give it with --target_language"
                )
            self._root.set("trgLang", str(language_of(language) or language))

    def translated(self, translators: Translators) -> bytes:
        """Returns the filled file."""
        for direction, translate in translators.items():
            gaps = [gap for segment in self._segments.get(direction, []) for gap in _gaps(segment)]
            translations = translate_by_line([source.text for _, source, _ in gaps], translate)
            for (segment, source, target), (text, sure) in zip(gaps, translations, strict=True):
                source.write(text, target)
                segment.add_note(target, NOTE, f"{sure:.2f}")
            self.filled += len(gaps)
        return xml.written(self._root)


def _gaps(segment: xliff.Segment) -> list[tuple[xliff.Segment, "_TaggedSource", Element]]:
    """Returns each source that needs a translation, with an empty target marked for review."""
    if not _has_content(segment.source) or segment.is_locked(segment.source):
        return []
    # Tools begin a target as a copy of its source.
    is_copy = segment.is_new and _text(segment.target) == _text(segment.source)
    if is_copy or not _has_content(segment.target):
        segment.target = _new_target(segment)
    gaps = []
    for source, target in segment.sentences():
        if target is not None and not _has_content(target) and not segment.is_locked(source):
            segment.mark_unreviewed(source)
            gaps.append((segment, _TaggedSource(source, segment.data), target))
    return gaps


class _TaggedSource:
    """A source as text, with a numbered tag for each inline code."""

    def __init__(self, source: Element, data: Mapping[str, str]) -> None:
        self._data = data
        self._codes: dict[str, Element] = {}  # by tag
        self._spans: set[str] = set()  # the opening tags of elements that hold text
        self.text = xml.STAND_IN.sub(" ", "".join(self._pieces(source, {})))
        # XLIFF 2 may ask for it on an inline element, which then holds for the whole text.
        spaces = [xml.inherited_attributes(source), *source.iterdescendants("{*}*")]
        if all(part.get(xml.SPACE) != "preserve" for part in spaces):
            self.text = without_indents(self.text)

    def write(self, translation: str, target: Element) -> None:
        """Fills `target` with the text, and with a copy of its code in place of each tag."""
        open_elements = [target]
        for piece in _CODE.split(xml.FORBIDDEN.sub("", translation)):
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
        # Angular, for one, gives each tag of a pair as a code of its own.
        lone = [child for child in element if name_of(child) in ("x", "ph", "it", "ut")]
        markups = {child: markup_of(child, self._data) for child in lone}
        pairs, _ = pair_tags(list(markups.values()))
        # An empty pair is an icon, which stands for a word.
        pairs = [(a, b) for a, b in pairs if lone[a].tail or lone[a].getnext() is not lone[b]]
        starts = {lone[start]: f"pair {start}" for start, _ in pairs}
        ends = {lone[end]: f"pair {start}" for start, end in pairs}
        for child in element:
            number, name = len(self._codes), name_of(child)
            is_kept = child.get("mtype") == "protected" or child.get("translate") == "no"
            link = starts.get(child) or ends.get(child) or link_of(child)
            if name in OPENING_TAGS or child in starts:
                opened[link] = number
                yield self._add_code(f"<nmt:{number}>", child)
            elif (name in CLOSING_TAGS or child in ends) and link in opened:
                yield self._add_code(f"</nmt:{opened.pop(link)}>", child)
            elif name in CODE_TAGS or is_kept or not name or not _has_content(child):
                kind = _KINDS.get(markups.get(child, ""), "")
                yield self._add_code(f"<nmt:{kind}{number}/>", child)
            else:
                self._spans.add(f"<nmt:{number}>")
                yield self._add_code(f"<nmt:{number}>", child)
                yield from self._pieces(child, opened)
                yield f"</nmt:{number}>"
            yield child.tail or ""

    def _add_code(self, tag: str, element: Element) -> str:
        self._codes[tag] = element
        return tag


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
    has_codes = element is not None and any(name_of(part) in CODE_TAGS for part in element)
    return has_codes or bool(_text(element).strip())


def _text(element: Element | None) -> str:
    return "" if element is None else "".join(element.itertext())
