"""Finds ICU's `plural` and `select` messages, such as `{n, plural, one {a file} other {files}}`."""

import re
from contextlib import suppress
from typing import NamedTuple

from pyicumessageformat import Parser

Span = tuple[int, int]

HEAD = re.compile(r"\{\s*+([^\s{},]++)\s*+,\s*+(plural|selectordinal|select)\s*,")
QUOTED = r"'[{}#][^']*+'"  # how a message writes these signs as text
_BRACE = re.compile(f"''|{QUOTED}|[{{}}]")
_PARSER = Parser({"require_other": False})  # Angular's need no `other`


class Message(NamedTuple):
    span: Span
    branches: list[Span]  # the texts between their braces, which may hold further messages


def messages(line: str) -> list[Message]:
    """The outermost valid ones. The text around them need not be ICU."""
    if not HEAD.search(line):
        return []
    found, branches, open_braces = [], [], []
    for brace in _BRACE.finditer(line):
        if brace[0] == "{":
            open_braces.append(brace.start())
        elif brace[0] == "}" and open_braces:
            start = open_braces.pop()
            if len(open_braces) == 1:
                branches.append((start + 1, brace.start()))
            elif not open_braces:
                with suppress(SyntaxError):
                    if HEAD.match(line, start) and _PARSER.parse(line[start : brace.end()]):
                        found.append(Message((start, brace.end()), branches))
                branches = []
    return found
