"""The text of a TMX or XLIFF segment, with or without its inline codes."""

import re
from collections.abc import Mapping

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
_NO_BREAK = re.compile(r"(?i)nbsp|#160|#xa0|\xa0")
_ANGULAR_TAG = re.compile(r"(?:START|(CLOSE))_(\w+?)(?:_\d+)?")  # START_LINK_1, CLOSE_LINK


def text_of(
    segment: Element | None, file: File, keeps_codes: bool = False, data: Mapping[str, str] = {}
) -> str:
    """If `keeps_codes`, codes become placeholders. `data` is XLIFF 2's `<data>`, by id."""
    if segment is None:
        return ""
    text = _flattened(segment, keeps_codes, data, {}) if len(segment) else segment.text or ""
    return sentence(_SPACES.sub(" ", text), file, segment.sourceline)


def link_of(code: Element) -> str:
    """Returns the id that an opening code shares with its closing one."""
    return _first_attribute(code, "i", "rid", "startRef", "id")


def markup_of(code: Element, data: Mapping[str, str]) -> str:
    """Returns what a code stands for, as far as the file tells. Any break is `<br/>`."""
    contents = _contents(code, data)
    if _gap(code, contents):
        return "&nbsp;" if _NO_BREAK.search("".join([*contents, *code.values()])) else "<br/>"
    if tag := _ANGULAR_TAG.fullmatch(_first_attribute(code, "equiv", "id")):
        return f"</{tag[2]}>" if tag[1] else f"<{tag[2]}>"
    return _original(code, contents)


def _contents(code: Element, data: Mapping[str, str]) -> list[str]:
    return ["".join(code.itertext()), data.get(code.get("dataRef", ""), "")]


def _original(code: Element, contents: list[str]) -> str:
    return next(filter(None, contents), _first_attribute(code, "equiv-text", "equiv"))


def _flattened(element: Element, keeps_codes: bool, data: Mapping[str, str], opened: dict) -> str:
    """`opened` has the number of each `<gN>` that is not yet closed, by its link."""
    text = element.text or ""
    for child in element:
        name = name_of(child)
        if name in CODE_TAGS:
            contents = _contents(child, data)
            text += _placeholder(child, contents, opened) if keeps_codes else _gap(child, contents)
        elif name in _SPAN_TAGS and keeps_codes:
            inner = _flattened(child, keeps_codes, data, opened)
            text += f"<g{_number(child)}>{inner}</g{_number(child)}>"
        elif name == "cp":  # XLIFF 2 writes control characters so
            text += " "
        elif child.get("mtype") != "x-sdl-deleted":  # a tracked change
            text += _flattened(child, keeps_codes, data, opened)
        text += child.tail or ""
    return text


def _placeholder(code: Element, contents: list[str], opened: dict[str, str]) -> str:
    """Returns the `<b>` or `%s` that the code stands for, or else a numbered tag."""
    name, link, number = name_of(code), link_of(code), _number(code)
    if name in CLOSING_TAGS and link in opened:
        return f"</g{opened.pop(link)}>"
    content = _original(code, contents)
    if placeholder_syntax.find(content) == [(0, len(content))]:
        return content
    if name in OPENING_TAGS:
        opened[link] = number
        return f"<g{number}>"
    return f"</g{number}>" if name in CLOSING_TAGS else f"<x{number}/>"


def _gap(code: Element, contents: list[str]) -> str:
    """Returns a space for a code that separates words, such as a line break."""
    contents = contents + [code.get(key, "") for key in ("equiv-text", "equiv", "disp")]
    types = (code.get(key, "") for key in ("type", "ctype", "subType"))
    is_break = any(map(_BREAK_TYPE.fullmatch, types)) or any(map(_BREAK_CODE.search, contents))
    return " " if is_break else ""


def _number(code: Element) -> str:
    """Returns the id that a code shares with the same code in the other language."""
    return re.sub(r"\W", "", _first_attribute(code, "x", "id", "i", "startRef"))


def _first_attribute(element: Element, *keys: str) -> str:
    return next(filter(None, map(element.get, keys)), "")
