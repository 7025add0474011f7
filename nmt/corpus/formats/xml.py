"""Parses XML with lxml, within limits. A unit is an element such as TMX's `<tu>`."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from lxml import etree

from nmt.corpus.formats.reading import MAX_UNIT_CHARACTERS, declared_encoding
from nmt.errors import UserError
from nmt.text import File, read_text_blocks

Element = Any  # lxml's

LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_MAX_DEPTH = 100
_ENCODING = rb"""\A\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)"""
_DECLARATION = re.compile(r"\A<\?xml\s[^>]*\?>")


def units(file: File, names: Collection[str]) -> Iterator[Element]:
    """Streams the elements with these names. Each is emptied when the next is asked for."""
    for element in _outer_elements(file, names, keeps_comments=False):
        if name_of(element) in names:
            yield element
        element.clear(keep_tail=True)
        if element.getprevious() is not None:
            del element.getparent()[0]


def whole_tree(file: File, names: Collection[str]) -> Element:
    """Returns the root, with all that is needed to write the file again."""
    *_, root = _outer_elements(file, names, keeps_comments=True)
    return root


def text_blocks(file: File) -> Iterator[str]:
    return read_text_blocks(file, declared_encoding(file, _ENCODING))


def name_of(element: Element) -> str:
    """Returns the tag without its namespace, or an empty string for a comment."""
    tag = element.tag
    return tag.rpartition("}")[2] if isinstance(tag, str) else ""


def child(element: Element, name: str) -> Element | None:
    return next(element.iterchildren("{*}" + name), None)


def language_of(element: Element) -> str:
    return element.get(LANG) or element.get("lang", "")


def inherited_attributes(element: Element) -> dict[str, str]:
    """Returns the attributes of the element and of those around it. The innermost wins."""
    attributes: dict[str, str] = {}
    for own in reversed([element, *element.iterancestors()]):
        attributes.update(own.items())
    return attributes


def _outer_elements(file: File, names: Collection[str], keeps_comments: bool) -> Iterator[Element]:
    """Yields each element that is not inside a unit, when it ends."""
    depth, unit, unit_size = 0, None, 0
    for events, block_size in _parsed_blocks(file, keeps_comments):
        unit_size += block_size
        for event, element in events:
            if event == "end":
                depth -= 1
                if unit is None or element is unit:
                    unit = None
                    yield element
                continue
            depth += 1
            if depth == 1:
                _refuse_entities(file, element)
            elif depth > _MAX_DEPTH:
                raise UserError(
                    f"{file}:{element.sourceline}: tags are nested deeper than {_MAX_DEPTH}; "
                    "export the file again"
                )
            if unit is None and name_of(element) in names:
                unit, unit_size = element, 0
        if unit is not None and unit_size > MAX_UNIT_CHARACTERS:
            raise UserError(
                f"{file}:{unit.sourceline}: a unit has over {MAX_UNIT_CHARACTERS:,} characters; "
                "split or remove it"
            )


def _parsed_blocks(file: File, keeps_comments: bool) -> Iterator[tuple[Iterator[Any], int]]:
    """Yields the start and end events of each block of the file, and its count of characters."""
    parser = etree.XMLPullParser(  # `iterparse`, fed by us
        events=("start", "end"),
        resolve_entities=False,
        no_network=True,
        huge_tree=True,  # Trados embeds the original document as one text
        remove_comments=not keeps_comments,
        remove_pis=not keeps_comments,
        strip_cdata=not keeps_comments,
    )
    try:
        for index, text in enumerate(text_blocks(file)):
            if index == 0:  # the text is decoded, and the encoding that it declares may be untrue
                text = _DECLARATION.sub("", text.lstrip())
            parser.feed(text.encode())
            _refuse_logged_errors(file, parser)
            yield parser.read_events(), len(text)
        parser.close()
    except etree.XMLSyntaxError as error:
        _refuse_logged_errors(file, parser)
        raise _broken(file, error.lineno or 1, error.msg) from None
    yield parser.read_events(), 0


def _refuse_logged_errors(file: File, parser: Any) -> None:
    """lxml raises some errors late. It only logs an unknown entity, and drops its text."""
    for entry in parser.feed_error_log:
        if entry.level >= etree.ErrorLevels.ERROR or "UNDECLARED_ENTITY" in entry.type_name:
            raise _broken(file, entry.line, entry.message)


def _broken(file: File, line: int, cause: str) -> UserError:
    return UserError(f"{file}:{line}: broken XML ({cause.strip()}); export the file again")


def _refuse_entities(file: File, root: Element) -> None:
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and dtd.entities():
        name = dtd.entities()[0].name
        raise UserError(
            f"{file}: the entity {name} is not allowed; write the characters themselves"
        )
