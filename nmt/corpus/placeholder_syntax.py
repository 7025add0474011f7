"""Finds placeholders, and tells whether a translation has kept them."""

import html
import re
from collections import Counter
from collections.abc import Sequence, Set
from functools import lru_cache
from itertools import chain, pairwise

from nmt.corpus import icu

Span = icu.Span

MARKERS = "\U000f0000-\U000f00ff"  # a range of private use, from which ours are taken
INLINE_CODE = r"</?nmt:[a-z]*\d+/?>"  # stands for an element of an XLIFF file or a document
OPTION = r"(?<![\w-])--[a-z][a-z0-9]*+(?:-[a-z0-9]++)*+(?![\w-])"
# An entity that spells a part of a word, as in `It&#39;s` and `caf&eacute;`.
_SPELLING = (
    r"&(?:(?<=\w&)(?:apos|rsquo|#0?39|#x27|#8217);(?=\w)"
    r"|(?:[A-Za-z](?:acute|grave|circ|uml|tilde|cedil|ring|slash)|szlig);)"
)

# printf, as C, glibc, Windows, Python, Java, Go and Objective-C have it.
_LENGTH = r"(?:\d+|\*(?:\d+\$)?)"
_WIDTH = rf"{_LENGTH}?(?:\.{_LENGTH}|\.(?=l?[fg]\b))?"
_TYPE = r"(?:<PRI\w+>|ws|(?:hh|ll|I32|I64|[hlLqjzZtT])?[a-zA-Z@])"
# The flags of numbers also come after the `%` of prose, as in `5 % d. h.` and `50%,e.g.`
_NUMBER = rf"(?<!\d%)(?<!\d\s%)[-+#0'I ,(]{{1,5}}{_WIDTH}(?:hh|ll|[hlLjzt])?[diueEfgG](?!\w)"
_FORMAT = rf"(?:{_NUMBER}|[-+#0_^']{{0,3}}{_WIDTH}{_TYPE})"
_NAME = r"\([^()\s]+\)|\([\w ]+\)(?=[sd]\b)|<\w+>"
_ARGUMENT = rf"(?:{_NAME}|\d+\$|\[\d+\]|<(?=[,.\d]*+[a-zA-Z]{{1,2}}\b(?![\w ]*>)))"

# URLs and paths.
_NOT_IN_URL = r"\s<>\"\u00ab\u00bb\u0e00-\u0eff\u2010-\U0010ffff"
_SIGNS = r"'.,;:!?)\]"  # those after a URL belong to the sentence, unless they close its bracket
_BRACKETED = rf"[(\[][^{_NOT_IN_URL}()\[\]]*+[)\]]"
_IN_URL = rf"[{_SIGNS}]*+(?:{_BRACKETED}|[^{_NOT_IN_URL}{_SIGNS}])"
_WINDOWS_ROOT = r"\b[A-Z]:\\|%[A-Z_]++%\\|(?<![\w\\])\\\\[\w.-]++\\"
# A space is within a folder's name only before a capital or a bracket: `Program Files (x86)\`.
_WINDOWS_FOLDER = r"""[^\s"<>:\\]++(?: (?:and )?[A-Z(][\w()]*+){0,3}\\"""
_NO_SPACES = r"\u0e00-\u0eff\u3000-\U0010ffff"  # such scripts put their words right beside a path
_VARIABLE = r"\$?\{\w*+\}|%[sd]|\$\w|(?<=/)<\w++>|(?<=/)\*"
_HYPHEN = r"-(?![A-Z][a-z]++(?![\w.-]{0,40}/))"  # not that of a compound: `/etc/passwd-Datei`
_UNIX_NAME = rf"/\.*+(?:\w|{_VARIABLE})(?:\.?(?:[\w+]|{_VARIABLE})|{_HYPHEN})*+"
# One name alone, as in `yes /no`, is no path.
_UNIX_PATH = rf"(?a:(?:~|\.\.?|\$[A-Z_]++|{_UNIX_NAME})(?:{_UNIX_NAME})++/?+)"

