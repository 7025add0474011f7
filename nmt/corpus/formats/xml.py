"""Parses XML with lxml, within limits. A unit is an element such as TMX's `<tu>`."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from nmt.corpus.formats.reading import MAX_UNIT_CHARACTERS, declared_encoding
from nmt.errors import UserError
from nmt.text import File, read_text_blocks

Element = Any  # lxml's

LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_ROOTS = ("tmx", "xliff", "martif", "tbx")
_MAX_DEPTH = 100
_ENCODING = rb"""\A\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)"""
_DECLARATION = re.compile(r"\A<\?xml\s[^>]*\?>")


def units(file: File, names: Collection[str]) -> Iterator[Element]:
    """Streams the elements with these names. Earlier ones leave the tree, to free their memory."""
    for root, finished in _parse(file, names, keeps_comments=False):
        _refuse_deep_nesting(file, root)
        yield from finished
        finished.clear()
        # Of each element that may still be open, only the last child is needed.
        element = root
        while len(element) and name_of(element) not in names:
            del element[:-1]
            element = element[0]


def whole_tree(file: File, names: Collection[str]) -> Element:
    """Returns the root, with all that is needed to write the file again."""
    blocks = _parse(file, names, keeps_comments=True)
    root, _ = next(blocks)
    for _ in blocks:  # the parser adds to the tree
        pass
    _refuse_deep_nesting(file, root)
    return root


def text_blocks(file: File) -> Iterator[str]:
    return read_text_blocks(file, declared_encoding(file, _ENCODING))


def name_of(element: Element) -> str:
    """Returns the tag without its namespace, or an empty string for a comment."""
    tag = element.tag
    return tag.rpartition("}")[2] if isinstance(tag, str) else ""


def child(element: Element, name: str) -> Element | None:
    for own in element:  # several times as fast as `find`
        if name_of(own) == name:
            return own
    return None


def language_of(element: Element) -> str:
    return element.get(LANG) or element.get("lang", "")


def inherited_attributes(element: Element) -> dict[str, str]:
    """Returns the attributes of the element and of those around it. The innermost wins."""
    parent = element.getparent()
    attributes = {} if parent is None else inherited_attributes(parent)
    attributes.update(element.items())
    return attributes


def _parse(
    file: File, names: Collection[str], keeps_comments: bool
) -> Iterator[tuple[Element, list[Element]]]:
    """After each block of the file, yields the root and the units that have ended."""
    root, open_unit, unit_size = None, None, 0
    for events, block_size in _events(file, [*names, *_ROOTS], keeps_comments):
        unit_size += block_size
        finished = []
        for event, element in events:
            if root is None:
                root = element.getroottree().getroot()
                _refuse_entities(file, root)
            if name_of(element) not in names:
                continue
            if event == "start":
                open_unit, unit_size = element, 0
            else:
                open_unit = None
                finished.append(element)
        if open_unit is not None and unit_size > MAX_UNIT_CHARACTERS:
            raise UserError(
                f"{file}:{open_unit.sourceline}: a unit has over {MAX_UNIT_CHARACTERS:,} "
                "characters; split or remove it"
            )
        if root is not None:
            yield root, finished
    if root is None:
        raise UserError(f"{file}: this XML is not TMX, XLIFF or TBX; convert it to one of them")


def _events(
    file: File, names: list[str], keeps_comments: bool
) -> Iterator[tuple[Iterator[tuple[str, Element]], int]]:
    """For each block, yields the starts and ends of these elements, and its count of characters."""
    from lxml import etree

    parser = etree.XMLPullParser(  # `iterparse` for text that we decode and decompress
        events=("start", "end"),
        tag=["{*}" + name for name in names],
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
        if entry.level_name != "WARNING" or "UNDECLARED_ENTITY" in entry.type_name:
            raise _broken(file, entry.line, entry.message)


def _broken(file: File, line: int, cause: str) -> UserError:
    return UserError(f"{file}:{line}: broken XML ({cause.strip()}); export the file again")


def _refuse_deep_nesting(file: File, root: Element) -> None:
    too_deep = root.xpath("/*" * (_MAX_DEPTH + 1))
    if too_deep:
        raise UserError(
            f"{file}:{too_deep[0].sourceline}: tags are nested deeper than {_MAX_DEPTH}; "
            "export the file again"
        )


def _refuse_entities(file: File, root: Element) -> None:
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and dtd.entities():
        name = dtd.entities()[0].name
        raise UserError(
            f"{file}: the entity {name} is not allowed; write the characters themselves"
        )
