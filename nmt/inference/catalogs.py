"""Fills the untranslated entries of a PO or XLIFF file, and changes nothing else in it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import islice

import polib

from nmt.corpus.formats import po, xliff, xml
from nmt.corpus.formats.files import reader_of
from nmt.corpus.formats.finding import suffix
from nmt.corpus.formats.inline import CLOSING_TAGS, CODE_TAGS, OPENING_TAGS, link_of, markup_of
from nmt.corpus.formats.xml import Element, name_of
from nmt.corpus.languages import Direction, language_of
from nmt.corpus.placeholder_syntax import INLINE_CODE, is_intact, pair_tags
from nmt.errors import UserError
from nmt.inference.documents import FORMATS, ProseDocument, Translate
from nmt.inference.wrapping import unwrapped, without_indents
from nmt.text import STDIN, read_text_blocks

Translators = Mapping[Direction, Translate]  # by those of a document's `directions` to fill

_BREAK = re.compile(r"(\s*[\t\r\n]\s*|\A\s+|\s+\Z)")
_LEGACY_CHARSET = re.compile(r'(?mi)^("Content-Type:[^"\n]*charset= *)(?!utf-8)[\w.-]+')
_NOTE = "nmt confidence: "
_KINDS = {"<br/>": "br", "&nbsp;": "point"}  # of the codes that stand for no words
_CODE = re.compile(f"({INLINE_CODE})")


def open_document(path: str) -> "Document | None":
    """Returns None for plain text."""
    if path == STDIN or not os.path.isfile(path):
        return None
    if suffix(path) in FORMATS:
        return ProseDocument(path)
    try:
        reader = po.read if suffix(path) in ("po", "pot") else reader_of(path)
    except UserError:
        if suffix(path).endswith(("xlf", "xliff")):
            raise
        return None
    if reader is po.read:
        return PoDocument(path)
    return XliffDocument(path) if reader is xliff.read else None


def translate_by_line(texts: Sequence[str], translate: Translate) -> list[tuple[str, float]]:
    """Returns each text's translation, and the lowest confidence among its lines.

    Keeps the white space around each line, except where a sentence only wraps.
    """
    splits = [_BREAK.split(unwrapped(text)) for text in texts]  # lines and breaks, in turn
    lines = list(dict.fromkeys(line for parts in splits for line in parts[::2] if line))
    found = dict(zip(lines, translate(lines), strict=True))

    def joined(parts: list[str]) -> tuple[str, float]:
        text = "".join(found[part].text or part if part in found else part for part in parts)
        return text, min((found[part].confidence for part in parts if part in found), default=1.0)

    return list(map(joined, splits))


class PoDocument:
    """Its lines are edited, since polib would write every entry anew."""

    def __init__(self, path: str) -> None:
        header, entries = po.parse(path)
        languages = (header.get(key) or None for key in ("X-Source-Language", "Language"))
        self.directions = [Direction(*languages)]
        self._numbers_by_form = _numbers_by_form(header)
        forms = len(self._numbers_by_form)
        self._untranslated = [own for own in entries if _is_untranslated(own.message, forms)]
        self.filled = len(self._untranslated)
        text = "".join(read_text_blocks(path, po.encoding_of(path)))
        # The result is in UTF-8, which can hold whatever the model writes.
        text = _LEGACY_CHARSET.sub(r"\1UTF-8", text, count=1)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._lines = re.findall(r"[^\n]*\n|[^\n]+", text)

    def translated(self, translators: Translators) -> bytes:
        translate = translators[self.directions[0]]
        sources = [self._sources(entry.message) for entry in self._untranslated]
        texts = [text for by_keyword in sources for text in by_keyword.values()]
        translations = iter(translate_by_line(texts, translate))
        output, done = [], 0
        for (message, lines), keywords in zip(self._untranslated, sources, strict=True):
            forms, confidences = zip(*islice(translations, len(keywords)), strict=True)
            output += self._lines[done : lines.start]
            output += self._marked_head(self._lines[lines.start : lines.stop], min(confidences))
            for index, (keyword, form) in enumerate(zip(keywords, forms, strict=True)):
                form = message.msgstr_plural.get(index) or form
                output.append(f'{keyword} "{po.escaped(form)}"{self._newline}')
            done = lines.stop
        return "".join(output + self._lines[done:]).encode()

    def _sources(self, message: polib.POEntry) -> dict[str, str]:
        """Returns the text to translate for each keyword, such as `msgstr[1]`."""
        if not message.msgid_plural:
            return {"msgstr": message.msgid}
        # Russian's form for 1 serves 21 too, so it needs the `%d` that "One file" lacks.
        has_forms = len(self._numbers_by_form) > 1
        singular_fits_any = has_forms and is_intact(message.msgid_plural, message.msgid)
        sources = {}
        for form, numbers in enumerate(self._numbers_by_form):
            is_singular = 1 in numbers and (max(numbers) == 1 or singular_fits_any)
            sources[f"msgstr[{form}]"] = message.msgid if is_singular else message.msgid_plural
        return sources

    def _marked_head(self, lines: list[str], confidence: float) -> list[str]:
        """Returns an entry's lines before its `msgstr`, with the flag `fuzzy`, and the confidence
        in a translator's comment: `msgmerge` keeps no other kind."""
        head = lines[: _first_line(lines, "msgstr")]
        head = [line for line in head if not line.startswith(f"# {_NOTE}")]  # of an earlier filling
        comment = f"# {_NOTE}{confidence:.2f}{self._newline}"
        head.insert(_first_line(head, "#.", "#:", "#,", "#|", "msg"), comment)
        if not head[-1].endswith("\n"):  # the file ends before the `msgstr`
            head[-1] += self._newline
        flags = _first_line(head, "#,", "#|", "msg")
        if not head[flags].lstrip().startswith("#,"):
            head.insert(flags, f"#, fuzzy{self._newline}")
        elif not any(re.match(r"\s*#,.*\bfuzzy\b", line) for line in head):
            head[flags] = head[flags].replace("#,", "#, fuzzy,", 1)
        return head


def _is_untranslated(message: polib.POEntry, forms: int) -> bool:
    """Also true if only some plural forms are empty, since gettext would show those as nothing."""
    if message.obsolete or not message.msgid or message.msgid in po.CREDITS:
        return False
    texts = list(message.msgstr_plural.values())
    return not message.msgstr and not (all(texts) if len(texts) == forms else any(texts))


def _first_line(lines: list[str], *starts: str) -> int:
    """Returns the index of the first line with one of these starts, or else the count of lines."""
    found = (i for i, line in enumerate(lines) if line.lstrip("\ufeff \t").startswith(starts))
    return next(found, len(lines))


def _numbers_by_form(header: dict[str, str]) -> list[set[int]]:
    """Returns some of the numbers that each plural form is for. A template has English's two."""
    count = re.search(r"nplurals *= *([1-9])\b", header.get("Plural-Forms", ""))
    forms = po.plural_forms(header, range(200))
    if not (count and forms):
        return [{1}, {0, 2}]
    return [{n for n, own in enumerate(forms) if own == form} for form in range(int(count[1]))]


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
                segment.add_note(target, _NOTE, f"{sure:.2f}")
            self.filled += len(gaps)
        return xml.written(self._root)


Document = PoDocument | XliffDocument | ProseDocument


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
