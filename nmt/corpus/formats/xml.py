"""Streams the units of an XML file as small trees, within limits, and gives their text."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from nmt.compression import File
from nmt.corpus.formats.codes import CODE_TAGS, SPAN_TAGS, CodeNames
from nmt.corpus.formats.reading import MAX_UNIT_CHARACTERS, declared_encoding, sentence
from nmt.errors import UserError
from nmt.text import read_text_blocks

_MAX_DEPTH = 100
_ENCODING = rb"""\A\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)"""
_BREAK_TYPE = re.compile(r"(?i)(xlf:|x-(html-)?)?(lb|pb|cb|br|tab|nbsp|(line|page)[-_]?break)")
_BREAK_CODE = re.compile(
    r"(?i)\A\s+\Z|</?(\w+:)?(br|hr|p|div|li|td|th|tr|h[1-6]|tab|cr|line-break)\b"
    r"|\\(par|line|tab|[nrt])\b|&(nbsp|#160|#xa0|#10|#xa);"
)


class Unit(NamedTuple):
    element: Element
    inherited: dict[str, str]  # the attributes of the elements around it
    line: int


def units(file: File, tags: Collection[str]) -> Iterator[Unit]:
    """Tags come without the prefix of their namespace."""
    return _Parser(file, tags).units()


def check_limits(file: File) -> None:
    """For XML that a library is about to parse."""
    parser = _Parser(file, ())
    parser.expat.StartElementHandler = parser.expat.EndElementHandler = None
    parser.expat.CharacterDataHandler = None
    list(parser.units())


def text_of(
    element: Element | None,
    file: File,
    line: int,
    codes: Mapping[str, str] = {},
    keeps_codes: bool = False,
) -> str:
    """`codes` has the content of codes that only refer to theirs."""
    names = CodeNames(codes) if keeps_codes else None
    text = "" if element is None else "".join(_pieces(element, codes, names))
    return sentence(re.sub(r"[ \t\r\n]{2,}", " ", text), file, line)


def _pieces(element: Element, codes: Mapping[str, str], names: CodeNames | None) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag in CODE_TAGS:
            yield names.of(child) if names else " " * _is_break(child, codes)
        elif names and child.tag in SPAN_TAGS:
            opening, closing = names.around(child)
            yield from (opening, *_pieces(child, codes, names), closing)
        elif child.tag == "cp":  # XLIFF 2 writes control characters so
            yield " "
        elif child.get("mtype") != "x-sdl-deleted":  # a tracked change
            yield from _pieces(child, codes, names)
        yield child.tail or ""


def _is_break(code: Element, codes: Mapping[str, str]) -> bool:
    contents = [code.get(key, "") for key in ("equiv-text", "equiv", "disp")]
    contents += ["".join(code.itertext()), codes.get(code.get("dataRef", ""), "")]
    types = (code.get(key, "") for key in ("type", "ctype", "subType"))
    return any(map(_BREAK_TYPE.fullmatch, types)) or any(map(_BREAK_CODE.search, contents))


class _Parser:
    def __init__(self, file: File, tags: Collection[str]) -> None:
        self.file, self.tags = file, tags
        self.finished: list[Unit] = []
        self.around: list[dict[str, str]] = [{}]
        self.tree: TreeBuilder | None = None
        self.depth = self.unit_line = self.unit_start = 0
        # Expat fetches nothing by itself, and a file that declares an entity is refused.
        self.expat = expat.ParserCreate()
        self.expat.buffer_text = self.expat.specified_attributes = True
        self.expat.StartElementHandler = self._start
        self.expat.EndElementHandler = self._end
        self.expat.CharacterDataHandler = self._characters
        self.expat.EntityDeclHandler = self.expat.SkippedEntityHandler = self._entity

    def units(self) -> Iterator[Unit]:
        blocks = read_text_blocks(self.file, declared_encoding(self.file, _ENCODING))
        unfinished, size = -1, 0
        try:
            for index, text in enumerate(blocks):
                self.expat.Parse(text if index else text.lstrip())
                # Expat scans an unfinished tag or comment again with each block.
                start = self.unit_start if self.tree else self.expat.CurrentByteIndex
                unfinished, size = start, size + len(text) if start == unfinished else 0
                if size > MAX_UNIT_CHARACTERS:
                    self._refuse(
                        f"a unit, tag or comment has over {MAX_UNIT_CHARACTERS:,} characters; "
                        "split or remove it"
                    )
                yield from self.finished
                self.finished.clear()
            self.expat.Parse("", True)
        except expat.ExpatError as error:
            self._refuse(f"broken XML ({expat.ErrorString(error.code)}); export the file again")
        yield from self.finished

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            self._refuse(f"tags are nested deeper than {_MAX_DEPTH}; export the file again")
        if not self.tree and tag in self.tags:
            self.tree = TreeBuilder()
            self.unit_line, self.unit_start = (
                self.expat.CurrentLineNumber,
                self.expat.CurrentByteIndex,
            )
        if self.tree:
            self.tree.start(tag, attributes)
        else:
            self.around.append(self.around[-1] | attributes)

    def _end(self, tag: str) -> None:
        self.depth -= 1
        if not self.tree:
            self.around.pop()
            return
        element = self.tree.end(tag.rpartition(":")[2])
        if self.depth < len(self.around):
            self.finished.append(Unit(element, self.around[-1], self.unit_line))
            self.tree = None

    def _characters(self, text: str) -> None:
        if self.tree:
            self.tree.data(text)

    def _entity(self, name: str, *_: Any) -> None:
        self._refuse(f"the entity {name} is not allowed; write the characters themselves")

    def _refuse(self, message: str) -> NoReturn:
        raise UserError(f"{self.file}:{self.expat.CurrentLineNumber}: {message}")
