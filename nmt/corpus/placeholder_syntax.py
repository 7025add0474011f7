"""Finds placeholders, and tells whether a translation has kept them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

Span = tuple[int, int]

MARKERS = "\U000f0000-\U000f00ff"  # a range of private use, from which ours are taken
_LENGTH = r"(?:\d+|\*(?:\d+\$)?)"
_FORMAT = rf"[-+#0_^']{{0,3}}{_LENGTH}?(?:\.{_LENGTH})?(?:<PRI\w+>|(?:hh|ll|[hlLqjzZt])?[a-zA-Z@])"
_NOT_IN_URL = r"\s<>\"\u00ab\u00bb\u0e00-\u0eff\u2010-\U0010ffff"
OPTION = r"(?<![\w-])--[a-z][a-z0-9]*+(?:-[a-z0-9]++)*+(?![\w-])"
_BUILT_IN = re.compile(
    "|".join(
        [
            rf"(?:(?:https?|ftp|file)://|\bwww\.)[^{_NOT_IN_URL}]*[^{_NOT_IN_URL}'.,;:!?)\]]",
            r"</?\w[\w:.-]*+(?:\s[^<>=]*=[^<>]*+)?\s*+/?>",
            r"&(?:[A-Za-z]\w*|#\d+|#[xX][0-9a-fA-F]+);",
            r"\{\{[^{}]*\}\}|\{%[^{}]*%\}|[$%]\{[^{}]+\}|\$[A-Za-z_][A-Za-z0-9_]*",
            r"\{[\w.\[\]]*(?:![rsa])?(?:[:,][^{}]*)?\}",
            # German's `100%ig` is a word. Qt numbers its arguments from `%1`.
            rf"%%|%(?!(?<=\d%)[a-z]{{2}})(?:\([^()\s]+\)|\d+\$)?{_FORMAT}|%L?[1-9](?!\d)",
            OPTION,
            f"[{MARKERS}]",
        ]
    )
)
_BY_POSITION = re.compile(rf"%{_FORMAT}|(?<![{{$%])\{{(?:![rsa])?(?::[^{{}}]*)?\}}")
_TAG = re.compile(r"<(/?)(\w[\w:.-]*)[^<>]*(?<!/)>")
_VOID_TAGS = {"br", "hr", "img", "input", "link", "meta", "wbr"}
_SYNTAX = {"%": "%", "{": "{}", "<": "<>&", "&": "<>&"}  # by a placeholder's first character


def find(line: str, patterns: Sequence[str] = ()) -> list[Span]:
    """Returns the placeholders' spans. Of those that overlap, the first wins, then the longest."""
    matches = (match.span() for pattern in _compiled(*patterns) for match in pattern.finditer(line))
    spans: list[Span] = []
    for start, stop in sorted(matches, key=lambda span: (span[0], -span[1])):
        if start < stop and (not spans or start >= spans[-1][1]):
            spans.append((start, stop))
    return spans


def find_also(line: str, patterns: Sequence[str], between: str | None) -> list[Span]:
    """Returns the spans of `find`, and of the pattern `between` in the rest of the line."""
    spans = find(line, patterns)
    if between is None:
        return spans
    return sorted([*spans, *(match.span() for match in re.finditer(between, blank(line, spans)))])


def blank(line: str, spans: Sequence[Span]) -> str:
    """Returns the line with a line feed for each character of the spans."""
    placeholders, texts = split(line, spans)
    return woven(texts, ["\n" * len(placeholder) for placeholder in placeholders])


@lru_cache(16)
def _compiled(*patterns: str) -> list[re.Pattern[str]]:
    return [*map(re.compile, patterns), _BUILT_IN]


def split(line: str, spans: Sequence[Span]) -> tuple[list[str], list[str]]:
    """Returns the placeholders, and the texts before, between and after them."""
    cuts = [0, *(place for span in spans for place in span), len(line)]
    parts = [line[start:stop] for start, stop in zip(cuts, cuts[1:], strict=False)]
    return parts[1::2], parts[::2]


def woven(texts: Sequence[str], between: Sequence[str]) -> str:
    """Undoes `split`: joins the texts, with a placeholder between each two."""
    return "".join(chain.from_iterable(zip(texts, [*between, ""], strict=True)))


def is_by_position(placeholder: str) -> bool:
    """`%s` and `{}` take the next argument, so they must stay in their order."""
    return bool(_BY_POSITION.search(placeholder))


def tag_of(placeholder: str) -> tuple[bool, str] | None:
    """For a tag that opens or closes, returns whether it closes, and its name."""
    match = _TAG.fullmatch(placeholder)
    return (bool(match[1]), match[2]) if match and match[2].lower() not in _VOID_TAGS else None


def pair_tags(placeholders: Sequence[str]) -> tuple[list[tuple[int, int]], list[int]]:
    """Returns the indices of the tags that nest well, in pairs, and those of the other tags."""
    pairs: list[tuple[int, int]] = []
    waiting: list[int] = []
    for place, tag in enumerate(map(tag_of, placeholders)):
        if not tag:
            continue
        is_closing, name = tag
        if is_closing and waiting and tag_of(placeholders[waiting[-1]]) == (False, name):
            pairs.append((waiting.pop(), place))
        else:
            waiting.append(place)
    return sorted(pairs), waiting


def is_in_order(wanted: Sequence[str], found: Sequence[str]) -> bool:
    """True if the positional placeholders, and the unpaired tags, have kept their order."""

    def fixed(texts: Sequence[str]) -> tuple[list[str], list[str]]:
        _, unpaired = pair_tags(texts)
        return list(filter(is_by_position, texts)), [texts[index] for index in unpaired]

    return fixed(wanted) == fixed(found)


def forbidden_characters(placeholders: Sequence[str], texts: Sequence[str]) -> set[str]:
    """Returns the characters that would break the source's format, except any in its own text."""
    return set("".join(_SYNTAX.get(text[0], "") for text in placeholders)) - set("".join(texts))


def is_invented(placeholder: str, texts: Sequence[str]) -> bool:
    """True unless a placeholder that the source lacks may be ordinary text.

    A source's `5%` may become Turkish `%5`, and its `<some file>` may become `<Datei>`.
    """
    is_prose = re.fullmatch(r"%\d|<[\w.-]+>", placeholder)
    return not (is_prose and placeholder[0] in "".join(texts))


def is_intact(source: str, translation: str, patterns: Sequence[str] = ()) -> bool:
    """True if each placeholder is there as often as in the source, in an order that works."""
    wanted, texts = split(source, find(source, patterns))
    found, _ = split(translation, find(translation, patterns))
    found = [text for text in found if text in wanted or is_invented(text, texts)]
    return Counter(wanted) == Counter(found) and is_in_order(wanted, found)
