"""The text of a TMX or XLIFF segment, with or without its inline codes."""

import re
from collections.abc import Iterator, Mapping

from nmt.corpus import placeholder_syntax
from nmt.corpus.formats.reading import sentence
from nmt.corpus.formats.xml import Element, name_of
from nmt.text import File

# Codes stand for the formatting of the original document, which is not part of the sentence.
OPENING_TAGS = {"bpt", "bx", "sc"}
CLOSING_TAGS = {"ept", "ex", "ec"}
CODE_TAGS = {*OPENING_TAGS, *CLOSING_TAGS, "it", "ph", "ut", "x"}
_SPAN_TAGS = {"g", "pc", "hi"}  # these hold text
_SPACES = re.compile(r"[ \t\r\n]{2,}")
_BREAK_TYPE = re.compile(r"(?i)(xlf:|x-(html-)?)?(lb|pb|cb|br|tab|nbsp|(line|page)[-_]?break)")
_BREAK_CODE = re.compile(
    r"(?i)\A\s+\Z|</?(\w+:)?(br|hr|p|div|li|td|th|tr|h[1-6]|tab|cr|line-break)\b"
    r"|\\(par|line|tab|[nrt])\b|&(nbsp|#160|#xa0|#10|#xa);"
)


def text_of(
    segment: Element | None, file: File, keeps_codes: bool = False, data: Mapping[str, str] = {}
) -> str:
    """If `keeps_codes`, codes become placeholders. `data` is XLIFF 2's `<data>`, by id."""
    if segment is None:
        return ""
    if len(segment):
        text = "".join(_Flattener(keeps_codes, data).pieces(segment))
    else:
        text = segment.text or ""
    return sentence(_SPACES.sub(" ", text), file, segment.sourceline)


def link_of(code: Element) -> str:
    """Returns the id that an opening code shares with its closing one."""
    return _first_attribute(code, "i", "rid", "startRef", "id")


class _Flattener:
    """Turns the elements of one segment into text."""

    def __init__(self, keeps_codes: bool, data: Mapping[str, str]) -> None:
        self._keeps_codes, self._data = keeps_codes, data
        self._open: dict[str, str] = {}  # the numbers of the `<gN>` not yet closed, by link

    def pieces(self, element: Element) -> Iterator[str]:
        yield element.text or ""
        for child in element:
            name = name_of(child)
            if name in CODE_TAGS:
                if self._keeps_codes:
                    yield self._placeholder(child)
                elif self._separates_words(child):
                    yield " "
            elif name in _SPAN_TAGS and self._keeps_codes:
                yield f"<g{_number(child)}>"
                yield from self.pieces(child)
                yield f"</g{_number(child)}>"
            elif name == "cp":  # XLIFF 2 writes control characters so
                yield " "
            elif child.get("mtype") != "x-sdl-deleted":  # a tracked change
                yield from self.pieces(child)
            yield child.tail or ""

    def _placeholder(self, code: Element) -> str:
        """Returns the `<b>` or `%s` that the code stands for, or else a numbered tag."""
        name, link, number = name_of(code), link_of(code), _number(code)
        if name in CLOSING_TAGS and link in self._open:
            return f"</g{self._open.pop(link)}>"
        content = "".join(code.itertext()) or self._referred_content(code)
        content = content or _first_attribute(code, "equiv-text", "equiv")
        if placeholder_syntax.find(content) == [(0, len(content))]:
            return content
        if name in OPENING_TAGS:
            self._open[link] = number
            return f"<g{number}>"
        return f"</g{number}>" if name in CLOSING_TAGS else f"<x{number}/>"

    def _separates_words(self, code: Element) -> bool:
        contents = [code.get(key, "") for key in ("equiv-text", "equiv", "disp")]
        contents += ["".join(code.itertext()), self._referred_content(code)]
        types = (code.get(key, "") for key in ("type", "ctype", "subType"))
        return any(map(_BREAK_TYPE.fullmatch, types)) or any(map(_BREAK_CODE.search, contents))

    def _referred_content(self, code: Element) -> str:
        return self._data.get(code.get("dataRef", ""), "")


def _number(code: Element) -> str:
    """Returns the id that a code shares with the same code in the other language."""
    return re.sub(r"\W", "", _first_attribute(code, "x", "id", "i", "startRef"))


def _first_attribute(element: Element, *keys: str) -> str:
    return next(filter(None, map(element.get, keys)), "")