_GRAMMARS = [
    rf"(?:(?:https?|ftp|file)://|\bwww\.)(?:{_IN_URL})++",
    r"(?<![A-Za-z0-9_.+-])[A-Za-z0-9_.+-]++@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)+",
    # `<unk>` is a model's unknown word, and `<2de>` a language tag. i18next numbers its tags.
    r"""</?(?!unk>)(?:[^\W\d][\w:.-]*+|\d++)(?:\s[^<>=]*=(?:"[^"<]*+"|[^<>])*+)?\s*+/?>""",
    rf"""(?:{_WINDOWS_ROOT})(?:{_WINDOWS_FOLDER})*[^\s"<>]*[^\s"<>'.,;:!?)]""",
    rf"""(?<![^\s"'(\[>=:«»\u2018-\u201e{_NO_SPACES}]){_UNIX_PATH}(?![^\W{_NO_SPACES}])""",
    r"(?<![A-Z\\])(?:\\r)?\\n|<!--[^<>]*-->",  # an escaped line break, and a comment
    # An apostrophe is part of a word. Tokenised text has its quotes between spaces.
    rf"(?P<_text>{_SPELLING}|&apos;|(?<!\S)&quot;(?!\S))",
    r"&(?:[A-Za-z]\w*|#\d+|#[xX][0-9a-fA-F]+);",
    r"``(?!\s)[^`]++(?<!\s)``|`(?!\s)[^`]++(?<!\s)`",
    # Templates: ERB, Mustache, Jinja, shells, Ruby, Fluent, Make, i18next, Chrome and Windows.
    r"<%[=#-]?\s[^<>]*%>|<%=[^<>]*%>",
    r"\{\{\{[^{}]*+\}\}\}|\{\{[^{}]*+\}\}|\{%[^{}]*%\}|[$%#]\{[^{}]++\}|\{ *+[$-]\w[\w-]*+ *\}",
    r"\$t?\([\w.:-]++\)|\$[A-Za-z_][A-Za-z0-9_]*+(?:\$(?!\w))?|%[A-Z][A-Z0-9_]++%(?!\w)",
    r"\$\d(?!\w|[.,]\d|\s(?:m|b|tr)illion)",  # a numbered argument, unless it is plainly money
    # Python's, .NET's and Java's fields. Python's may have fields in their format.
    r"\{[\w.\[\]-]*+(?:![rsa])?(?:[:,](?:[^{}]|\{[\w.\[\]]*+\})*+)?\}",
    r"%%|%(?:\d+\$)?#@\w+@|%arg\b|%L[1-9]",
    # `100%ig` and `20%-off` are words.
    rf"%(?!(?<=\d%)[a-z]{{2}}|(?:(?<=\d%)|(?<=\d\s%))(?:[-'][^\W\d]{{2}}|ig)){_ARGUMENT}?{_FORMAT}",
    r"%[1-9](?!\d)|\[X\d++X\]",  # Qt's, and what Weblate sends in place of any
    OPTION,
    r"\x1b\[[0-9;]*+[A-Za-z]|[\x00-\x08\x0e-\x1b\x7f]",  # a terminal's colours and controls
    f"[{MARKERS}]",
]
_BUILT_IN = re.compile("|".join(_GRAMMARS))
_BY_POSITION = re.compile(rf"%{_FORMAT}|(?<![{{$%])\{{(?:![rsa])?(?::[^}}]*+)?\}}")
_TAG = re.compile(r"(?i)<(/?)(?!(?:[bh]r|img|wbr)[\s>])(\w[\w:.-]*+)[^<]*(?<!/)>")
_SYNTAX = {"%": "%", "{": "{}", "<": "<>&", "&": "<>&", "`": "`"}  # by a placeholder's sign


def find(line: str, patterns: Sequence[str] = ()) -> list[Span]:
    """Returns the placeholders' spans. Of those that overlap, the first wins, then the longest.

    A whole ICU message is one placeholder. What matches a group named `_text` is none.
    """
    matches = (match for pattern in _compiled(*patterns) for match in pattern.finditer(line))
    found = [(*match.span(), match.lastgroup == "_text") for match in matches]
    found += [(*message.span, False) for message in icu.messages(line)]
    spans, done = [], 0
    for start, stop, is_text in sorted(found, key=lambda one: (one[0], -one[1])):
        if done <= start < stop:
            done = stop
            if not is_text:
                spans.append((start, stop))
    return spans


@lru_cache(16)
def _compiled(*patterns: str) -> list[re.Pattern[str]]:
    return [*map(re.compile, patterns), _BUILT_IN]


def split(line: str, spans: Sequence[Span]) -> tuple[list[str], list[str]]:
    """Returns the placeholders, and the texts before, between and after them."""
    cuts = [0, *(place for span in spans for place in span), len(line)]
    parts = [line[start:stop] for start, stop in pairwise(cuts)]
    return parts[1::2], parts[::2]


