"""Finds what is not text: a web page's markup, runs of symbols, and lost characters."""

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
_PAGE_TAGS = {"div", "td", "tr", "table", "html", "head", "body", "script", "style", "iframe"}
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
_MIN_SYMBOLS, _MIN_MARKS = 4, 8


def without_markup(text: str) -> str:
    """Returns the text without its tags and entities, unless nothing would be left."""
    return (_MARKUP.sub(" ", text).strip() or text) if _may_have_markup(text) else text


def has_lost_characters(source: str, target: str) -> bool:
    return any(not text.isascii() and _LOST.search(text) for text in (source, target))


def is_junk(source: str, target: str) -> bool:
    """Tags and symbols that both sides have belong to the text, as in a program's messages."""
    source_tags, target_tags = _tags(source), _tags(target)
    if source_tags != target_tags or source_tags & _PAGE_TAGS:
        return True
    if bool(_ADDRESS.search(source)) != bool(_ADDRESS.search(target)):
        return True
    source_marks, target_marks = _marks(source), _marks(target)
    if min(len(source_marks), len(target_marks)) >= _MIN_MARKS:
        if not (_WORD.search(source) or _WORD.search(target)):
            return True
    if _has_extra_symbols(source, source_marks, target_marks):
        return True
    return _has_extra_symbols(target, target_marks, source_marks)


def _has_extra_symbols(text: str, marks: list[str], others: list[str]) -> bool:
    """`marks` are the text's punctuation and symbols, and `others` those of the other side."""
    if len(marks) < _MIN_SYMBOLS - 1:
        return False
    if not _LETTER.search(text):
        return len(marks) > len(others) + 1
    if len(marks) < len(others) + _MIN_SYMBOLS - 1:
        return False
    extra = "".join((Counter(marks) - Counter(others)).elements())
    is_strewn = len(marks) >= 3 * len(others) + _MIN_MARKS and len(extra) > len(text) / 3
    return is_strewn or len(_PUNCTUATION.sub("", extra)) >= _MIN_SYMBOLS + len(others) // 3


def _marks(text: str) -> list[str]:
    return _MARK.findall(_PLACEHOLDER.sub("", text) if "<" in text else text)


def _tags(text: str) -> set[str]:
    found = _MARKUP.finditer(text) if _may_have_markup(text) else ()
    return {match["name"].lower() for match in found}


def _may_have_markup(text: str) -> bool:
    return "<" in text or "&" in text or "[" in text
