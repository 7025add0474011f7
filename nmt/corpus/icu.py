"""Finds ICU's `plural` and `select` messages, such as `{n, plural, one {a file} other {files}}`."""

import re
from typing import NamedTuple

from pyicumessageformat import Parser

Span = tuple[int, int]

HEAD = re.compile(r"\{\s*+([^\s{},]++)\s*+,\s*+(plural|selectordinal|select)\s*,")
QUOTED = r"'[{}#][^']*+'"  # how a message writes these signs as text
_PARSER = Parser({"require_other": False})  # Angular's need no `other`


class Message(NamedTuple):
    span: Span
    branches: list[Span]  # the texts between their braces, which may hold further messages


def messages(line: str) -> list[Message]:
    """The outermost ones. A line that is not valid ICU has none."""
    if not HEAD.search(line):
        return []
    tokens: list[dict[str, str]] = []
    try:
        _PARSER.parse(line, tokens)
    except SyntaxError:
        return []
    found, branches, open_braces, place = [], [], [], 0
    for token in tokens:
        if token == {"type": "syntax", "text": "{"}:
            open_braces.append(place)
        elif token == {"type": "syntax", "text": "}"}:
            start = open_braces.pop()
            if len(open_braces) == 1:
                branches.append((start + 1, place))
            elif not open_braces and branches:
                found.append(Message((start, place + 1), branches))
                branches = []
        place += len(token["text"])
    return found