def woven(texts: Sequence[str], between: Sequence[str]) -> str:
    """Undoes `split`: joins the texts, with a placeholder between each two."""
    return "".join(chain.from_iterable(zip(texts, [*between, ""], strict=True)))


def unescaped(line: str, patterns: Sequence[str] = ()) -> str:
    """Puts its character for each entity that spells a part of a word, outside placeholders."""
    placeholders, texts = split(line, find(line, patterns) if "&" in line else [])
    texts = [re.sub(_SPELLING, lambda entity: html.unescape(entity[0]), text) for text in texts]
    return woven(texts, placeholders)


def is_by_position(placeholder: str) -> bool:
    """`%s` and `{}` take the next argument, so they must stay in their order."""
    return bool(_BY_POSITION.search(placeholder))


def pair_tags(placeholders: Sequence[str]) -> tuple[list[tuple[int, int]], list[int]]:
    """Returns the indices of the tags that nest well, in pairs, and those of the other tags.

    One that nothing closes, such as `<file>` or `<input>`, is in neither list.
    """
    matches = enumerate(map(_TAG.fullmatch, placeholders))
    tags = {place: (bool(match[1]), match[2]) for place, match in matches if match}
    closed = {name for is_closing, name in tags.values() if is_closing}
    pairs: list[tuple[int, int]] = []
    waiting: list[int] = []
    for place, (is_closing, name) in tags.items():
        if is_closing and waiting and tags[waiting[-1]] == (False, name):
            pairs.append((waiting.pop(), place))
        elif name in closed:
            waiting.append(place)
    return sorted(pairs), waiting


def forbidden_characters(placeholders: Sequence[str], texts: Sequence[str]) -> set[str]:
    """Returns the characters that would break the source's format, except any in its own text."""
    signs = re.findall(r"(?m)^.|%(?=[sd])|\{", "\n".join(placeholders))  # also within a path
    return set("".join(_SYNTAX.get(sign, "") for sign in signs)) - set("".join(texts))


def is_invented(placeholder: str, prose: Set[str]) -> bool:
    """True unless a placeholder that the source lacks may be ordinary text.

    A source's `5%` may become Turkish `%5`, `5 dollars` may become `$5`, and `<some file>` may
    become `<Datei>`. `prose` has the source's characters outside its placeholders.
    """
    if re.fullmatch(r"[%$]\d", placeholder):
        return placeholder[0] == "%" and prose.isdisjoint(placeholder)
    return not (placeholder[0] in prose and re.match(r"[%${`/-]|<[\w.-]+>", placeholder))


def is_intact(source: str, translation: str, patterns: Sequence[str] = ()) -> bool:
    """True if each placeholder is there as often as in the source, in an order that works."""
    return not faults(source, translation, patterns)


def faults(source: str, translation: str, patterns: Sequence[str] = ()) -> list[tuple[str, str]]:
    """Each fault, such as `Missing`, with the placeholder or placeholders that have it."""
    wanted, texts = split(source, find(source, patterns))
    found, _ = split(translation, find(translation, patterns))
    prose = set("".join(texts))
    wanted, found = list(map(_frame, wanted)), list(map(_frame, found))
    counts = Counter(wanted)
    found = [text for text in found if text in counts or is_invented(text, prose)]
    miscounted = [("Missing", text) for text in (counts - Counter(found)).elements()]
    miscounted += [("Extra", text) for text in (Counter(found) - counts).elements()]
    orders = zip(_fixed_order(wanted), _fixed_order(found), strict=True)
    return miscounted or [("Misplaced", " ".join(own or due)) for due, own in orders if own != due]


def _fixed_order(placeholders: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that must keep their order: the positional ones, and the unpaired tags."""
    _, unpaired = pair_tags(placeholders)
    return list(filter(is_by_position, placeholders)), [placeholders[at] for at in unpaired]


def _frame(placeholder: str) -> str:
    """What no translation may change. Languages differ in the branches that a message needs."""
    head = icu.HEAD.match(placeholder)
    if not head or not (messages := icu.messages(placeholder)):
        return placeholder
    branches = (placeholder[start:stop] for start, stop in messages[0].branches)
    inner = {_frame(text[slice(*span)]) for text in branches for span in find(text)}
    return " ".join([f"{{{head[1]}, {head[2]}}}", *sorted(inner)])
