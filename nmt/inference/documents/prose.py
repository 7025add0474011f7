"""Each format is read into pieces, which are plain text or markup. This module cuts them into lines
for the pipeline, with a code for each piece of markup: `See <nmt:0>this</nmt:0>.`"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from nmt.corpus.placeholder_syntax import INLINE_CODE

_DEEPEST = 50  # inline elements
_IN_NAME = r"[A-Za-z\d_:/.~=?#%@&+-]"
_MISREAD = re.compile(  # the pipeline would see a label's access key or markup in these
    rf"""( (?<!{_IN_NAME}) (?!_+\b) (?={_IN_NAME}*_|&) {_IN_NAME}+ \b /?  # max_size, &amp
         | </?\w+> | {INLINE_CODE} | `  # what only looks like markup
         | (?<![.!?]) \xa0+ )  # a no-break space, unless it follows a sentence""",
    re.VERBOSE,
)


class Kind(StrEnum):
    OPEN = "open"  # the start tag of an inline element
    CLOSE = "close"
    WORD = "word"  # stands for words, as a code span does
    POINT = "point"  # stands between words, as an image does
    BR = "br"  # a point that may end a sentence
    BLOCK = "block"  # no sentence crosses it


class Markup(NamedTuple):
    kind: Kind
    source: str
    name: str = ""  # of a tag's element
    within_sentence: Kind | None = None  # the kind of a block's tag, if it may be inline there


class _Group(NamedTuple):
    kind: Kind | None  # of the one code that hides it; None for an element that is translated
    nodes: list["_Node"]  # an element's first and last are its tags
    name: str = ""


Piece = str | Markup
TranslateLine = Callable[[str], str]
_Node = Piece | _Group
_BOUNDARIES = Kind.BLOCK, Kind.OPEN, Kind.CLOSE  # the last two if they have found no partner


def split(source: str, markup: re.Pattern[str], unescape: Callable[[str], str]) -> Iterator[Piece]:
    """Yields the source's pieces. The pattern has a group named for each kind that it finds."""
    done = 0
    for match in markup.finditer(source):
        tag = re.match(r"</?(\w+)", match[0])
        yield unescape(source[done : match.start()])
        yield Markup(Kind(str(match.lastgroup)), match[0], tag[1] if tag else "")
        done = match.end()
    yield unescape(source[done:])


def translated(pieces: Iterable[Piece], translate: TranslateLine) -> list[Piece]:
    """Returns the translation's text, with all of the markup in its new places."""
    nodes: list[_Node] = []
    tree = _nested(_with_sentences_whole(pieces))
    for is_boundary, group in groupby(tree, lambda node: _is(node, *_BOUNDARIES)):
        run = list(group)
        nodes += run if is_boundary else _translated_run(run, translate)
    return list(_flat(nodes))


def written(pieces: Iterable[Piece], escape: Callable[[str], str] = str) -> str:
    """Returns the markup's source, with the text between it escaped."""
    parts = []
    for is_text, run in groupby(pieces, lambda piece: isinstance(piece, str)):
        joined = "".join(piece if isinstance(piece, str) else piece.source for piece in run)
        parts.append(escape(joined) if is_text else joined)
    return "".join(parts)


def _with_sentences_whole(pieces: Iterable[Piece]) -> list[Piece]:
    """Makes an element such as a button inline where a sentence goes on around it."""
    found = [piece for piece in pieces if piece != ""]
    texts = [piece if isinstance(piece, str) else "" for piece in found]
    opened: dict[str, tuple[int, Markup]] = {}  # start tags that follow a word, with their places
    for index, tag in enumerate(found[1:-1], 1):
        if isinstance(tag, str):
            continue
        if tag.within_sentence == Kind.OPEN and _is_unfinished(texts[index - 1]):
            opened[tag.name] = index, tag
        elif tag.within_sentence == Kind.CLOSE and tag.name in opened:
            start, start_tag = opened.pop(tag.name)
            if texts[index + 1].strip():
                found[start] = start_tag._replace(kind=Kind.OPEN)
                found[index] = tag._replace(kind=Kind.CLOSE)
    return found


def _is_unfinished(text: str) -> bool:
    last = text.rstrip()[-1:]
    return last == "," or unicodedata.category(last or " ")[0] in "LMN"  # a letter or a digit


def _nested(pieces: Iterable[Piece]) -> list[_Node]:
    """Returns a tree of words, spaces, markup, and a group for each pair of inline tags."""
    nodes: list[_Node] = []
    opened: list[tuple[str, int]] = []  # each start tag's name, and its place in `nodes`
    for piece in pieces:
        if isinstance(piece, str):
            for index, part in enumerate(_MISREAD.split(piece)):  # every second is a match
                hidden = _Group(Kind.POINT if part.isspace() else Kind.WORD, [part])
                nodes += [hidden] if index % 2 else re.findall(r"\s+|\S+", part)
            continue
        nodes.append(piece)
        if piece.kind == Kind.OPEN and len(opened) < _DEEPEST:
            opened.append((piece.name, len(nodes) - 1))
        elif piece.kind == Kind.CLOSE and opened and opened[-1][0] == piece.name:
            name, start = opened.pop()
            kind = _element_kind(name, nodes[start:], before=_own_text(nodes[start - 1 : start]))
            nodes[start:] = [_Group(kind, nodes[start:], name)]
        elif piece.kind in _BOUNDARIES:
            opened.clear()
    return nodes


def _element_kind(name: str, nodes: list[_Node], before: str) -> Kind | None:
    """Returns the kind of code that hides an element, or None if it has words to translate."""
    text = _own_text(nodes)
    is_index = name in ("sub", "sup") and text.isalnum()
    if any(_is(node, None) for node in nodes) or (any(map(str.isalpha, text)) and not is_index):
        return None
    is_footnote = name == "sup" and before.endswith((".", ","))
    is_word = re.search(r"[^\s¶#§]", text) or any(_is(node, Kind.WORD) for node in nodes)
    return Kind.WORD if is_word and not is_footnote else Kind.POINT  # `¶` marks a permalink


def _translated_run(run: list[_Node], translate: TranslateLine) -> list[_Node]:
    """Returns the translation of what lies between two boundaries."""
    elements = [node for node in run if isinstance(node, _Group) and not node.kind]
    is_menu = all(element.name == "a" for element in elements)
    if not any(map(str.isalpha, _own_text(run))) and (is_menu or len(elements) == 1):
        for element in elements:  # they are no sentence, so each is translated alone
            element.nodes[1:-1] = _translated_run(element.nodes[1:-1], translate)
        return run
    is_padding = [_is(node, Kind.POINT, Kind.BR) or _own_text([node]).isspace() for node in run]
    start, stop = is_padding.index(False), len(run) - is_padding[::-1].index(False)
    codes: dict[str, _Node] = {}
    line = re.sub(r"[ \t\r\n]+", " ", "".join(_coded(run[start:stop], codes)))
    parts = re.split(f"({INLINE_CODE})", translate(line))
    return [*run[:start], *(codes.get(part, part) for part in parts), *run[stop:]]


def _coded(nodes: list[_Node], codes: dict[str, _Node]) -> Iterator[str]:
    """Yields the nodes as the pipeline takes them, and notes in `codes` what each code hides."""
    for node in nodes:
        if isinstance(node, str):
            yield node
        elif isinstance(node, _Group) and not node.kind:
            opening, closing = f"<nmt:{len(codes)}>", f"</nmt:{len(codes)}>"
            codes[opening], *content, codes[closing] = node.nodes
            yield from (opening, *_coded(content, codes), closing)
        else:
            code = f"<nmt:{node.kind}{len(codes)}/>"
            codes[code] = node
            yield code


def _flat(nodes: list[_Node]) -> Iterator[Piece]:
    for node in nodes:
        yield from _flat(node.nodes) if isinstance(node, _Group) else [node]


def _is(node: _Node, *kinds: Kind | None) -> bool:
    return not isinstance(node, str) and node.kind in kinds


def _own_text(nodes: list[_Node]) -> str:
    return "".join(node for node in nodes if isinstance(node, str))
