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
_OURS = re.compile(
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
    """Of those that overlap, the first wins, and then the longest."""
    matches = (match.span() for pattern in _compiled(*patterns) for match in pattern.finditer(line))
    spans: list[Span] = []
    for start, stop in sorted(matches, key=lambda span: (span[0], -span[1])):
        if start < stop and (not spans or start >= spans[-1][1]):
            spans.append((start, stop))
    return spans


def find_also(line: str, patterns: Sequence[str], between: str | None) -> list[Span]:
    """With what the pattern `between` finds in the rest of the line."""
    spans = find(line, patterns)
    if between is None:
        return spans
    return sorted([*spans, *(match.span() for match in re.finditer(between, blank(line, spans)))])


def blank(line: str, spans: Sequence[Span]) -> str:
    placeholders, texts = split(line, spans)
    return woven(texts, ["\n" * len(placeholder) for placeholder in placeholders])


@lru_cache(16)
def _compiled(*patterns: str) -> list[re.Pattern[str]]:
    return [*map(re.compile, patterns), _OURS]


def split(line: str, spans: Sequence[Span]) -> tuple[list[str], list[str]]:
    """The placeholders, and the texts before, between and after them."""
    cuts = [0, *(place for span in spans for place in span), len(line)]
    parts = [line[start:stop] for start, stop in zip(cuts, cuts[1:], strict=False)]
    return parts[1::2], parts[::2]


def woven(texts: Sequence[str], between: Sequence[str]) -> str:
    return "".join(chain.from_iterable(zip(texts, [*between, ""], strict=True)))


def is_by_position(placeholder: str) -> bool:
    """`%s` and `{}` take the next argument, so they must stay in their order."""
    return bool(_BY_POSITION.search(placeholder))


def tag_of(placeholder: str) -> tuple[bool, str] | None:
    """For a tag that opens or closes: whether it closes, and its name."""
    match = _TAG.fullmatch(placeholder)
    return (bool(match[1]), match[2]) if match and match[2].lower() not in _VOID_TAGS else None


def pair_tags(placeholders: Sequence[str]) -> tuple[list[tuple[int, int]], list[int]]:
    """The places of the tags that nest well, by pairs, and of the other tags."""
    pairs: list[tuple[int, int]] = []
    waiting: list[int] = []
    for place, tag in enumerate(map(tag_of, placeholders)):
        if tag and tag[0] and waiting and tag_of(placeholders[waiting[-1]]) == (False, tag[1]):
            pairs.append((waiting.pop(), place))
        elif tag:
            waiting.append(place)
    return sorted(pairs), waiting


def is_in_order(wanted: Sequence[str], found: Sequence[str]) -> bool:
    """Whether `found`, which are the same placeholders, lie as a program can take them."""

    def fixed(texts: Sequence[str]) -> tuple[list[str], list[str]]:
        return list(filter(is_by_position, texts)), [texts[i] for i in pair_tags(texts)[1]]

    return fixed(wanted) == fixed(found)


def forbidden_characters(placeholders: Sequence[str], texts: Sequence[str]) -> set[str]:
    """What would break a format such as the source's, unless the source itself has it loose."""
    return set("".join(_SYNTAX.get(text[0], "") for text in placeholders)) - set("".join(texts))


def is_invented(placeholder: str, texts: Sequence[str]) -> bool:
    """For one that the source lacks. A source's `5%` may become Turkish `%5`, and its
    `<some file>` may become `<Datei>`."""
    is_prose = re.fullmatch(r"%\d|<[\w.-]+>", placeholder)
    return not (is_prose and placeholder[0] in "".join(texts))


def is_intact(source: str, translation: str, patterns: Sequence[str] = ()) -> bool:
    """Whether each placeholder is there as often as in the source, in an order that works."""
    wanted, texts = split(source, find(source, patterns))
    found = split(translation, find(translation, patterns))[0]
    found = [text for text in found if text in wanted or is_invented(text, texts)]
    return Counter(wanted) == Counter(found) and is_in_order(wanted, found)
