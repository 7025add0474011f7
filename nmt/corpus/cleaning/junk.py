"""Finds what is not text: a web page's markup, heaps of symbols, and lost characters."""

from collections import Counter

import regex

_KNOWN_TAGS = "a|b|i|u|p|br|hr|li|ul|td|tr|em|h[1-6]|div|img|span|font|strong|html"
# `<file>` and `[options]` are words of a usage line, so a tag must be known, or look like no word.
_MARKUP = regex.compile(
    rf"</?(?P<name>{_KNOWN_TAGS})\s*/?>"
    r"|</(?P<name>[a-z][\w:-]*+)>"
    r"|<(?P<name>[a-z][\w:-]*+)(?:\s*+/|\s++[\w:-]++=[^<>]*+)>"
    r"|\[/(?P<name>[biu]|url|img|quote|color|size)\]|\[(?P<name>url)=[^\[\]\s]*+\]"
    r"|(?P<name><!--|<!\[CDATA|<!DOCTYPE|<\?php)"
    r"|(?P<name>&)(?:[a-z]{2,8}\d{0,2}|#\d{2,6}|#x[\da-f]{2,5});",
    regex.IGNORECASE,
)
_OF_A_PAGE = {"div", "td", "tr", "table", "html", "head", "body", "script", "style", "iframe"}
_ADDRESS = regex.compile(r"https?://|www\.")
_PLACEHOLDER = regex.compile(r"<\p{L}[\w -]*+>")
_LETTER = regex.compile(r"\p{L}")
_WORD = regex.compile(r"(?<![%\p{L}])\p{L}{2}|\p{Lo}")
_MARK = regex.compile(r"[\p{P}\p{S}]")
# Languages differ in their use of these, so they say little.
_PUNCTUATION = regex.compile(
    r"[\p{Terminal_Punctuation}\p{Quotation_Mark}\p{Pd}\p{Ps}\p{Pe}…¿¡`´·・/་]"
)
_LOST = regex.compile(r"[\ufffd\x80-\x84\x86-\x9f]")
_LEAST_SYMBOLS, _LEAST_MARKS = 4, 8


def without_markup(text: str) -> str:
    return _MARKUP.sub(" ", text).strip() or text if _may_have_markup(text) else text


def has_lost_characters(source: str, target: str) -> bool:
    return any(not text.isascii() and _LOST.search(text) for text in (source, target))


def is_junk(source: str, target: str) -> bool:
    """Tags and symbols that both sides have belong to the text, as in a program's messages."""
    tags = _tags(source), _tags(target)
    if tags[0] | tags[1] and (tags[0] != tags[1] or tags[0] & _OF_A_PAGE):
        return True
    if bool(_ADDRESS.search(source)) != bool(_ADDRESS.search(target)):
        return True
    marks = _marks(source), _marks(target)
    if min(map(len, marks)) >= _LEAST_MARKS and not (_WORD.search(source) or _WORD.search(target)):
        return True
    return _is_heap(source, *marks) or _is_heap(target, *marks[::-1])


def _is_heap(text: str, marks: list[str], others: list[str]) -> bool:
    if len(marks) < _LEAST_SYMBOLS - 1:
        return False
    if not _LETTER.search(text):
        return len(marks) > len(others) + 1
    if len(marks) < len(others) + _LEAST_SYMBOLS - 1:
        return False
    extra = "".join((Counter(marks) - Counter(others)).elements())
    is_strewn = len(marks) >= 3 * len(others) + _LEAST_MARKS and len(extra) > len(text) / 3
    return is_strewn or len(_PUNCTUATION.sub("", extra)) >= _LEAST_SYMBOLS + len(others) // 3


def _marks(text: str) -> list[str]:
    return _MARK.findall(_PLACEHOLDER.sub("", text) if "<" in text else text)


def _tags(text: str) -> set[str]:
    found = _MARKUP.finditer(text) if _may_have_markup(text) else ()
    return {match["name"].lower() for match in found}


def _may_have_markup(text: str) -> bool:
    return "<" in text or "&" in text or "[" in text
